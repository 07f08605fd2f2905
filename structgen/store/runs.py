"""Starting, resuming, listing and deleting runs."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from structgen.engines.base import Engine
from structgen.errors import InputError
from structgen.job import Job
from structgen.recipe import Recipe, parse_recipe
from structgen.records import Record, Row
from structgen.settings import Limits
from structgen.store.database import Database
from structgen.store.journal import Journal, stored_records
from structgen.tables import Table


class RunInfo(NamedTuple):
    id: str
    label: str
    updated: float
    total: int
    done: int
    valid: int
    finished: bool


class Store:
    """An owner sees only their own runs. The owner "" is the operator's; None, where allowed, means everyone."""

    def __init__(self, home: Path, limits: Limits) -> None:
        self._database = Database(home, limits.max_store_mb)

    def begin(
        self,
        job: Job,
        table: Table,
        engine: Engine,
        owner: str = "",
        label: str = "",
        fresh: bool = False,
        recipe: Recipe | None = None,
        retry_failed: bool = False,
    ) -> Journal:
        """Resume the latest run of this job if it is unfinished, else start one. A recipe is kept with the rows."""
        rows, count = hashlib.blake2b(digest_size=16), 0
        for row in table:
            rows.update(ascii(row).encode())
            count += 1
        identity = (owner, job.fingerprint, engine.identity, rows.digest())
        with self._database.write() as connection:
            latest = connection.execute(
                "SELECT number, finished FROM runs WHERE (owner, job, engine, input) = (?, ?, ?, ?) "
                "ORDER BY number DESC LIMIT 1",
                identity,
            ).fetchone()
            if latest and not fresh and (retry_failed or not latest[1]):
                number = latest[0]
            else:
                retry_failed = False
                label = label.encode(errors="replace").decode()
                number = connection.execute(
                    "INSERT INTO runs (owner, job, engine, input, id, label, updated, total, reuses) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (*identity, secrets.token_hex(6), label, time.time(), count * job.samples, not fresh),
                ).lastrowid
            if recipe:
                inputs = (number, recipe.dumps(), json.dumps(list(table)))
                connection.execute("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", inputs)
        return self._journal(number, retry_failed)

    def reopen(self, run_id: str, job: Job, engine: Engine, owner: str = "", retry_failed: bool = False) -> Journal:
        number = self._number(run_id, owner)
        with self._database.read() as connection:
            made_with = connection.execute("SELECT engine, job FROM runs WHERE number = ?", (number,)).fetchone()
        if made_with != (engine.identity, job.fingerprint):
            raise InputError(
                "This run was started with another model, and the two models' rows cannot be mixed. "
                "Open it to download its rows, or generate it again."
            )
        return self._journal(number, retry_failed)

    def runs(self, owner: str | None = "") -> list[RunInfo]:
        """The latest first."""
        with self._database.read() as connection:
            found = connection.execute(
                "SELECT id, label, updated, total, done, valid, finished FROM runs WHERE owner = coalesce(?, owner) "
                "ORDER BY updated DESC",
                (owner,),
            ).fetchall()
        return [RunInfo._make((*run[:-1], bool(run[-1]))) for run in found]

    def delete(self, run_id: str, owner: str | None = "") -> None:
        number = self._number(run_id, owner)
        with self._database.read() as connection:
            connection.execute("DELETE FROM runs WHERE number = ?", (number,))
            connection.executescript("PRAGMA incremental_vacuum")

    def inputs(self, run_id: str, owner: str = "") -> tuple[Recipe, list[Row]]:
        number = self._number(run_id, owner)
        with self._database.read() as connection:
            found = connection.execute("SELECT recipe, rows FROM inputs WHERE run = ?", (number,)).fetchone()
        if found is None:
            raise InputError(f'Run "{run_id}" reads its rows from a file. Repeat its command to resume it.')
        try:
            return parse_recipe(found[0]), json.loads(found[1])
        except ValueError as error:
            raise self._database.damaged(error) from error

    def records(self, run_id: str, owner: str | None = "") -> Iterator[Record]:
        return (record for _, record in stored_records(self._database, self._number(run_id, owner)))

    def close(self) -> None:
        self._database.close()

    def _journal(self, number: int, retry_failed: bool) -> Journal:
        with self._database.write() as connection:
            if retry_failed:
                connection.execute("DELETE FROM records WHERE run = ? AND NOT valid", (number,))
            connection.execute(
                "UPDATE runs SET finished = 0, round = round + ?, updated = ? WHERE number = ?",
                (retry_failed, time.time(), number),
            )
        self._database.make_room(keep=number)
        return Journal(self._database, number)

    def _number(self, run_id: str, owner: str | None) -> int:
        with self._database.read() as connection:
            found = connection.execute(
                "SELECT number FROM runs WHERE id = ? AND owner = coalesce(?, owner)",
                (str(run_id).encode(errors="replace").decode(), owner),
            ).fetchone()
        if found is None:
            raise InputError(f'There is no stored run "{run_id!s:.40}". List the runs to see what is there.')
        return found[0]
