import pytest

from structgen.job import Job
from structgen.recipe import Recipe
from structgen.ui.results import PAGE_ROWS, Results

RECIPE = Recipe("class A(BaseModel):\n    count: int | None", "{{name}}")


def results_of(*rows):
    results = Results(RECIPE, Job.from_recipe(RECIPE), ["name"], len(rows))
    for row, (name, count, confidence) in enumerate(rows):
        valid = name != "broken"
        record = {"row": row, "sample": 0, "input": {"name": name}, "warnings": [], "raw": ""}
        record |= {"status": "valid" if valid else "truncated", "error": None if valid else "Cut off."}
        results.add(record | {"output": {"count": count} if valid else None, "confidence": {"count": confidence}})
    return results


@pytest.mark.parametrize(
    ("search", "sort", "descending", "order"),
    [
        ("", None, False, [0, 1, 2, 3, 4]),
        ("", 0, False, [4, 2, 1, 0, 3]),
        ("", 1, False, [1, 0, 4, 2, 3]),
        ("", 1, True, [4, 0, 1, 2, 3]),
        ("", "doubt", False, [3, 1, 0, 4, 2]),
        ("", 99, False, [0, 1, 2, 3, 4]),
        (" ANN", None, False, [1]),
        ("failed", None, False, [3]),
    ],
)
def test_search_and_order(search, sort, descending, order):
    results = results_of(("Bo", 10, 0.9), ("ann", 9, 0.2), ("10", None, None), ("broken", 0, None), ("9", 2**70, 1.0))
    assert [row["index"] for row in results.page(search, sort, descending, 0)["rows"]] == order


def test_long_integers_travel_as_text():
    assert results_of(("007", 2**70, 1.0)).page("", None, False, 0)["rows"][0]["cells"] == ["007", str(2**70)]


def test_a_page_past_the_end_gives_the_last():
    page = results_of(*[("A", row, 1.0) for row in range(PAGE_ROWS + 1)]).page("", None, False, 7)
    assert (page["page"], [row["index"] for row in page["rows"]]) == (1, [PAGE_ROWS])
