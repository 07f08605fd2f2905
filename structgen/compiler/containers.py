"""Arrays, objects, unions and constants, from the parts that they hold."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import perm
from typing import Any

from structgen.compiler.digits import DIGIT
from structgen.compiler.limits import ANY_DEPTH, DIGITS, ITEMS, MAX_ITEMS, RULE_SIZE
from structgen.compiler.matching import all_texts
from structgen.compiler.part import EACH, KEYS, Fields, Note, Part, Refusal, TooLarge, Unsatisfiable
from structgen.compiler.strings import string
from structgen.compiler.tree import EMPTY, NOTHING, Node, alt, json_value, one_of, optional, repeat, seq, text

NULL = Part(text("null"))
BOOLEAN = Part(alt("true", "false"))
NEVER = Part(NOTHING)  # no value; what holds it leaves it out where it can


def constants(values: Iterable[Any]) -> Part:
    """Any one of some JSON values."""
    return Part(alt(*map(_constant, values)))


def union(parts: Iterable[Part]) -> Part:
    branches = [part for part in parts if part.node is not NOTHING]
    notes = []
    for branch in branches:
        for note in branch.notes:
            if note.slot:
                others = [part.node for part in branches if note[:3] not in (other[:3] for other in part.notes)]
                if (rest := alt(*(node for node in others if node is not NULL.node))) is not NOTHING:
                    note = note._replace(unless=(*note.unless, (len(note.path), rest)))
            notes.append(note)
    return Part(alt(*(part.node for part in branches)), tuple(dict.fromkeys(notes)), tuple(branches))


def record(fields: Mapping[str, Part]) -> Part:
    """An object with exactly these keys, in this order."""
    # The size is checked before the notes are copied, which may be as many as the characters.
    node = Part(_object({key: part.node for key, part in fields.items()})).node
    notes = tuple(note for key, part in fields.items() for note in part.under(key))
    return Part(node, notes, fields=Fields(fields, _object))


def array(
    item: Part | None,
    min_length: int | None = None,
    max_length: int | None = None,
    prefix: Sequence[Part] = (),
    unique: bool = False,
) -> Part:
    """The `prefix` parts, of which the first `min_length` must be there, then any number of `item`."""
    least = min_length or 0
    if item is None or item.node is NOTHING:
        item, max_length = NEVER, len(prefix) if max_length is None else min(max_length, len(prefix))
        if least > len(prefix):
            return NEVER
    most = max(_most(least, max_length), min(len(prefix), _most(0, max_length)))
    prefix = prefix[:most]
    options = _distinct(item.node) if unique and not prefix else None
    if options is not None and len(options) < least:
        raise Unsatisfiable(f"{least} different items are needed, but only {len(options)} exist. Lower the minimum.")
    if options is not None and (body := _arrangements(options, least, min(most, len(options)), EMPTY)):
        return Part(seq("[", body, "]"), tuple(item.under(EACH)))
    if prefix:
        body = repeat(seq(", ", item.node), max(least - len(prefix), 0), most - len(prefix))
        for index in reversed(range(len(prefix))):
            body = repeat(seq(", " if index else "", prefix[index].node, body), int(index < least), 1)
    else:
        body = _listed(item.node, least, min(most, len(options)) if options else most)
    notes = [note for index, part in enumerate(prefix) for note in part.under(index)]
    part = _capped(Part(seq("[", body, "]"), (*notes, *item.under(EACH))), list, most, max_length)
    return part.checked("items are unique") if unique and most > 1 else part


def distinct_array(item: Part, min_length: int | None = None, max_length: int | None = None) -> Part:
    """A set: Pydantic drops repeated items, then counts."""
    body, notes = _collection(item.node, EMPTY, min_length, max_length, list)
    return Part(seq("[", body, "]"), (*notes, *item.under(EACH)))


def mapping(key: Part, value: Part, min_length: int | None = None, max_length: int | None = None) -> Part:
    """An object with any keys that fit `key`, a JSON string. A repeated key counts once."""
    body, notes = _collection(key.node, seq(": ", value.node), min_length, max_length, dict)
    return Part(seq("{", body, "}"), (*notes, *key.under(KEYS), *value.under(EACH)))


@cache
def anything(depth: int = ANY_DEPTH) -> Part:
    """Any JSON value, with lists and dicts nested up to `depth`."""
    whole = seq(optional("-"), alt("0", seq(one_of("123456789"), repeat(DIGIT, 0, DIGITS - 1))))
    exponent = optional("e", optional(one_of("+-")), repeat(DIGIT, 1, 2))
    scalar = alt(string().node, seq(whole, optional(".", repeat(DIGIT, 1, DIGITS)), exponent), "true", "false", "null")
    node = scalar
    for _ in range(depth):
        pair = seq(string().node, ": ", node)
        node = alt(scalar, seq("[", _listed(node, 0, ITEMS), "]"), seq("{", _listed(pair, 0, ITEMS), "}"))

    def reached(value: Any, left: int = depth) -> bool:
        if isinstance(value, list | dict):
            inner = value.values() if isinstance(value, dict) else value
            return left <= 1 or len(value) >= ITEMS or any(reached(item, left - 1) for item in inner)
        return isinstance(value, int) and abs(value) >= 10 ** (DIGITS - 1)

    return Part(node).capped(f"{depth} levels, {ITEMS} items or {DIGITS} digits in a value of any type", reached)


def _object(values: Mapping[str, Node]) -> Node:
    items: list[Node | str] = []
    for key, node in values.items():
        items += [", " if items else "", _constant(key), ": ", node]
    return seq("{", *items, "}")


def _collection(
    item: Node, after: Node, min_length: int | None, max_length: int | None, kind: type
) -> tuple[Node, tuple[Note, ...]]:
    """Items, each followed by `after`, of which at least `min_length` differ."""
    least, most = min_length or 0, _most(min_length or 0, max_length)
    options = None if NOTHING in (item, after) else _distinct(item)
    if options is not None:
        if len(options) < least:
            raise Unsatisfiable(f"min_length={least} needs more different values than the {len(options)} that exist.")
        if len(options) <= most:
            most = max_length = len(options)
    part = Part(_listed(seq(item, after), least, most))
    if least > 1 and part.node is not NOTHING:
        if options and (start := _arrangements(options, least, least, after)):
            part = Part(seq(start, repeat(seq(", ", item, after), 0, most - least)))
        else:
            part = part.checked(f"min_length={least}, not counting repeats")
    return part.node, _capped(part, kind, most, max_length).notes


def _arrangements(options: list[str], least: int, most: int, after: Node) -> Node | None:
    """`least` to `most` of the options, none twice, or None if they are too many to write out."""
    if perm(len(options), most) * (max(map(len, options), default=0) + after.size + 8) > RULE_SIZE:
        return None

    def rest(left: list[str], count: int) -> Node:
        if count == most:
            return EMPTY
        more = alt(*(seq(one, after, rest([other for other in left if other != one], count + 1)) for one in left))
        return repeat(seq(", " if count else "", more), int(count < least), 1)

    return rest(options, 0)


def _distinct(item: Node) -> list[str] | None:
    """The texts of an item that has few, if no two of them are the same value."""
    texts = all_texts(item, ITEMS)
    if texts is None or any(text[0] in "[{" for text in texts):
        return None
    return texts if len({json.loads(text) for text in texts}) == len(texts) else None


def _listed(item: Node, least: int, most: int) -> Node:
    if most == 0:
        return EMPTY
    return repeat(seq(item, repeat(seq(", ", item), max(least - 1, 0), most - 1)), min(least, 1), 1)


def _most(least: int, max_length: int | None) -> int:
    if max_length is not None and least > max_length:
        raise Unsatisfiable(
            f"min_length={least} is above max_length={max_length}, so no value fits. Swap the two bounds."
        )
    if least > MAX_ITEMS:
        raise TooLarge(f"min_length is above the limit of {MAX_ITEMS:,} items. Lower it.")
    return min(MAX_ITEMS, max(ITEMS, 2 * least) if max_length is None else max_length)


def _capped(part: Part, kind: type, most: int, max_length: int | None) -> Part:
    if most == max_length:
        return part
    return part.capped(f"{most:,} items", lambda value: isinstance(value, kind) and len(value) == most)  # type: ignore[arg-type]


def _constant(value: Any) -> Node:
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError):
        raise Refusal(f"{value!a} cannot be written as JSON in UTF-8. Use another value.") from None
    return json_value(value)
