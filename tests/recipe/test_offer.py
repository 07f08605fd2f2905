import pytest

from structgen.recipe.offer import offered_prompt
from structgen.records import OutputField

FIELDS = [OutputField(("team",), "text", choices=("billing", "login"))]
QUESTION = "Give the answer that fits this input.\n\n"


@pytest.mark.parametrize(
    ("prompt", "columns", "offer"),
    [
        ("Sort {{ Message }}.", ["id", "message"], None),
        ("Who is {{name}}?", ["id", "Message", "Team", "gold_team", "_status"], QUESTION + "Message: {{Message}}"),
        ("Which team?", ["subject", "body"], "Which team?\n\nsubject: {{subject}}\nbody: {{body}}"),
        ("", ["file", "part", "text"], QUESTION + "text: {{text}}"),
        ("", ["id"], QUESTION + "id: {{id}}"),
        ("", ["gold_team", "a{b}"], None),
    ],
)
def test_the_offer_names_the_inputs_and_never_the_answers(prompt, columns, offer):
    assert offered_prompt(prompt, columns, FIELDS) == offer
