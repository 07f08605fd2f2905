"""The store's tables, and the steps that bring an older store up to date.

All steps run in one transaction, so a store that is killed while it migrates stays as it was.
"""

import json
import sqlite3
from collections.abc import Callable
from typing import Any

from structgen.records import sureness

_VERSION_2 = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        owner TEXT NOT NULL,
        label TEXT NOT NULL,
        job BLOB NOT NULL,     -- the job's fingerprint
        engine TEXT NOT NULL,  -- the engine's identity
        input BLOB NOT NULL,   -- a digest of the rows
        model TEXT NOT NULL DEFAULT '',
        preview TEXT NOT NULL DEFAULT '',
        created REAL NOT NULL,
        updated REAL NOT NULL,
        samples INTEGER NOT NULL,
        total INTEGER NOT NULL,
        done INTEGER NOT NULL DEFAULT 0,
        valid INTEGER NOT NULL DEFAULT 0,
        bytes INTEGER NOT NULL DEFAULT 0,
        revision INTEGER NOT NULL DEFAULT 0,  -- rises with every record or check written
        finished INTEGER NOT NULL DEFAULT 0,
        round INTEGER NOT NULL DEFAULT 0,     -- how often its failed rows were retried
        reuses INTEGER NOT NULL,              -- whether it may take greedy rows from other runs
        has_rows INTEGER NOT NULL DEFAULT 0,  -- whether all its input rows are stored
        claimed INTEGER NOT NULL DEFAULT 0,   -- whether a worker took it and has not let go; see claim.py
        stop INTEGER NOT NULL DEFAULT 0,      -- whether its worker has been asked to stop
        error TEXT,                           -- why it last broke off
        rate REAL,
        details TEXT NOT NULL DEFAULT '{}',   -- JSON: columns, fields, notes and what a resume must keep
        review TEXT                           -- JSON: the state of its review
    )""",
    "CREATE INDEX runs_by_owner ON runs (owner, input)",
    "CREATE TABLE recipes (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, recipe TEXT NOT NULL)",
    """CREATE TABLE rows (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        row INTEGER NOT NULL,
        cells TEXT NOT NULL,
        extra TEXT,  -- JSON: an InputRow's `shown` and `fault`
        PRIMARY KEY (run, row)
    )""",
    """CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,  -- row * samples + sample
        row INTEGER NOT NULL,
        valid INTEGER NOT NULL,
        sureness REAL NOT NULL,
        reuse BLOB,                 -- a digest of owner, engine and request, for a valid greedy row
        record TEXT NOT NULL,       -- JSON: the model's record without its input
        UNIQUE (run, position)
    )""",
    "CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL",
    "CREATE INDEX records_in_brief ON records (run, position, valid, sureness)",
    """CREATE TABLE checks (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        output TEXT NOT NULL,  -- JSON: the row's whole output as the user left it
        detail TEXT NOT NULL,
        PRIMARY KEY (run, position)
    )""",
    """CREATE TABLE cache (
        key BLOB PRIMARY KEY,  -- a digest of the owner and of all that the value depends on
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        value BLOB NOT NULL
    )""",
    "CREATE INDEX cache_by_run ON cache (run)",
)
_VERSION_3 = (
    "ALTER TABLE runs ADD began_in INTEGER NOT NULL DEFAULT 2",  # the store's version when the run was made
    "ALTER TABLE runs ADD prompt TEXT NOT NULL DEFAULT ''",  # its start
    "ALTER TABLE runs ADD base TEXT",  # the id of the run that it continues
    "ALTER TABLE runs ADD skipped INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD salt INTEGER",  # of its random order; NULL until its rows have keys
    "ALTER TABLE rows ADD key INTEGER",  # see job/keys.py
    "ALTER TABLE rows ADD file_key INTEGER",
    "ALTER TABLE rows ADD document TEXT",  # the digest of the file that its text is the whole of
    "CREATE INDEX rows_by_key ON rows (run, key, row)",
    "CREATE INDEX rows_by_file_key ON rows (run, file_key, row) WHERE file_key IS NOT NULL",
    "CREATE INDEX rows_by_document ON rows (document) WHERE document IS NOT NULL",
    # Parting these into cells takes the run's job, so run/upgrade.py does it, one run in each transaction.
    "ALTER TABLE checks RENAME TO row_checks",
    """CREATE TABLE checks (
        change INTEGER PRIMARY KEY AUTOINCREMENT,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        field TEXT NOT NULL,
        value TEXT,              -- JSON; NULL once the check is undone
        was TEXT,                -- JSON: the answer that the user was shown, if the row had one
        picked_by TEXT NOT NULL,
        left_at REAL NOT NULL,   -- see quality/audit.py
        stamp INTEGER NOT NULL,  -- the `change` that made it, which its copies in other runs keep
        UNIQUE (run, position, field)
    )""",
    "CREATE INDEX checks_by_run ON checks (run)",
    "CREATE INDEX checks_by_stamp ON checks (stamp, run)",
    """CREATE TRIGGER check_written AFTER INSERT ON checks BEGIN
        UPDATE runs SET revision = revision + 1, bytes = bytes + coalesce(length(new.value), 0) WHERE number = new.run;
    END""",
    """CREATE TABLE questions (  -- see job/keys.py
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        field TEXT NOT NULL,
        question BLOB NOT NULL,
        definition BLOB NOT NULL,
        asked BLOB NOT NULL,
        PRIMARY KEY (run, field)
    )""",
    "CREATE INDEX questions_by_question ON questions (question)",
    """CREATE TABLE ranks (  -- places in the random order that do not follow from the salt and the key
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        rank REAL NOT NULL,
        PRIMARY KEY (run, position)
    ) WITHOUT ROWID""",
    """CREATE TABLE inherited (  -- the base's answers, copied so that deleting it harms nothing
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (run, position)
    )""",
)


def _create(connection: sqlite3.Connection) -> None:
    for statement in _VERSION_2:
        connection.execute(statement)


def _from_1(connection: sqlite3.Connection) -> None:
    """Version 1 held the input in every record, and the recipe and rows only for the page's runs."""
    for name in ("record_added", "record_removed"):
        connection.execute(f"DROP TRIGGER {name}")
    for name in ("runs_by_owner", "records_by_reuse"):
        connection.execute(f"DROP INDEX {name}")
    for name in ("runs", "inputs", "records"):
        connection.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    _create(connection)
    kept = "number, id, owner, label, job, engine, input, updated, total, done, valid, finished, round, reuses"
    connection.execute(f"INSERT INTO runs ({kept}, created, samples) SELECT {kept}, updated, 1 FROM old_runs")
    for number, total, identity in connection.execute("SELECT number, total, engine FROM old_runs").fetchall():
        _move_run(connection, number, total, identity)
    for name in ("records", "inputs", "runs"):
        connection.execute(f"DROP TABLE old_{name}")


