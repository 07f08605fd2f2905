"""JSON Schema to a Part. Logic is multiplied out into shapes, and each type of each shape goes to its builder."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from structgen.compiler import containers
from structgen.compiler.containers import NEVER
from structgen.compiler.json_schema.arrays_objects import build_array, build_object
from structgen.compiler.json_schema.logic import MAX_SHAPES, Logic
from structgen.compiler.json_schema.scalars import EXCLUDED, build_number, build_string, from_row
from structgen.compiler.json_schema.shapes import KIND_OF_RULE, NUMBERS, TYPES, Shape, Term, type_of
from structgen.compiler.limits import ANY_DEPTH, RECURSION
from structgen.compiler.part import Part, Refusal, TooLarge, Unsatisfiable
from structgen.compiler.tree import NOTHING
from structgen.errors import SchemaError
from structgen.schema.json_document import Document
from structgen.schema.marks import with_marks_on_values

_MAX_STEPS = 8_000
_ROOMY = 30_000  # past this size, deeper caps are not worth the time that the engines take to compile them
_KINDS = ("object", "array", "string", "number", "boolean", "null")
_NESTING = ("items", "notItems", "unevaluatedItems", "contains", "members", "notMembers", "unevaluatedProperties")
# The builders name rules as Pydantic does. These are JSON Schema's names for them.
_WORDS = {"items are unique": "uniqueItems", "multiple_of=": "multipleOf: ", "pattern=": "pattern: "}


def compile_json_schema(schema: Any) -> Part:
    document = Document(with_marks_on_values(schema))
    try:
        try:
            part = _compile(document, lenient=False)
        except Unsatisfiable:
            part = _compile(document, lenient=True)
    except Unsatisfiable as error:
        raise _explain(document, error) from None
    except Refusal as error:
        raise _placed(error) from None
    except (TimeoutError, RecursionError):
        raise SchemaError("The JSON Schema is too intricate to compile. Use less nesting or fewer unions.") from None
    notes = (note._replace(text=_reworded(note.text)) if note.kind == "rule" else note for note in part.notes)
    return replace(part, notes=tuple(dict.fromkeys(notes)))


def _compile(document: Document, lenient: bool) -> Part:
    """A regex that is too large gets lower caps, and then leaves its logic to be checked afterwards."""
    logic = Logic(document)
    for recursion, any_depth in ((RECURSION, ANY_DEPTH), (3, 2), (2, 1)):
        with suppress(TooLarge):
            walker = Walker(logic, recursion, any_depth, lenient)
            part = walker.value([Term(document.root)])
            if recursion == 2 or part.node.size <= (_ROOMY if walker.cuts and recursion > 3 else 4 * _ROOMY):
                return part
    return Walker(Logic(document, max_shapes=MAX_SHAPES // 12), 1, 1, lenient).value([Term(document.root)])


def _explain(document: Document, error: Refusal) -> SchemaError:
    """Find the field that no value fits. Logic's look-ahead drops the whole object, so walk again without it."""
    try:
        Walker(Logic(document, probe_depth=0), 1, 1, lenient=True).value([Term(document.root)])
    except Unsatisfiable as deeper:
        return _placed(deeper)
    except (Refusal, TimeoutError, RecursionError):
        pass
    return _placed(error)


def _placed(error: Refusal) -> SchemaError:
    field = ".".join(getattr(error, "keys", ()))
    return SchemaError(f'Field "{field}": {error}' if field else f"In the JSON Schema, {error}")


def _reworded(rule: str) -> str:
    return next((ours + rule.removeprefix(theirs) for theirs, ours in _WORDS.items() if rule.startswith(theirs)), rule)


