import pytest

from structgen.recipe.gallery import DEFAULT, gallery
from structgen.recipe.offer import offered_prompt
from structgen.records import OutputField

FIELDS = [OutputField(("team",), "text", choices=("billing", "login"))]
QUESTION = "Give the answer that fits this input.\n\n"
OPENING = gallery()[DEFAULT].prompt


@pytest.mark.parametrize(
    ("prompt", "columns", "offer"),
    [
        ("Sort {{ Message }}.", ["id", "message"], None),
        (OPENING, ["id", "Message", "Team", "gold_team", "_status"], QUESTION + "Message: {{Message}}"),
        ("Which team?", ["subject", "body"], "Which team?\n\nsubject: {{subject}}\nbody: {{body}}"),
        ("", ["file", "part", "text"], QUESTION + "text: {{text}}"),
        ("", ["id"], QUESTION + "id: {{id}}"),
        ("", ["gold_team", "a{b}"], None),
        ("Which team?", ["body", "queue"], "Which team?\n\nbody: {{body}}"),
        ("Which team?\n\nbody: {{body}}\nqueue: {{queue}}", ["body", "queue"], "Which team?\n\nbody: {{body}}"),
        ("Translate {{queue}}.", ["body", "queue"], None),
        ("Is {{ text }} urgent?", ["id", "body"], "Is {{body}} urgent?"),
        ("Is {{text}} urgent?\nFrom: {{sender}}", ["a", "b"], "Is the text urgent?\n\na: {{a}}\nb: {{b}}"),
    ],
)
def test_the_offer_keeps_the_question_and_never_shows_the_answers(prompt, columns, offer):
    rows = [{name: label if name == "queue" else "Help" for name in columns} for label in ("Billing", "", "login")]
    assert offered_prompt(prompt, rows, FIELDS) == offer
