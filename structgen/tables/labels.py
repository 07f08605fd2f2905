"""Joining gold and other columns onto documents, by the column `file`."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from structgen.errors import InputError
from structgen.records import InputRow, column_key
from structgen.tables.cells import as_text
from structgen.tables.folders import name_some
from structgen.tables.table import Table


def join_labels(documents: Table, labels: Table) -> Table:
    """The labels' other columns come after those of the documents. A document with no label has empty cells."""
    if "file" not in documents.columns:
        raise InputError("Labels are joined to documents, and these rows are not. Put the columns in the table itself.")
    matched, notes = match_labels(dict.fromkeys(row["file"] for row in documents), labels)
    added = [name for name in labels.columns if column_key(name) != "file"]
    _refuse_clash(labels, documents.columns)

    def rows() -> Iterator[InputRow]:
        for row in documents.input_rows():
            label = matched.get(row.cells["file"], InputRow({}))
            shown = {name: text for name, text in (label.shown or {}).items() if name in added}
            yield row._replace(cells=row.cells | {name: label.cells.get(name) for name in added}, shown=shown or None)

    table = documents.with_rows([*documents.columns, *added], rows)
    table.notes += [*labels.notes, *notes]
    table.types = documents.types | {name: labels.types[name] for name in added if name in labels.types}
    table.files = documents.files + labels.files
    return table


def match_labels(files: Iterable[str], labels: Table) -> tuple[dict[str, InputRow], list[str]]:
    """By document, its row of labels; and notes on whatever has no partner.

    A label may leave out folders or the ending, or have more folders, as long as one document alone fits it.
    """
    title, names = _title(labels), list(files)
    column = next((name for name in labels.columns if column_key(name) == "file"), None)
    if column is None:
        raise InputError(
            f'{title} needs a column "file" with the documents\' names. It has {", ".join(labels.columns):.200}.'
        )
    _refuse_clash(labels, ["text"])
    whole, partial = defaultdict(list), defaultdict(list)
    for name in names:
        whole[_key(name)].append(name)
        for tail in _tails(_key(name)):
            partial[tail].append(name)
            partial[posixpath.splitext(tail)[0]].append(name)
    matched: dict[str, tuple[int, str, InputRow]] = {}  # with the number of folders that its label has in excess
    strays = []
    for row in labels.input_rows():
        given = as_text(row.cells[column]).strip()
        tails = list(_tails(_key(given)))
        options = [whole.get(tails[0]) or partial.get(tails[0]), *map(whole.get, tails[1:])]
        excess, fits = next(((place, fits) for place, fits in enumerate(options) if fits), (0, []))
        fits = [given] if given in fits else fits
        if len(fits) > 1:
            raise InputError(f'{title} names "{given:.200}", which fits {name_some(fits)}. Write its whole path.')
        rival = matched.get(fits[0]) if fits else None
        if rival and rival[0] == excess and rival[2].cells != row.cells:
            raise InputError(f"{title} has two rows for {fits[0]}. Keep one.")
        if not fits or (rival and rival[0] < excess):
            strays.append(given or "(no name)")
        else:
            strays += [rival[1]] if rival and rival[0] > excess else []
            matched[fits[0]] = excess, given, row
    if not matched:
        raise InputError(
            f'{title} names none of the documents: it has "{name_some(strays[:1]):.200}", and they are called '
            f'"{names[0]}" and so on. Write those names in the column "{column}".'
        )
    notes = [f"{title} has rows for files that are not among the documents: {name_some(strays)}."] * bool(strays)
    if bare := [name for name in names if name not in matched]:
        notes.append(f"{title} has no row for {name_some(bare)}.")
    return {name: row for name, (_, _, row) in matched.items()}, notes


def _refuse_clash(labels: Table, columns: list[str]) -> None:
    taken = set(map(column_key, columns)) - {"file"}
    if clash := [name for name in labels.columns if column_key(name) in taken]:
        raise InputError(f'{_title(labels)} has a column "{clash[0]}", as the documents do. Rename or remove it.')


def _title(labels: Table) -> str:
    return labels.files[0].name if labels.files else "The table of labels"


def _key(name: str) -> str:
    """A Mac stores accents apart from their letters, and Windows parts a path with backslashes."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./")


def _tails(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
