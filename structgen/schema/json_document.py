"""A checked JSON Schema: valid for its draft, within the limits, and with every $ref inside itself."""

import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry

from structgen.errors import SchemaError
from structgen.schema.errors import MAX_ERRORS
from structgen.schema.json_drafts import Draft, KeyPatterns, Validation, drafts_for, validation
from structgen.schema.json_formats import FORMATS
from structgen.schema.json_patterns import matcher
from structgen.schema.json_text import find_fault, read_json
from structgen.schema.limits import FIELD_PARTS, MAX_DEPTH, MAX_PARTS, TOO_DEEP, TOO_LARGE, Refusal, Size, pattern_parts
from structgen.schema.marks import FROM_CLASS

REFS = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords that hold schemas by name; the others hold one schema or a list.
_NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
_SAME_VALUE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies", *REFS}
_SAME_VALUE |= {"extends", "disallow", "type"}  # draft 3
_HOLDERS = (_NAMED | _SAME_VALUE | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}) - {
    *REFS
}
_HOLDERS |= {"additionalProperties", "unevaluatedProperties", "propertyNames"}
_COMPANIONS = {"then": "if", "else": "if", "minContains": "dependentRequired", "maxContains": "dependentRequired"}
_COMPANIONS |= {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum", "required": "properties"}
_MAX_PROBLEMS = 20

Problem = tuple[tuple[str | int, ...], str, Any]  # where, why, and the part of the value


@dataclass(eq=False)
class Subschema:
    """One schema in the document. `keywords` has those that its draft applies, with Subschemas for schemas."""

    raw: Any
    pointer: str
    resolver: Any
    keywords: dict[str, Any] = field(default_factory=dict)
    children: list[tuple[str, "Subschema"]] = field(default_factory=list)
    size: Size = field(default_factory=Size)


class Document:
    def __init__(self, source: Any) -> None:
        self.original = read_json(source)
        if not isinstance(self.original, dict | bool):
            raise SchemaError('A JSON Schema is an object. Write it like {"type": "object", "properties": {…}}.')
        self.matchers: dict[str, Callable[[str], bool]] = {}
        self._subschemas: dict[int, Subschema] = {}
        self._parts = 0
        schema = self._choose_draft()
        try:
            resource = self.draft.specification.create_resource(schema)
            # A registry with no `retrieve` function fetches nothing.
            registry: Registry[Any] = Registry().with_resource(resource.id() or "", resource).crawl()
            self.root = self._link(schema, "#", registry.resolver(resource.id() or ""), 0)
            self.root.size.measure()
        except (Refusal, RecursionError) as error:
            raise _at("#", str(error) if isinstance(error, Refusal) else TOO_DEEP) from None
        except (ValueError, AttributeError, TypeError) as error:  # referencing, on an id that is no URI
            raise _at("#", f"its ids cannot be read ({error}). Correct or remove them.") from None
        self.has_inner_ids = any(registry.contents(uri) is not schema for uri in registry)
        self._refuse_loops()
        self._validator = self.draft.validator(schema, registry=registry, format_checker=FORMATS)

    def subschemas(self) -> list[Subschema]:
        """Every schema that the root leads to, except `true` and `false`."""
        return list(self._subschemas.values())

    def problems(self, value: Any, subschema: Subschema | None = None) -> list[Problem]:
        """What is wrong with the value; nothing if it is valid."""
        if fault := find_fault(value):
            return [((), fault, None)]
        try:
            errors = self._errors(value, subschema or self.root, _MAX_PROBLEMS)
        except (TimeoutError, RecursionError):
            return [((), "checking this value takes too long. Simplify the schema's patterns or unions.", value)]
        return [_problem(error) for error in errors]

    def accepts(self, subschema: Subschema, value: Any) -> bool:
        """Raises TimeoutError or RecursionError if it cannot tell."""
        return subschema.raw if isinstance(subschema.raw, bool) else not self._errors(value, subschema, 1)

    def _errors(self, value: Any, subschema: Subschema, most: int) -> list[ValidationError]:
        token = validation.set(Validation(self.matchers, value))
        try:
            return list(islice(self._validator.descend(value, subschema.raw, resolver=subschema.resolver), most))
        finally:
            validation.reset(token)

    def _choose_draft(self) -> Any:
        """Set `draft`, and return the copy of the schema that the validator works on."""
        failures = []
        for draft in drafts_for(self.original):
            self.draft: Draft = draft
            self._checked: set[int] = set()
            self._valid_shells: set[str] = set()
            schema = copy.deepcopy(self.original)
            try:
                self._check(schema, "#")
            except SchemaError as error:
                failures.append(error)
            else:
                return schema
        raise failures[0]

    def _check(self, schema: Any, pointer: str) -> None:
        """Check against the draft's own schema, one level at a time.

        A level with its inner schemas emptied (its shell) is often the same as one already checked.
        """
        if isinstance(schema, bool) or id(schema) in self._checked:
            return
        if not isinstance(schema, dict):
            raise _at(pointer, "a $ref points here, but this is not a schema. Correct the $ref.")
        self._checked.add(id(schema))
        below: list[tuple[Any, str]] = []

        def hollow(child: Any, path: str) -> Any:
            below.append((child, f"{pointer}/{path}"))
            return child if isinstance(child, bool) or self.draft.number == 3 else {}

        shell = {key: self._map(key, value, hollow) for key, value in schema.items()}
        for key in ("title", "description"):
            if isinstance(shell.get(key), str):
                del shell[key]
        faults = []
        if (text := json.dumps(shell)) not in self._valid_shells:
            self._spend(FIELD_PARTS // 2 + 2 * len(below), pointer)
            if error := best_match(islice(self.draft.meta.iter_errors(shell), _MAX_PROBLEMS)):
                where = "/".join([pointer, *map(str, error.absolute_path)])
                faults.append(str(_at(where, f"this is not valid JSON Schema ({_short(error.message)}). Correct it.")))
            else:
                self._valid_shells.add(text)
        schema.pop("$schema", None)  # it would make jsonschema leave our validator class
        if FROM_CLASS in schema and schema.get("format") in ("time", "date-time"):
            schema["format"] = f"local-{schema['format']}"
        if isinstance(schema.get("patternProperties"), dict):
            schema["patternProperties"] = KeyPatterns(schema["patternProperties"])
        for child, path in below:
            try:
                self._check(child, path)
            except SchemaError as fault:
                faults += str(fault).split("\n")
            if len(faults) >= MAX_ERRORS or self._parts > MAX_PARTS:
                break
        if faults:
            raise SchemaError("\n".join(faults[:MAX_ERRORS]))

    def _map(self, key: str, value: Any, change: Callable[[Any, str], Any]) -> Any:
        """The keyword's value, with `change` applied to each schema in it."""

        def one(item: Any, path: str) -> Any:
            return change(item, path) if isinstance(item, dict | bool) else item

        if key not in _HOLDERS or not (self._applies(key) or key in ("$defs", "definitions")):
            return value
        if key in _NAMED:
            return {name: one(value[name], f"{key}/{name}") for name in value} if isinstance(value, dict) else value
        if isinstance(value, list):
            return [one(item, f"{key}/{index}") for index, item in enumerate(value)]
        return one(value, key)

    def _applies(self, key: str) -> bool:
        return _COMPANIONS.get(key, key) in self.draft.validator.VALIDATORS

    def _link(self, schema: Any, pointer: str, resolver: Any, depth: int) -> Subschema:
        if isinstance(schema, bool):
            return Subschema(schema, pointer, resolver)
        if id(schema) in self._subschemas:
            return self._subschemas[id(schema)]
        if depth > 2 * MAX_DEPTH:
            raise _at(pointer, TOO_DEEP)
        self._check(schema, pointer)
        node = self._subschemas[id(schema)] = Subschema(schema, pointer, resolver)
        node.size.own = FIELD_PARTS // 2 + len(schema.get("enum", ()))

        def link(child: Any, path: str) -> Subschema:
            inner = resolver
            if isinstance(child, dict):
                inner = resolver.in_subresource(self.draft.specification.create_resource(child))
            node.children.append((path.partition("/")[0], self._link(child, f"{pointer}/{path}", inner, depth + 1)))
            return node.children[-1][1]

        # Before draft 2019-09, whatever stands beside a $ref has no effect.
        keys = ["$ref"] if "$ref" in schema and self.draft.number < 2019 else filter(self._applies, schema)
        for key in keys:
            if key in REFS:
                target = self._resolve(schema[key], f"{pointer}/{key}", resolver)
                node.keywords[key] = self._link(target.contents, schema[key], target.resolver, depth + 1)
                node.children.append((key, node.keywords[key]))
            else:
                node.keywords[key] = self._map(key, schema[key], link)
        for pattern in _patterns(node.keywords):
            self._add_pattern(pattern, node)
        node.size.uses = [(child.size, 0 if key in REFS else 1) for key, child in node.children]
        return node

    def _resolve(self, ref: Any, pointer: str, resolver: Any) -> Any:
        try:
            return resolver.lookup(ref)
        except RecursionError:
            raise
        except Exception:  # a pointer through the wrong kind of value raises whatever indexing it does
            if str(ref).startswith("#"):
                raise _at(pointer, f"{_short(ref)} points to nothing. Correct it, or add the definition.") from None
            message = f'{_short(str(ref))} is outside the schema, and nothing is fetched. Copy it into "$defs".'
            raise _at(pointer, message) from None

    def _add_pattern(self, pattern: str, node: Subschema) -> None:
        if pattern not in self.matchers:
            try:
                self._spend(pattern_parts(pattern), node.pointer)
                self.matchers[pattern] = matcher(pattern)
            except Refusal as refusal:
                raise _at(node.pointer, str(refusal)) from None

    def _spend(self, parts: int, pointer: str) -> None:
        self._parts += parts
        if self._parts > MAX_PARTS:
            raise _at(pointer, TOO_LARGE)

    def _refuse_loops(self) -> None:
        """A schema that refers to itself for the very same value has no meaning."""
        done: set[Subschema] = set()

        def visit(node: Subschema, path: tuple[Subschema, ...]) -> None:
            if node in path:
                raise _at(path[-1].pointer, "this $ref leads back to itself. Put it under properties or items.")
            if node not in done:
                for key, child in node.children:
                    if key in _SAME_VALUE:
                        visit(child, (*path, node))
                done.add(node)

        for node in self._subschemas.values():
            visit(node, ())


def _patterns(keywords: dict[str, Any]) -> Iterator[str]:
    if "pattern" in keywords:
        yield keywords["pattern"]
    yield from keywords.get("patternProperties", ())


def _problem(error: ValidationError) -> Problem:
    error = best_match([error])
    why = error.message
    if error.validator == "additionalProperties" and " not match any of the regexes" in why:
        why = why.partition(" any of the regexes")[0] + " any of patternProperties"
    return tuple(error.absolute_path), _short(why), error.instance


def _short(text: str) -> str:
    return text if len(text) <= 240 else f"{text[:100]} … {text[-120:]}"


def _at(pointer: str, message: str) -> SchemaError:
    return SchemaError(f"JSON Schema, at {_short(pointer)}: {message}")
