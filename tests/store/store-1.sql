-- A store of format 1 with one unfinished run. Every release must open and resume it.
BEGIN TRANSACTION;
CREATE TABLE inputs (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        recipe TEXT NOT NULL,
        rows TEXT NOT NULL
    );
INSERT INTO "inputs" VALUES(1,'version = 1
chat = true
samples = 1

schema = ''''''
class Person(BaseModel):
    name: str
    age: int
''''''

prompt = ''''''
Who is {{name}}?''''''

[sampling]
temperature = 0
','[{"name": "Ann"}, {"name": "Zo\u00eb"}, {"name": "Bo"}]');
CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        valid INTEGER NOT NULL,
        reuse BLOB,  -- digest of owner, engine and request, for a valid greedy row
        record TEXT NOT NULL,
        UNIQUE (run, position)
    );
INSERT INTO "records" VALUES(1,0,1,X'DB4CB948299C8B345F69C4F1BC253889','{"row": 0, "sample": 0, "input": {"name": "Ann"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(1,1,1,X'98E7E71B06CFB307A2F60BF737C243F8','{"row": 1, "sample": 0, "input": {"name": "Zo\u00eb"}, "status": "valid", "output": {"name": "Zo\u00eb", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Zo\\u00eb\", \"age\": 3}"}');
CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        owner TEXT NOT NULL,
        label TEXT NOT NULL,
        job BLOB NOT NULL,     -- digest of the job
        engine TEXT NOT NULL,  -- the engine's identity
        input BLOB NOT NULL,   -- digest of the rows
        updated REAL NOT NULL,
        total INTEGER NOT NULL,
        done INTEGER NOT NULL DEFAULT 0,
        valid INTEGER NOT NULL DEFAULT 0,
        finished INTEGER NOT NULL DEFAULT 0,
        round INTEGER NOT NULL DEFAULT 0,  -- how often its failed rows were retried
        reuses INTEGER NOT NULL            -- whether it may take greedy rows from other runs
    );
INSERT INTO "runs" VALUES(1,'2f2aa286b29f','visitor','People',X'B187BD72116AA448860EDFC6C7D49FAB','fake',X'F6A70709733837906BB854810F9D3314',1.7981828383059623241e+09,3,2,2,0,0,1);
CREATE INDEX runs_by_owner ON runs (owner, input);
CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL;
CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        UPDATE runs SET done = done + 1, valid = valid + new.valid WHERE number = new.run;
    END;
CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
        UPDATE runs SET done = done - 1, valid = valid - old.valid WHERE number = old.run;
    END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
PRAGMA user_version = 1;
