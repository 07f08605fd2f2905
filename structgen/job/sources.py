"""What a record says of where its values came from, and the doubt that follows from it."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from structgen.compiler.candidates import Place
from structgen.compiler.part import Path
from structgen.job.plan import Plan
from structgen.records import Evidence, Origin, OutputField

Sureness = dict[str, float | None]

_MOST_FOR_A_NULL = 0.5


class Sources(NamedTuple):
    evidence: dict[str, Evidence]
    passages: dict[str, list[Evidence]]
    doubts: dict[str, float]  # by the key of a value or the name of a field, what its confidence is multiplied by
    warnings: list[str]

    def lowered(self, confidence: Sureness, prefix: str = "") -> Sureness:
        """A cell without a confidence gets its doubt as one, so that it is still found among the doubtful."""
        lowered = dict(confidence)
        for name, sure in confidence.items() if self.doubts else ():
            key = prefix if prefix and name == "output" else f"{prefix}{name}."
            if doubts := [doubt for at, doubt in self.doubts.items() if f"{at}.".startswith(key)]:
                lowered[name] = float(f"{min(doubts) * (1 if sure is None else sure):.6g}")
        return lowered

    def lowered_items(self, lists: Mapping[str, list[Sureness]]) -> dict[str, list[Sureness]]:
        return {
            name: [self.lowered(item, f"{name}.{index}.") for index, item in enumerate(items)]
            for name, items in lists.items()
        }


def sources(fields: Sequence[OutputField], plan: Plan, output: Any, places: Mapping[Path, Place]) -> Sources:
    found = Sources({}, {}, {}, [])
    for name, known in plan.known.items():
        found.evidence.update(known.evidence or {})
        found.passages.update({name: known.passages} if known.passages else {})
    for path, place in places.items():
        key = ".".join(map(str, path if fields[0].path else (fields[0].name, *path)))
        if evidence := plan.evidence(*place):
            found.evidence[key] = evidence
            if (certainty := _certainty(evidence, plan.row.origin)) < 1:
                found.doubts[key] = certainty
    if found.doubts:
        keys = ", ".join(f'"{key}"' for key in list(found.doubts)[:10])
        found.warnings.append(f"The text was hard to recognise at {keys}. Compare it with the original.")
    by_name = {field.name: field for field in fields}
    for planned in plan.requests:
        read = {cell: ranges for cell, ranges in planned.passages.items() if cell != planned.part_of}
        share = sum(len(planned.cells[cell]) for cell in read) / max(sum(len(plan.cells[cell]) for cell in read), 1)
        passages = [plan.evidence(cell, *passage) for cell, ranges in read.items() for passage in ranges]
        for name in planned.fields if read else ():
            found.passages[name] = [passage for passage in passages if passage]
            if by_name[name].pick(output) is None:
                found.doubts[name] = min(share, _MOST_FOR_A_NULL)
                found.warnings.append(f'"{name}" is null, but only part of the text was read for it.')
    return found


def _certainty(evidence: Evidence, origin: Origin | None) -> float:
    """That of the least certain word which a scan gave there."""
    words = origin["uncertain"] if origin and origin["column"] == evidence["column"] else []
    after = words[bisect_right(words, evidence["start"], key=lambda word: word[1]) :]
    return min((word[2] for word in takewhile(lambda word: word[0] < evidence["end"], after)), default=1)
