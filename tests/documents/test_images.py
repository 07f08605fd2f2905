import numpy
import pytest
from PIL import Image

from structgen.documents.document import Unreadable
from tests.support.documents import draw_photo

LINES = ["Harbour Bakery", "Rye loaf\t3.40", "Total\t12.85"]
TEXT = [line.replace("\t", " ") for line in LINES]


def lines_of(document):
    return [" ".join(line.split()) for line in document.text.splitlines() if line.strip()]


@pytest.mark.parametrize(
    ("name", "degrees"), [("t.png", 0), ("t.jpg", 90), ("t.webp", 180), ("t.tif", 270), ("t.jpeg", 6)]
)
def test_a_photo_is_read_upright_however_it_lies(tmp_path, read, name, degrees):
    draw_photo(LINES, 24).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white").save(
        tmp_path / name
    )
    document = read(tmp_path / name)
    assert lines_of(document) == TEXT
    assert (document.pages, document.notes) == ([(0, 1)], ["Text on page 1 was recognised from a picture."])


def test_transparency_and_sixteen_bits(tmp_path, read):
    grey = draw_photo(["Total 12.85"], 24).convert("L")
    clear = Image.new("RGBA", grey.size)
    clear.putalpha(grey.point(lambda value: 255 - value))
    clear.save(tmp_path / "clear.png")
    Image.fromarray(numpy.asarray(grey).astype(numpy.uint16) * 200 + 9_000).save(tmp_path / "deep.png")
    assert [read(tmp_path / name).text for name in ("clear.png", "deep.png")] == ["Total 12.85"] * 2


def test_each_frame_of_a_tiff_is_a_page(tmp_path, read):
    first, second = (draw_photo([line], 24).convert("1", dither=0) for line in ("First sheet", "Second sheet"))
    first.save(tmp_path / "t.tiff", save_all=True, append_images=[second], compression="group4")
    document = read(tmp_path / "t.tiff")
    assert (document.text, document.pages) == ("First sheet\n\nSecond sheet", [(0, 1), (13, 2)])


def test_an_overprinted_word_is_uncertain_and_a_clear_one_is_not(tmp_path, read):
    one, other = (draw_photo(["Harbour Bakery", f"Total\t{total}"]) for total in ("15.31", "74.27"))
    Image.blend(one, other, 0.5).save(tmp_path / "t.png")
    document = read(tmp_path / "t.png")
    assert document.uncertain
    assert all(start > document.text.index("Total") and 0 < sure < 0.9 for start, _, sure in document.uncertain)


def test_a_file_that_is_no_picture(tmp_path, read):
    (tmp_path / "t.png").write_bytes(b"%!PS-Adobe-3.0 EPSF-3.0")
    with pytest.raises(Unreadable, match=r"is damaged or is not a \.png file \(unknown format\)"):
        read(tmp_path / "t.png")
