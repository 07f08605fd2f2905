"""A JSON Schema's logic (allOf, anyOf, oneOf, not, if, $ref) multiplied out into a list of shapes."""

from collections.abc import Iterable, Iterator
from typing import Any

from structgen.compiler.json_schema.keywords import absent, broken, named_types, plain_shape
from structgen.compiler.json_schema.shapes import ANYTHING, NUMBERS, TYPES, Items, Members, Shape, Term, only, type_of
from structgen.schema.json_document import REFS, Document, Subschema

MAX_SHAPES = 48  # the most alternatives that one keyword may split a value into
_MAX_STEPS = 20_000


class _Unfinished(Exception):
    """The shapes of a recursive schema were asked for while being worked out."""


class Logic:
    def __init__(self, document: Document, max_shapes: int = MAX_SHAPES, probe_depth: int = 3) -> None:
        self.document, self.max_shapes, self.probe_depth = document, max_shapes, probe_depth
        self._expanded: dict[Term, list[Shape] | None] = {}
        self._empty: dict[frozenset[Term], bool] = {}
        self._steps = self._probes = 0

    def shapes(self, terms: Iterable[Term]) -> list[Shape]:
        """The alternatives for a value that meets all the terms."""
        return self._every([self._expand(term) for term in dict.fromkeys(terms)], "allOf")

    def values(self, shape: Shape, terms: Iterable[Term]) -> list[Any] | None:
        """Those of the shape's listed values that the validator accepts."""
        values = shape.values()
        return None if values is None else [value for value in values if self.accepts(terms, value)]

    def accepts(self, terms: Iterable[Term], value: Any) -> bool:
        return all(self.document.accepts(term.schema, value) == term.holds for term in terms)

    def matches(self, pattern: str, text: str) -> bool:
        return self.document.matchers[pattern](text)

    def is_empty(self, terms: Iterable[Term]) -> bool:
        """True only if no value can meet the terms. False proves nothing."""
        ordered = list(terms)
        key = frozenset(ordered)
        if key not in self._empty:
            if self._probes >= self.probe_depth:
                return False
            self._probes += 1
            try:
                self._empty[key] = not any(self._has_value(shape, ordered) for shape in self.shapes(ordered))
            except _Unfinished:
                return False
            finally:
                self._probes -= 1
        return self._empty[key]

    def _has_value(self, shape: Shape, terms: list[Term]) -> bool:
        values = shape.values()
        return values is None or any(self.accepts(terms, value) for value in values)

    def _expand(self, term: Term) -> list[Shape]:
        if isinstance(term.schema.raw, bool):
            return [Shape()] if term.schema.raw == term.holds else []
        if term not in self._expanded:
            self._expanded[term] = None
            try:
                self._expanded[term] = self._valid(term.schema) if term.holds else self._invalid(term.schema)
            except _Unfinished:
                del self._expanded[term]
                raise
        shapes = self._expanded[term]
        if shapes is None:
            raise _Unfinished
        return shapes

    def _valid(self, schema: Subschema) -> list[Shape]:
        shapes = self._possible([plain_shape(schema)])
        for keyword, choices in self._conditions(schema, True):
            shapes = self._both(shapes, choices, keyword)
        return [_close(shape, schema) for shape in shapes]

    def _invalid(self, schema: Subschema) -> list[Shape]:
        shapes = list(broken(plain_shape(schema)))
        for _, choices in self._conditions(schema, False):
            shapes += choices
        for keyword, kind in (("unevaluatedItems", "array"), ("unevaluatedProperties", "object")):
            if keyword in schema.keywords:
                shapes.append(only(kind, unchecked=f"not {keyword}"))
        return self._possible(map(_undeclared, shapes))

    def _conditions(self, schema: Subschema, holds: bool) -> Iterator[tuple[str, list[Shape]]]:
        """For each keyword of logic, the shapes in which it holds, or those in which it does not."""

        def sides(schemas: Iterable[Subschema], side: bool = holds) -> list[list[Shape]]:
            return [self._expand(Term(item, side)) for item in schemas]

        def some(choices: list[list[Shape]], keyword: str, side: bool = holds) -> list[Shape]:
            return [shape for shapes in choices for shape in shapes] if side else self._every(choices, keyword)

        for keyword, value in schema.keywords.items():
            listed = value if isinstance(value, list) else [value]
            schemas = [item for item in listed if isinstance(item, Subschema)]
            if keyword in REFS and keyword != "$ref" and self.document.has_inner_ids:
                yield keyword, [only(TYPES, unchecked=keyword)]  # its target depends on the path that led here
            elif keyword in (*REFS, "allOf", "extends"):
                yield from ((keyword, shapes) for shapes in sides(schemas))
            elif keyword == "anyOf":
                yield keyword, some(sides(schemas), keyword)
            elif keyword == "not":
                yield keyword, [_undeclared(shape) for shape in self._expand(Term(value, not holds))]
            elif keyword == "oneOf":
                yield keyword, self._one_of(schemas) if holds else self._not_one_of(schemas)
            elif keyword == "if":
                ways = ((True, schema.keywords.get("then")), (False, schema.keywords.get("else")))
                pairs = [sides([value], side) + sides([branch or ANYTHING.schema]) for side, branch in ways]
                yield keyword, [shape for pair in pairs for shape in self._every(pair, keyword)]
            elif keyword in ("dependentSchemas", "dependencies"):
                for key, needed in value.items():
                    if isinstance(needed, Subschema):
                        present = self._every([[only("object", required=[key])], *sides([needed])], keyword)
                        yield keyword, [*present, Shape(TYPES, absent(key).rules)] if holds else present
            elif keyword == "disallow" or (keyword == "type" and schemas):  # draft 3
                side, types = holds == (keyword == "type"), named_types(listed)
                yield keyword, some([[Shape(types if side else TYPES - types)], *sides(schemas, side)], keyword, side)

    def _one_of(self, schemas: list[Subschema]) -> list[Shape]:
        found = []
        for index, schema in enumerate(schemas):
            shapes = self._expand(Term(schema))
            # Listed values go before the validator one by one, so they need no negation here.
            found += [shape for shape in shapes if shape.all("enum")]
            others = schemas[:index] + schemas[index + 1 :]
            found += [alone for shape in shapes if not shape.all("enum") for alone in self._without(shape, others)]
        return found

    def _without(self, shape: Shape, others: list[Subschema]) -> list[Shape]:
        """The values of the shape that none of the other schemas takes."""
        given_up = [shape & only(TYPES, unchecked="oneOf")]

        def overlaps(shapes: list[Shape], other: Subschema) -> bool:
            return self._steps > _MAX_STEPS or bool(self._both(shapes, self._expand(Term(other)), "oneOf"))

        others = [other for other in others if overlaps([shape], other)]
        if others and shape.types == {"object"}:
            named = [pair for members in shape.all("members") for pair in members.named.items()]
            tags = [key for key, term in named if term.schema.keywords.keys() & {"const", "enum"}]
            tagged = self._possible([shape & only("object", required=tags)]) if tags else []
            if tagged and not any(overlaps(tagged, other) for other in others):
                return [shape & only("object", present=tags)]
        shapes = [shape]
        for other in others:
            if self._steps > _MAX_STEPS:
                return given_up
            shapes = self._both(shapes, self._expand(Term(other, False)), "oneOf")
            if any(
                narrowed.all("unchecked").count("oneOf") > shape.all("unchecked").count("oneOf") for narrowed in shapes
            ):
                return given_up
        return shapes

    def _not_one_of(self, schemas: list[Subschema]) -> list[Shape]:
        if len(schemas) ** 2 > 2 * self.max_shapes:
            return [only(TYPES, unchecked="not oneOf")]
        shapes = self._every([self._expand(Term(schema, False)) for schema in schemas], "not oneOf")
        for index, first in enumerate(schemas):
            for second in schemas[:index]:
                shapes = shapes + self._both(self._expand(Term(first)), self._expand(Term(second)), "not oneOf")
        return shapes

    def _every(self, choices: list[list[Shape]], keyword: str) -> list[Shape]:
        shapes = choices[0] if choices else [Shape()]
        for more in choices[1:]:
            shapes = self._both(shapes, more, keyword)
        return shapes

    def _both(self, left: list[Shape], right: list[Shape], keyword: str) -> list[Shape]:
        if min(len(left), len(right)) <= 1 or self._steps + len(left) * len(right) <= _MAX_STEPS:
            shapes = self._possible(first & second for first in left for second in right)
            if len(shapes) <= max(self.max_shapes, len(left), len(right)):
                return shapes
        return [shape & only(TYPES, unchecked=keyword) for shape in left]

    def _possible(self, shapes: Iterable[Shape]) -> list[Shape]:
        """The shapes, less the types that their rules plainly shut out."""
        narrowed = (Shape(self._types(shape), shape.rules) for shape in shapes if shape.types)
        return [shape for shape in narrowed if shape.types]

    def _types(self, shape: Shape) -> frozenset[str]:
        self._steps += 1 + len(shape.rules) // 10 + sum(map(len, shape.all("enum", "required", "excluded"))) // 10
        types, values, bounds = set(shape.types), shape.values(), shape.bounds()
        if values is not None:
            types &= set(map(type_of, values))
        if len(bounds) == 2:
            low, high = bounds.values()
            if low > high or (low == high and bounds.keys() != {"ge", "le"}):
                types -= NUMBERS
        for what, kind in (("Length", "string"), ("Items", "array"), ("Properties", "object")):
            least, most = shape.count(what)
            if most is not None and most < max(least, len(shape.required()) if kind == "object" else 0):
                types.discard(kind)
        if "object" in types and self._steps <= _MAX_STEPS:
            declared = shape.all("members", "notMembers")
            for key in shape.required():
                if self.is_empty(term for members in declared for term in members.at(key, self.matches)):
                    types.discard("object")
                    break
        return frozenset(types)


def _undeclared(shape: Shape) -> Shape:
    """Keys and items that only a negation names are not written, nor do they count as evaluated."""
    names = {"members": "notMembers", "items": "notItems"}
    return Shape(shape.types, tuple((names.get(name, name), value) for name, value in shape.rules))


def _close(shape: Shape, schema: Subschema) -> Shape:
    """Apply the `unevaluated` keywords to whatever the shape has not declared so far."""
    declared = shape.all("members")
    if "unevaluatedProperties" in schema.keywords and not any(members.rest for members in declared):
        named = {key: ANYTHING for members in declared for key in members.named}
        patterns = {key: ANYTHING for members in declared for key in members.patterns}
        shape &= only(
            TYPES, unevaluatedProperties=Members(named, patterns, Term(schema.keywords["unevaluatedProperties"]))
        )
    declared = shape.all("items")
    if "unevaluatedItems" in schema.keywords and not any(items.rest for items in declared):
        prefix = [ANYTHING] * max((len(items.prefix) for items in declared), default=0)
        shape &= only(TYPES, unevaluatedItems=Items(prefix, Term(schema.keywords["unevaluatedItems"])))
    return shape
