"""Harry Potter characters with their houses, model-labelled. The best known 32 come first."""

_HOUSES = [
    ("Gryffindor", "Harry Potter, Hermione Granger, Ron Weasley, Ginny Weasley, Fred Weasley, George Weasley"),
    ("Gryffindor", "Neville Longbottom, Albus Dumbledore, Minerva McGonagall, Rubeus Hagrid, Sirius Black"),
    ("Gryffindor", "Remus Lupin, James Potter, Lily Potter, Percy Weasley, Seamus Finnigan"),
    ("Slytherin", "Draco Malfoy, Severus Snape, Tom Riddle, Bellatrix Lestrange, Lucius Malfoy, Horace Slughorn"),
    ("Slytherin", "Dolores Umbridge, Gregory Goyle"),
    ("Ravenclaw", "Luna Lovegood, Cho Chang, Filius Flitwick, Gilderoy Lockhart"),
    ("Hufflepuff", "Cedric Diggory, Nymphadora Tonks, Newt Scamander, Pomona Sprout"),
    ("Gryffindor", "Dean Thomas, Lavender Brown, Parvati Patil, Oliver Wood, Angelina Johnson, Katie Bell"),
    ("Gryffindor", "Colin Creevey, Lee Jordan, Molly Weasley, Arthur Weasley, Bill Weasley, Peter Pettigrew"),
    ("Slytherin", "Vincent Crabbe, Pansy Parkinson, Blaise Zabini, Narcissa Malfoy, Regulus Black, Marcus Flint"),
    ("Slytherin", "Millicent Bulstrode, Theodore Nott"),
    ("Ravenclaw", "Padma Patil, Sybill Trelawney, Terry Boot, Michael Corner, Penelope Clearwater, Quirinus Quirrell"),
    ("Ravenclaw", "Garrick Ollivander"),
    ("Hufflepuff", "Hannah Abbott, Susan Bones, Ernie Macmillan, Justin Finch-Fletchley, Zacharias Smith"),
]
ROWS = [{"name": name, "gold_house": house} for house, names in _HOUSES for name in names.split(", ")]
