"""What stays the same from run to run: a row's key, and the question that each field asks of it.

Stored checks are found by these digests, so what goes into them must never change.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from structgen.job.job import Job
from structgen.prompt.template import read_cells
from structgen.records import InputRow, OutputField, column_key, digest
from structgen.schema.fields import alternatives, json_schema


def shares_checks(job: Job) -> bool:
    """Whether a row's cells decide its right answer. They do not for invented rows, or several samples of one."""
    return job.samples == 1 and job.count is None and bool(job.inputs.names)


def read_columns(job: Job) -> list[str]:
    return sorted(set(map(column_key, job.inputs.names)))


def key_columns(job: Job, columns: list[str]) -> dict[str, str]:
    """The columns that a row's key is made of, by `column_key`. Of two with one key, the job reads only one."""
    bound = {column_key(column): column for column in (job.inputs.bind(columns).values() if columns else ())}
    return {name: bound.get(name, name) for name in read_columns(job)}


def row_keys(columns: dict[str, str], shared: bool) -> Callable[[InputRow], tuple[int, int | None]]:
    """Gives each row of a table, in turn, its key and, for a whole document, a second one that holds the file in place
    of its text. `columns` are those that count, by `column_key`. Unless `shared`, identical rows get different keys."""
    columns, seen = dict(sorted(columns.items())), Counter[int]()

    def keys(row: InputRow) -> tuple[int, int | None]:
        cells, origin = read_cells(row, columns), row.origin
        if row.fault and origin:  # Files that could not be read all have the same text.
            return _number(origin["digest"], row.cells), None
        key = _number(cells)
        if not shared:
            seen[key] += 1
            return _number(key, seen[key]), None
        if origin and origin["whole"] and (name := column_key(origin["column"])) in cells:
            return key, _number(origin["digest"], cells | {name: None})
        return key, None

    return keys


def field_digests(job: Job) -> Iterator[tuple[str, bytes, bytes, bytes]]:
    """For each field: its name, then digests of its question, its definition, and how it is asked."""
    recipe = job.recipe
    root = json_schema(job.schema.model, "serialization") if job.schema.model else {}
    sampling = [sorted(entry.changed().items()) for entry in job.sampling.entries]
    how = digest(root.get("description"), recipe.chat, sampling, recipe.nearest, recipe.unique, recipe.methods())
    for field in job.fields:
        nodes = list(_along(field, root))
        wording = [node["description"] for node in nodes if "description" in node]
        question = digest(recipe.prompt.strip(), recipe.system.strip(), read_columns(job), field.name, wording)
        values = (_inlined(nodes[-1], root), field.nullable, job.sampling.regex, recipe.choices.get(field.name))
        examples = [(one.prompt, one.values[field.name]) for one in job.examples.solved if field.name in one.values]
        yield field.name, question, digest(values), digest(question, values, how, examples)


def _along(field: OutputField, root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The schemas on the way to a field, its own last."""
    node = root
    for key in field.path:
        node = next(one["properties"][key] for one in alternatives(node, root) if key in one.get("properties", ()))
        yield node if isinstance(node, dict) else {}
    if not field.path:
        yield root


def _inlined(node: dict[str, Any], root: dict[str, Any]) -> list[Any]:
    """A schema, and every schema that it refers to."""
    found, references, pending = [node], set(), [node]
    while pending:
        value: Any = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if isinstance(value, dict) and isinstance(target := value.get("$ref"), str) and target not in references:
            references.add(target)
            found += (targets := list(alternatives({"$ref": target}, root)))
            pending += targets
    return found


def _number(*values: Any) -> int:
    return int.from_bytes(digest(*values)[:8], signed=True)