def _move_run(connection: sqlite3.Connection, number: int, total: int, identity: str) -> None:
    def add_row(row: int, cells: Any) -> None:
        connection.execute("INSERT OR IGNORE INTO rows VALUES (?, ?, ?, NULL)", (number, row, json.dumps(cells)))

    samples = None
    if inputs := connection.execute("SELECT recipe, rows FROM old_inputs WHERE run = ?", (number,)).fetchone():
        connection.execute("INSERT INTO recipes VALUES (?, ?)", (number, inputs[0]))
        rows = json.loads(inputs[1])
        samples = total // len(rows) if rows else 1
        for row, cells in enumerate(rows):
            add_row(row, cells)
    for position, text in connection.execute("SELECT position, record FROM old_records WHERE run = ?", (number,)):
        record = json.loads(text)
        add_row(record["row"], record.pop("input"))
        if samples is None and record["row"]:
            samples = (position - record["sample"]) // record["row"]
        # The keys for reuse are dropped: version 1 could give one to a sampled answer, or to another model's.
        moved = (number, position, record["row"], record["status"] == "valid", sureness(record), json.dumps(record))
        connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, NULL, ?)", moved)
    # With records of the first row only, any number of samples up to the total gives the same positions.
    samples = samples or max(total, 1)
    details: dict[str, Any] = {"migrated": True}
    model = ""
    if identity.startswith("local "):  # "local MODEL REVISION torch.DTYPE"
        model = identity.split(" ")[1]
        details["precision"] = identity.rpartition("torch.")[2]
    connection.execute(
        "UPDATE runs SET samples = ?2, model = ?3, details = ?4, has_rows = ?5, bytes = "
        "(SELECT total(length(cells)) FROM rows WHERE run = ?1) + (SELECT total(length(record)) FROM records "
        "WHERE run = ?1) WHERE number = ?1",
        (number, samples, model, json.dumps(details), inputs is not None),
    )


def _from_2(connection: sqlite3.Connection) -> None:
    for statement in _VERSION_3:
        connection.execute(statement)


# Each step with the version that it takes and the version that it gives. Version 0 is an empty file.
STEPS: dict[int, tuple[Callable[[sqlite3.Connection], None], int]] = {0: (_create, 2), 1: (_from_1, 2), 2: (_from_2, 3)}
VERSION = 3


def migrate(connection: sqlite3.Connection, version: int) -> None:
    while version < VERSION:
        step, version = STEPS[version]
        step(connection)
    connection.execute(f"PRAGMA user_version = {VERSION}")
