-- A store of format 2: an unfinished run with a corrected row.
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE cache (
        key BLOB PRIMARY KEY,  -- a digest of the owner and of all that the value depends on
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        value BLOB NOT NULL
    );
CREATE TABLE checks (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        output TEXT NOT NULL,  -- JSON: the row's whole output as the user left it
        detail TEXT NOT NULL,
        PRIMARY KEY (run, position)
    );
INSERT INTO "checks" VALUES(1,1,'{"name": "Zo\u00eb", "age": 40}','{"corrected": ["age"], "outside_sample": false}');
CREATE TABLE recipes (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, recipe TEXT NOT NULL);
INSERT INTO "recipes" VALUES(1,'version = 2
schema = """
class Person(BaseModel):
    name: str
    age: int
"""
system = "Be brief."
prompt = "Who is {{name}}?"

[sampling]
temperature = 0.0
');
CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,  -- row * samples + sample
        row INTEGER NOT NULL,
        valid INTEGER NOT NULL,
        sureness REAL NOT NULL,
        reuse BLOB,                 -- a digest of owner, engine and request, for a valid greedy row
        record TEXT NOT NULL,       -- JSON: the model's record without its input
        UNIQUE (run, position)
    );
INSERT INTO "records" VALUES(1,0,0,1,2.0,X'850A020CC13BF0944A959CBF7EB64F7F','{"row":0,"sample":0,"status":"valid","output":{"name":"Ann","age":3},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"Ann\", \"age\": 3}","model":"fake"}');
INSERT INTO "records" VALUES(1,1,1,1,2.0,X'8C3B30C67A4575440D316FD1F9127D0E','{"row":1,"sample":0,"status":"valid","output":{"name":"Zo\u00eb","age":3},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"Zo\\u00eb\", \"age\": 3}","model":"fake"}');
CREATE TABLE rows (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        row INTEGER NOT NULL,
        cells TEXT NOT NULL,
        extra TEXT,  -- JSON: an InputRow's `shown` and `fault`
        PRIMARY KEY (run, row)
    );
INSERT INTO "rows" VALUES(1,0,'{"name":"Ann"}',NULL);
INSERT INTO "rows" VALUES(1,1,'{"name":"Zo\u00eb"}',NULL);
INSERT INTO "rows" VALUES(1,2,'{"name":"Dies"}',NULL);
CREATE TABLE runs (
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
    );
INSERT INTO "runs" VALUES(1,'4b5a6d29d687','','Python',X'969581714FAC971E97A3BD03F54FDC16','fake',X'3A897BFF11ED67D7CC3E44B113251437','fake','Ann, Zoë, Dies',1.79821837529987096785e+09,1.79821837534799623486e+09,1,3,2,2,675,3,0,0,1,1,0,0,'Gone.',6.38715252371443682494e+01,'{"columns": ["name"], "types": {}, "fields": [[["name"], "text", false, [], "", []], [["age"], "integer", false, [], "", []]], "precision": "", "chosen": true, "notes": []}','{"sample_begun": true}');
CREATE INDEX runs_by_owner ON runs (owner, input);
CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL;
CREATE INDEX records_in_brief ON records (run, position, valid, sureness);
CREATE INDEX cache_by_run ON cache (run);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
