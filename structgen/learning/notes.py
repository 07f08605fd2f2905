"""What a run says about its learning. It claims only scores that were measured on rows like the table's."""

import json

from structgen.learning.contest import ALWAYS, Verdict
from structgen.learning.guesser import Guesser
from structgen.quality.wording import percent


def field_note(guesser: Guesser, verdict: Verdict, from_checks: bool) -> str:
    """Checks are picked for being hard, so a score on them would not be the table's."""
    who = f"a search of its {sum(value is not None for value in guesser.values):,} choices"
    who, short = (who, "the search") if guesser.is_search else ("a classifier", "the classifier")
    if verdict.model_below == 0:
        note = f'"{guesser.field}" is answered by {who}.'
    elif verdict.model_below == ALWAYS:
        note = f'"{guesser.field}" is answered by the model, until checks show that {who} does better.'
    else:
        note = f'"{guesser.field}" is answered by {who} where that is sure, and otherwise by the model.'
    if not from_checks and guesser.has_fair_score():
        share = sum(row.is_right for row in guesser.held_out) / len(guesser.held_out)
        note += f" {short.capitalize()} got {percent(share)} of {len(guesser.held_out):,} held-out examples right."
    if verdict.rows:
        note += (
            f" Of {verdict.rows:,} hard rows, {short} got {verdict.classifier_right:,} right "
            f"and the model {verdict.model_right:,}."
        )
    return note


def unseen_note(guesser: Guesser) -> str | None:
    values = [json.dumps(value, ensure_ascii=False) for value in guesser.unseen()]
    more = f" and {len(values) - 5:,} more" if len(values) > 5 else ""
    return f'No example has {", ".join(values[:5])}{more} for "{guesser.field}". Add some that do.' if values else None