class Walker:
    """Builds the part for each value. A cut is a place where recursion is stopped.

    Some rules are met by writing only some of the valid values. If that leaves none, a `lenient` walker leaves those
    rules to be checked afterwards.
    """

    def __init__(self, logic: Logic, recursion: int, any_depth: int, lenient: bool) -> None:
        self.logic, self.recursion, self.any_depth, self.lenient = logic, recursion, any_depth, lenient
        self.at_cap = False  # the value being built may hold no other
        self.cuts = 0
        self.endless: set[tuple[Term, ...]] = set()  # keys whose recursion ends only by leaving them out
        self._lost = False  # a cut that no cap note covers yet
        self._open: Counter[int] = Counter()  # how often we are inside each nesting rule
        self._done: dict[Any, Part] = {}
        self._steps = 0

    def value(self, terms: Iterable[Term], key: str | None = None) -> Part:
        """The part for a value that meets the terms. Raises Unsatisfiable if we can write none."""
        try:
            return self._value(tuple(term for term in dict.fromkeys(terms) if term.asks()))
        except Refusal as error:
            if key is not None:
                error.keys = (key, *getattr(error, "keys", ()))  # type: ignore[attr-defined]
            raise

    def value_or_never(self, terms: Iterable[Term], key: str | None = None) -> Part:
        try:
            return self.value(terms, key)
        except Unsatisfiable:
            return NEVER

    def cut(self) -> Unsatisfiable:
        self.cuts += 1
        self._lost = True
        return Unsatisfiable("the value must hold itself without end. Make it optional or nullable, or a list.")

    def _value(self, terms: tuple[Term, ...]) -> Part:
        if self.at_cap:
            raise self.cut()
        if terms in self._done:
            return self._done[terms]
        # What a cut left of a value depends on how deep we already are.
        here = (terms, frozenset((+self._open).items()))
        if here in self._done:
            self.cuts += 1
            return self._done[here]
        cuts, lost, self._lost = self.cuts, self._lost, False
        try:
            part = self._union(terms)
            if self._lost:
                part, self._lost = part.capped(f"{self.recursion} levels of recursion", lambda _: True), False
        finally:
            self._lost |= lost
        self._done[terms if self.cuts == cuts else here] = part
        return part

    def _union(self, terms: tuple[Term, ...]) -> Part:
        parts: list[Part] = []
        failures: list[Unsatisfiable] = []
        seen: set[Any] = set()
        for shape in self.logic.shapes(terms):
            if (values := self.logic.values(shape, terms)) is not None:
                parts.append(containers.constants(values))
            elif shape == Shape():
                return containers.anything(self.any_depth)
            else:
                parts += self._shape(shape, failures, seen)
        part = containers.union(parts)
        if part.node is NOTHING:
            raise failures[0] if failures else Unsatisfiable("no value meets all of its keywords. Loosen one of them.")
        return part

    def _shape(self, shape: Shape, failures: list[Unsatisfiable], seen: set[Any]) -> list[Part]:
        kinds = [kind for kind in _KINDS if shape.types & (NUMBERS if kind == "number" else {kind})]
        # With no "type", a schema that speaks only of properties is meant for objects.
        meant = [kind for kind in kinds if shape.types == TYPES and kind in map(KIND_OF_RULE.get, dict(shape.rules))]
        parts: list[Part] = []
        for group in (meant, [kind for kind in kinds if kind not in meant]):
            for kind in group:
                rules = [(name, id(value)) for name, value in shape.rules if KIND_OF_RULE.get(name, kind) == kind]
                if (mark := (kind, kind == "number" and shape.types & NUMBERS, *rules)) in seen:
                    parts.append(NEVER)
                    continue
                try:
                    parts.append(self._kind(kind, shape).checked(*shape.all("unchecked")))
                    seen.add(mark)
                except Unsatisfiable as error:
                    failures.append(error)
            if parts:
                break
        return parts

    def _kind(self, kind: str, shape: Shape) -> Part:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooLarge("the schema is too large once its unions and recursion are written out. Use fewer of them.")
        excluded = [value for value in shape.excluded() if type_of(value) in (NUMBERS if kind == "number" else [kind])]
        if kind == "number":
            part = build_number(shape, excluded)
        elif kind == "string":
            part = build_string(shape, excluded, self.logic)
        elif kind in ("array", "object"):
            part = self._collection(kind, shape)
            part = part.checked(EXCLUDED) if excluded else part
        else:
            part = containers.constants(v for v in ([None] if kind == "null" else [True, False]) if v not in excluded)
        if part.node is NOTHING:
            raise Unsatisfiable(f"no {kind} meets all of its keywords. Loosen one of them.")
        return from_row(part, kind, shape)

    def _collection(self, kind: str, shape: Shape) -> Part:
        rules = {id(value) for name, value in shape.rules if name in _NESTING and KIND_OF_RULE[name] == kind}
        self.at_cap = any(self._open[rule] >= self.recursion for rule in rules)
        self._open.update(rules)
        try:
            return (build_array if kind == "array" else build_object)(shape, self)
        finally:
            self._open.subtract(rules)
            self.at_cap = False
