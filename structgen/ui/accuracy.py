"""A run's statement of accuracy and its scores, as static/results/accuracy.js draws them."""

from typing import Any

from structgen.quality.scoring import Scores
from structgen.quality.wording import percent
from structgen.run.opened import Run
from structgen.run.review.comparing import Comparison
from structgen.ui.cells import as_text

# How many rows the review view offers before it shows the result, where the audit asks for no other number.
_SITTING_ROWS = 10


def verdict(review: Run) -> dict[str, Any]:
    audit, forecast = review.audit(), review.forecast()
    return {
        "statement": audit.remarks(),
        "figures": [
            {"name": name, "text": percent(one.estimate), "range": f"{percent(one.low)} to {percent(one.high)}"}
            | one._asdict()
            for name, one in audit.ranges()
        ],
        "forecast": forecast and forecast.text,
        "needed": audit.needed,
        "checked": audit.checked,
        "left": audit.rows - audit.checked,
        "goals": {"random": audit.needed or _SITTING_ROWS, "doubt": forecast.rows if forecast else _SITTING_ROWS},
    }


def comparison_tables(comparison: Comparison) -> dict[str, Any]:
    return score_tables(comparison.later, comparison.earlier) | {
        "notes": [] if comparison.later else comparison.lines()
    }


def score_tables(scores: Scores, earlier: Scores | None = None) -> dict[str, Any]:
    """`earlier` is another run's scores on the same rows, which get a column of their own."""
    columns = [scores, earlier] if earlier else [scores]
    right = [[name, *(_share(*one.accuracy().get(name, (0, 0))) for one in columns)] for name in scores.accuracy()]
    items = [
        [name, _share(matched, wanted), f"{given - matched:,}"]
        for name, (matched, wanted, given) in scores.items().items()
    ]
    confusions = [
        {
            "head": [f"Right {name}", "Taken for", "Rows"],
            "rows": [
                [as_text(gold) or "empty", as_text(answer) or "empty", f"{count:,}"] for gold, answer, count in pairs
            ],
        }
        for name, pairs in scores.confusions().items()
    ]
    tables = [
        {"head": ["Field", "This run", "The checked run"] if earlier else ["Field", "Right"], "rows": right},
        {"head": ["List", "Items found", "Wrong or extra"], "rows": items},
        *confusions,
    ]
    return {"tables": [table for table in tables if table["rows"]], "notes": scores.notes(), "plot": scores.svg()}


def _share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,} of {whole:,})" if whole else "–"
