"""The arrays and objects of a shape."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Protocol

from structgen.compiler import containers
from structgen.compiler.containers import NEVER
from structgen.compiler.json_schema.logic import Logic
from structgen.compiler.json_schema.scalars import EXCLUDED, build_string
from structgen.compiler.json_schema.shapes import Items, Members, Shape, Term, only
from structgen.compiler.limits import ITEMS, MAX_ITEMS
from structgen.compiler.matching import all_texts
from structgen.compiler.part import EACH, KEYS, Fields, Part, TooLarge, Unsatisfiable
from structgen.compiler.tree import EMPTY, NOTHING, Node, alt, json_value, optional, repeat, seq

_MAX_CONTAINED = 10
_MAX_SELECTIONS = 8
_LITERAL_START = re.compile(r"\^((?:[\w -](?![*?{]))*)[^|]*")


class Values(Protocol):
    """What builds the values inside an array or object: the walker, where each of these is explained."""

    logic: Logic
    lenient: bool
    at_cap: bool
    cuts: int
    endless: set[tuple[Term, ...]]

    def value(self, terms: Iterable[Term], key: str | None = None) -> Part: ...

    def value_or_never(self, terms: Iterable[Term], key: str | None = None) -> Part: ...

    def cut(self) -> Unsatisfiable: ...


def build_array(shape: Shape, walker: Values) -> Part:
    left_out = ["unevaluatedItems", "contains"] if walker.lenient else []
    contains = [] if left_out else shape.all("contains")
    if sum(least for _, least, _ in contains) > _MAX_CONTAINED:
        left_out, contains = ["contains"], []
    rules: list[Items] = shape.all(*{"items", "notItems", "unevaluatedItems"}.difference(left_out))
    least, most = shape.count("Items")
    if most is not None and least > most:
        return NEVER
    unique, length = bool(shape.all("uniqueItems")), max((len(items.prefix) for items in rules), default=0)

    def terms(index: int) -> list[Term]:
        return [term for items in rules for term in items.at(index)]

    if [rule[1:] for rule in contains] == [(1, None)] and not (length or unique or least > 1 or most is not None):
        part = _containing(walker.value([*terms(0), contains[0][0]]), walker.value_or_never(terms(0)))
        return part.checked(*(name for name in left_out if shape.all(name)))

    # Otherwise the items that `contains` asks for come first, and under a maxContains no later one may match.
    wanted = [term for term, count, _ in contains for _ in range(int(count))]
    if any(top is not None and top < count for _, count, top in contains):
        return NEVER
    barred = [term for term, _, top in contains if top is not None]
    least, length = max(least, len(wanted)), max(length, len(wanted))

    def item(index: int) -> Part:
        want = wanted[index : index + 1]
        found = [*terms(index), *want, *(term.negated() for term in barred if term not in want)]
        return walker.value(found) if index < least else walker.value_or_never(found)

    if most is not None and least > most:
        return NEVER
    declared = shape.all("items")
    is_tuple = declared and not any(items.rest for items in [*declared, *shape.all("unevaluatedItems")])
    rest = None if (is_tuple and least <= length) or (most is not None and most <= length) else item(length)
    prefix = [item(index) for index in range(length if most is None else min(length, most))]
    return containers.array(rest, least, most, prefix, unique).checked(*(name for name in left_out if shape.all(name)))


def _containing(match: Part, item: Part) -> Part:
    before, after = repeat(seq(item.node, ", "), 0, ITEMS // 2), repeat(seq(", ", item.node), 0, ITEMS // 2)
    part = Part(seq("[", before, match.node, after, "]"), (*match.under(EACH), *item.under(EACH)))
    return part.capped(f"{ITEMS // 2} items", lambda value: isinstance(value, list) and len(value) > ITEMS // 2)


def build_object(shape: Shape, walker: Values) -> Part:
    part = _Object(shape, walker).build()
    left_out = {"unevaluatedProperties": "unevaluatedProperties", "present": "oneOf"} if walker.lenient else {}
    return part.checked(*(keyword for rule, keyword in left_out.items() if shape.all(rule)))


class _Object:
    """Every declared key that can be there, in order. Other keys follow only where the schema speaks of them."""

    def __init__(self, shape: Shape, walker: Values) -> None:
        self.shape, self.walker, self.logic = shape, walker, walker.logic
        self.rules: list[Members] = shape.all(
            "members", "notMembers", "" if walker.lenient else "unevaluatedProperties"
        )
        self.declared = list(dict.fromkeys(key for members in shape.all("members") for key in members.named))
        self.least, self.most = shape.count("Properties")
        self.needs: dict[str, list[str]] = {}
        for needs in shape.all("dependentRequired"):
            for key, others in needs.items():
                self.needs[key] = [*self.needs.get(key, ()), *others]
        self.parts: dict[str, Part] = {}

    def build(self) -> Part:
        if self.walker.at_cap and self.declared:
            raise self.walker.cut()
        tags = [] if self.walker.lenient else [key for keys in self.shape.all("present") for key in keys]
        required = self._with_needs(dict.fromkeys([*self.shape.required(), *tags]))
        for key in required:
            self.parts[key] = self.walker.value(self._terms(key), key)
            if not self._allows(key):
                raise Unsatisfiable(f'the key "{key}" is required, but propertyNames refuses it. Change one of them.')
        if self.most is not None and len(required) > self.most:
            return NEVER
        spare = [key for key in self.declared if key not in required]
        if self.least > len(required) + len(spare):
            spare += [key for key in self._spoken_of() if key not in required and key not in spare]
        # When maxProperties leaves no room for all of them, each spare key gets its turn at being first.
        crowded = self.most is not None and len(required) + len(spare) > self.most
        turns = [spare[at:] + spare[:at] for at in range(min(len(spare), _MAX_SELECTIONS) if crowded else 1)]
        selections = {frozenset(keys): keys for keys in (self._select(required, turn) for turn in turns)}
        return containers.union(self._record(keys) for keys in selections.values())

    def _spoken_of(self) -> list[str]:
        return list(dict.fromkeys([*(key for members in self.rules for key in members.named), *self.needs]))

    def _terms(self, key: str) -> list[Term]:
        return [term for members in self.rules for term in members.at(key, self.logic.matches)]

    def _allows(self, key: str) -> bool:
        return self.logic.accepts(self.shape.all("propertyNames"), key)

    def _with_needs(self, keys: Iterable[str]) -> list[str]:
        found = list(keys)
        for key in found:
            found += [other for other in dict.fromkeys(self.needs.get(key, ())) if other not in found]
        return found

    def _can_have(self, key: str) -> bool:
        if key not in self.parts:
            cuts, terms = self.walker.cuts, self._terms(key)
            self.parts[key] = self.walker.value_or_never(terms, key) if self._allows(key) else NEVER
            if self.parts[key] is NEVER and self.walker.cuts > cuts:
                self.walker.endless.add(tuple(terms))
        return self.parts[key] is not NEVER

    def _select(self, required: list[str], spare: list[str]) -> list[str]:
        chosen = dict.fromkeys(required)
        for key in spare:
            group = [other for other in self._with_needs([key]) if other not in chosen]
            if (self.most is None or len(chosen) + len(group) <= self.most) and all(map(self._can_have, group)):
                chosen |= dict.fromkeys(group)
        return list(dict.fromkeys([*(key for key in self.declared if key in chosen), *chosen]))

    def _record(self, keys: list[str]) -> Part:
        fields = {key: self.parts[key] for key in keys}
        bound = {*self.shape.required(), *(key for others in self.needs.values() for key in others)}
        loose = {key for key in keys if key not in bound and tuple(self._terms(key)) in self.walker.endless}
        loose = loose if len(keys) - len(loose) >= self.least else set()
        least, most = max(self.least - len(keys), 0), None if self.most is None else self.most - len(keys)
        invited = any(members.patterns or (members.rest and members.rest.asks()) for members in self.rules)
        extras = list(self._extras(keys)) if most != 0 and (least or invited or not (keys or self.declared)) else []
        if keys and not least:  # declared keys are worth more than others that might repeat one
            extras = [pair for pair in extras if not any(note.text == EXCLUDED for note in pair[0].notes)]
        if not extras and not loose:
            return NEVER if least else containers.record(fields)
        if least > MAX_ITEMS:
            raise TooLarge(f"minProperties is above the limit of {MAX_ITEMS:,}. Lower it.")
        if not keys and len(extras) == 1:
            part = containers.mapping(*extras[0], least, most)
            notes = (
                note._replace(text="minProperties") if note.kind == "rule" and not note.path else note
                for note in part.notes
            )
            return replace(part, notes=tuple(notes))

        top = min(MAX_ITEMS, max(ITEMS, 2 * least) if most is None else most)
        others = alt(*(seq(key.node, ": ", value.node) for key, value in extras))

        def join(values: Mapping[str, Node]) -> Node:
            entries = [(seq(json_value(key), ": ", values[key]), int(key not in loose), 1) for key in keys]
            return seq("{", _separated([*entries, (others, least, top)]), "}")

        part = Part(
            join({key: fields[key].node for key in keys}),
            (
                *(note for key in keys for note in fields[key].under(key)),
                *(note for key, value in extras for note in (*key.under(KEYS), *value.under(EACH))),
            ),
            fields=Fields(fields, join),
        )
        if extras and top != most:
            part = part.capped(
                f"{top:,} items", lambda value: isinstance(value, dict) and len(value) >= top + len(keys)
            )
        return part.checked("minProperties") if least > 1 else part  # a repeated key counts once

    def _extras(self, taken: list[str]) -> Iterator[tuple[Part, Part]]:
        """Kinds of undeclared key, each with the part for its value."""
        taken = [*taken, *self._spoken_of()]
        patterns = list(dict.fromkeys(pattern for members in self.rules for pattern in members.patterns))
        free = self._key(Shape(), taken)
        if (texts := all_texts(free.node, ITEMS)) is not None:
            by_terms: dict[tuple[Term, ...], list[str]] = {}
            for key in dict.fromkeys(map(json.loads, texts)):
                if key not in taken and self._allows(key):
                    by_terms.setdefault(tuple(self._terms(key)), []).append(key)
            kinds = [(containers.constants(keys), list(terms)) for terms, keys in by_terms.items()]
        else:
            kinds = []
            for pattern in patterns:
                key_part = self._key(only("string", pattern=pattern), taken)
                if not all(other == pattern or _disjoint(pattern, other) for other in patterns):
                    key_part = key_part.checked("patternProperties, for a key that matches two patterns")
                found = [members.patterns.get(pattern, members.rest) for members in self.rules]
                kinds.append((key_part, [term for term in found if term]))
            rests = [members.rest for members in self.rules if members.rest]
            if not patterns:
                kinds.append((free, rests))
            elif self.walker.lenient or any(term.asks() for term in rests):
                kinds.append((free.checked("patternProperties"), rests))
        for key_part, found_terms in kinds:
            if key_part.node is not NOTHING and (value := self.walker.value_or_never(found_terms)) is not NEVER:
                yield key_part, value

    def _key(self, also: Shape, taken: list[str]) -> Part:
        names, parts = self.shape.all("propertyNames"), []
        for shape in (option & also for option in self.logic.shapes(names) if "string" in option.types):
            if (values := self.logic.values(shape & only("string"), names)) is not None:
                fits = (key for key in values if all(self.logic.matches(rule, key) for rule in also.all("pattern")))
                parts.append(containers.constants(key for key in fits if key not in taken))
                continue
            try:
                excluded = [*taken, *(value for value in shape.excluded() if isinstance(value, str))]
                parts.append(build_string(shape, excluded, self.logic).checked(*shape.all("unchecked")))
            except Unsatisfiable:
                continue
        return containers.union(parts)


def _separated(entries: list[tuple[Node, int, int]]) -> Node:
    """Each entry from its least to its most times, with commas between."""
    first = next((index for index, (_, least, _) in enumerate(entries) if least), None)
    if first is None:
        starts = (_separated([(node, 1, most), *entries[at + 1 :]]) for at, (node, _, most) in enumerate(entries))
        return optional(alt(*starts)) if entries else EMPTY
    node, least, most = entries[first]
    return seq(
        *(repeat(seq(entry, ", "), 0, top) for entry, _, top in entries[:first]),
        node,
        repeat(seq(", ", node), least - 1, most - 1),
        *(repeat(seq(", ", entry), low, top) for entry, low, top in entries[first + 1 :]),
    )


def _disjoint(first: str, second: str) -> bool:
    """Whether two patterns start in ways that no key can share."""
    one, other = _LITERAL_START.fullmatch(first), _LITERAL_START.fullmatch(second)
    return bool(one and other and not (one[1].startswith(other[1]) or other[1].startswith(one[1])))
