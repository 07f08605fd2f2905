"""A run's statement of accuracy, its scores and its counts, as static/results/accuracy.js and counts.js draw them."""

from typing import Any

from structgen.quality.counts import can_count
from structgen.quality.scoring import Scores
from structgen.quality.wording import percent
from structgen.run.opened import Run
from structgen.run.review.comparing import Comparison
from structgen.ui.cells import as_text
from structgen.ui.results import is_comparable

# How many rows the review view offers before it shows the result, where the audit asks for no other number.
_SITTING_ROWS = 10
_LEARNING_ROWS = 25
_COUNTS_SHOWN = 200


def verdict(run: Run, target: float | None) -> dict[str, Any]:
    audit, forecast = run.audit(), run.forecast()
    comparison = run.comparison() if is_comparable(run) else None
    learns = bool(run.recipe and run.recipe.learn)
    by_doubt = _LEARNING_ROWS if learns else max(forecast.rows, 1) if forecast else _SITTING_ROWS
    left = audit.unchecked + audit.failed
    return {
        "statement": audit.remarks(),
        "figures": [
            {"name": name, "text": percent(one.estimate), "range": f"{percent(one.low)} to {percent(one.high)}"}
            | one._asdict()
            for name, one in audit.ranges()
        ],
        "forecast": forecast and forecast.text,
        "target": run.target(target)._asdict() if target else None,
        "base": comparison and _beside_base(comparison),
        "changed": comparison.changed if comparison else 0,
        "needed": audit.needed,
        "checked": audit.checked,
        "left": left,
        "taught": len(run.taught()),
        "learns": learns,
        "goals": {"random": min(audit.needed or _SITTING_ROWS, audit.unchecked), "doubt": min(by_doubt, left)},
        "fields": [field.name for field in run.fields],
        "countable": [
            field.name for field in run.fields if can_count(field) or (run.job and field.name in run.job.lists)
        ],
    }


def counts(run: Run, name: str) -> dict[str, Any]:
    counted = run.counts(name)
    values = [{"value": as_text(value), **count} for value, count in counted.by_value.items()]
    more = f" The workbook has all {len(values):,} values." if len(values) > _COUNTS_SHOWN else ""
    return {"counts": values[:_COUNTS_SHOWN], "note": counted.note + more}


def _beside_base(comparison: Comparison) -> dict[str, Any]:
    earlier = comparison.earlier.accuracy()
    return {
        "head": ["Answered right in the sample", "This run", "Earlier run"],
        "rows": [[name, _share(*now), _share(*earlier[name])] for name, now in comparison.later.accuracy().items()],
    }


def score_tables(scores: Scores) -> dict[str, Any]:
    right = [[name, _share(*counted)] for name, counted in scores.accuracy().items()]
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
        {"head": ["Field", "Right"], "rows": right},
        {"head": ["List", "Items found", "Wrong or extra"], "rows": items},
        *confusions,
    ]
    return {"tables": [table for table in tables if table["rows"]], "notes": scores.notes(), "plot": scores.svg()}


def _share(part: int, whole: int) -> str:
    return f"{percent(part / whole)} ({part:,} of {whole:,})" if whole else "–"
