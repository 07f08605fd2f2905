-- A store of format 1, with finished and unfinished runs of the command line, Python and the page.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE inputs (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
        recipe TEXT NOT NULL,
        rows TEXT NOT NULL
    );
INSERT INTO "inputs" VALUES(4,'version = 1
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
','[{"name": "Cy"}, {"name": "half \ud83d"}]');
INSERT INTO "inputs" VALUES(5,'version = 1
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
','[{"name": "Ann"}, {"name": "Zo\u00eb"}, {"name": "Dies"}]');
CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        valid INTEGER NOT NULL,
        reuse BLOB,  -- digest of owner, engine and request, for a valid greedy row
        record TEXT NOT NULL,
        UNIQUE (run, position)
    );
INSERT INTO "records" VALUES(1,0,1,X'FA743356EC830DCEF445847D8AA7A824','{"row": 0, "sample": 0, "input": {"name": "Ann", "city": "Oslo"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(1,1,0,NULL,'{"row": 1, "sample": 0, "input": {"name": "Fails", "city": "Lima"}, "status": "invalid", "output": null, "confidence": {}, "error": "Invalid JSON: EOF while parsing an object at line 1 column 1.", "warnings": ["Asked 3 times, the last with temperature 0.7 and the error added to the prompt."], "raw": "{"}');
INSERT INTO "records" VALUES(2,0,1,NULL,'{"row": 0, "sample": 0, "input": {"name": "Ann"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(2,1,1,NULL,'{"row": 0, "sample": 1, "input": {"name": "Ann"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(2,2,1,NULL,'{"row": 1, "sample": 0, "input": {"name": "Bo"}, "status": "valid", "output": {"name": "Bo", "age": 2}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Bo\", \"age\": 2}"}');
INSERT INTO "records" VALUES(2,3,1,NULL,'{"row": 1, "sample": 1, "input": {"name": "Bo"}, "status": "valid", "output": {"name": "Bo", "age": 2}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Bo\", \"age\": 2}"}');
INSERT INTO "records" VALUES(3,0,1,NULL,'{"row": 0, "sample": 0, "input": {"name": "Ann"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(4,1,0,NULL,'{"row": 1, "sample": 0, "input": {"name": "half \ud83d"}, "status": "error", "output": null, "confidence": {}, "error": "The cell in the column \"name\" holds half of a character, ''\\ud83d''. Remove it.", "warnings": [], "raw": ""}');
INSERT INTO "records" VALUES(4,0,1,X'EC3EEB80D5A0D4C392644603FC4EEB8B','{"row": 0, "sample": 0, "input": {"name": "Cy"}, "status": "valid", "output": {"name": "Cy", "age": 2}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Cy\", \"age\": 2}"}');
INSERT INTO "records" VALUES(5,0,1,X'BB5BD52FE36F469B9E405CD8F47346E4','{"row": 0, "sample": 0, "input": {"name": "Ann"}, "status": "valid", "output": {"name": "Ann", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Ann\", \"age\": 3}"}');
INSERT INTO "records" VALUES(5,1,1,X'6E9B710A0F6B7FBA26D45CBEE2FACFC8','{"row": 1, "sample": 0, "input": {"name": "Zo\u00eb"}, "status": "valid", "output": {"name": "Zo\u00eb", "age": 3}, "confidence": {"name": null, "age": null}, "error": null, "warnings": [], "raw": "{\"name\": \"Zo\\u00eb\", \"age\": 3}"}');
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
INSERT INTO "runs" VALUES(1,'d92336861633','','finished.csv',X'B187BD72116AA448860EDFC6C7D49FAB','fake',X'DD4865ED38559A9B8F618C7DF956BE9B',1.7982165688173565865e+09,2,2,1,1,0,1);
INSERT INTO "runs" VALUES(2,'a6c2a98b34ea','','unfinished.csv',X'C79D7551033E1C4562A9619AC4C4F240','fake',X'F8B663033FBCF1805F5FD0A9CC7E3B45',1.79821656884608769419e+09,8,4,4,0,0,1);
INSERT INTO "runs" VALUES(3,'1331e59dbe58','','Python',X'2C4688FCB25FE991F004CE720C7C7443','fake',X'AEEBBBA6E6E2E6913D3069F919169B62',1.7982165688642861843e+09,2,1,1,0,0,1);
INSERT INTO "runs" VALUES(4,'ff9145b5b92f','visitor','page, finished',X'B187BD72116AA448860EDFC6C7D49FAB','fake',X'CE8DA637B3B1F246F590C06576B9D55E',1.79821656887976813314e+09,2,2,1,1,0,1);
INSERT INTO "runs" VALUES(5,'141f6ff7e1e9','visitor','page, unfinished',X'B187BD72116AA448860EDFC6C7D49FAB','fake',X'3A897BFF11ED67D7CC3E44B113251437',1.79821656888348245626e+09,3,2,2,0,0,1);
CREATE INDEX runs_by_owner ON runs (owner, input);
CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL;
CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        UPDATE runs SET done = done + 1, valid = valid + new.valid WHERE number = new.run;
    END;
CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
        UPDATE runs SET done = done - 1, valid = valid - old.valid WHERE number = old.run;
    END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',5);
COMMIT;
