-- As 7d5b7c4 wrote it: a run with a sample of 22 and two rows picked by hand, and an unfinished run at temperature 1.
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
INSERT INTO "checks" VALUES(1,0,'{"name": "0", "age": 50}','{"corrected": ["age"], "outside_sample": true}');
INSERT INTO "checks" VALUES(1,15,'{"name": "15", "age": 60}','{"corrected": ["age"], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,11,'{"name": "11", "age": 60}','{"corrected": ["age"], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,33,'{"name": "33", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,23,'{"name": "23", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,13,'{"name": "13", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,5,'{"name": "5", "age": 1}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,38,'{"name": "38", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,21,'{"name": "21", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,24,'{"name": "24", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,20,'{"name": "20", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,3,'{"name": "3", "age": 1}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,32,'{"name": "32", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,9,'{"name": "9", "age": 1}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,6,'{"name": "6", "age": 1}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,4,'{"name": "4", "age": 1}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,17,'{"name": "17", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,27,'{"name": "27", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,28,'{"name": "28", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,39,'{"name": "39", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,12,'{"name": "12", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,16,'{"name": "16", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,25,'{"name": "25", "age": 2}','{"corrected": [], "outside_sample": false}');
INSERT INTO "checks" VALUES(1,29,'{"name": "x", "age": 2}','{"corrected": ["name"], "outside_sample": false}');
CREATE TABLE recipes (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, recipe TEXT NOT NULL);
INSERT INTO "recipes" VALUES(1,'version = 2
schema = """
class Person(BaseModel):
    name: str
    age: int
"""
prompt = "Who is {{name}}?"
');
INSERT INTO "recipes" VALUES(2,'version = 2
schema = """
class Person(BaseModel):
    name: str
    age: int
"""
prompt = "Who is {{name}}?"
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
INSERT INTO "records" VALUES(1,0,0,1,2.0,NULL,'{"row":0,"sample":0,"status":"valid","output":{"name":"0","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"0\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,1,1,1,2.0,NULL,'{"row":1,"sample":0,"status":"valid","output":{"name":"1","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"1\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,2,2,1,2.0,NULL,'{"row":2,"sample":0,"status":"valid","output":{"name":"2","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"2\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,3,3,1,2.0,NULL,'{"row":3,"sample":0,"status":"valid","output":{"name":"3","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"3\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,4,4,1,2.0,NULL,'{"row":4,"sample":0,"status":"valid","output":{"name":"4","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"4\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,5,5,1,2.0,NULL,'{"row":5,"sample":0,"status":"valid","output":{"name":"5","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"5\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,6,6,1,2.0,NULL,'{"row":6,"sample":0,"status":"valid","output":{"name":"6","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"6\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,7,7,1,2.0,NULL,'{"row":7,"sample":0,"status":"valid","output":{"name":"7","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"7\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,8,8,1,2.0,NULL,'{"row":8,"sample":0,"status":"valid","output":{"name":"8","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"8\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,9,9,1,2.0,NULL,'{"row":9,"sample":0,"status":"valid","output":{"name":"9","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"9\", \"age\": 1}","model":"fake"}');
INSERT INTO "records" VALUES(1,10,10,1,2.0,NULL,'{"row":10,"sample":0,"status":"valid","output":{"name":"10","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"10\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,11,11,1,2.0,NULL,'{"row":11,"sample":0,"status":"valid","output":{"name":"11","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"11\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,12,12,1,2.0,NULL,'{"row":12,"sample":0,"status":"valid","output":{"name":"12","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"12\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,13,13,1,2.0,NULL,'{"row":13,"sample":0,"status":"valid","output":{"name":"13","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"13\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,14,14,1,2.0,NULL,'{"row":14,"sample":0,"status":"valid","output":{"name":"14","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"14\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,15,15,1,2.0,NULL,'{"row":15,"sample":0,"status":"valid","output":{"name":"15","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"15\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,16,16,1,2.0,NULL,'{"row":16,"sample":0,"status":"valid","output":{"name":"16","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"16\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,17,17,1,2.0,NULL,'{"row":17,"sample":0,"status":"valid","output":{"name":"17","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"17\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,18,18,1,2.0,NULL,'{"row":18,"sample":0,"status":"valid","output":{"name":"18","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"18\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,19,19,1,2.0,NULL,'{"row":19,"sample":0,"status":"valid","output":{"name":"19","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"19\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,20,20,1,2.0,NULL,'{"row":20,"sample":0,"status":"valid","output":{"name":"20","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"20\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,21,21,1,2.0,NULL,'{"row":21,"sample":0,"status":"valid","output":{"name":"21","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"21\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,22,22,1,2.0,NULL,'{"row":22,"sample":0,"status":"valid","output":{"name":"22","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"22\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,23,23,1,2.0,NULL,'{"row":23,"sample":0,"status":"valid","output":{"name":"23","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"23\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,24,24,1,2.0,NULL,'{"row":24,"sample":0,"status":"valid","output":{"name":"24","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"24\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,25,25,1,2.0,NULL,'{"row":25,"sample":0,"status":"valid","output":{"name":"25","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"25\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,26,26,1,2.0,NULL,'{"row":26,"sample":0,"status":"valid","output":{"name":"26","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"26\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,27,27,1,2.0,NULL,'{"row":27,"sample":0,"status":"valid","output":{"name":"27","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"27\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,28,28,1,2.0,NULL,'{"row":28,"sample":0,"status":"valid","output":{"name":"28","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"28\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,29,29,1,2.0,NULL,'{"row":29,"sample":0,"status":"valid","output":{"name":"29","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"29\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,30,30,1,2.0,NULL,'{"row":30,"sample":0,"status":"valid","output":{"name":"30","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"30\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,31,31,1,2.0,NULL,'{"row":31,"sample":0,"status":"valid","output":{"name":"31","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"31\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,32,32,1,2.0,NULL,'{"row":32,"sample":0,"status":"valid","output":{"name":"32","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"32\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,33,33,1,2.0,NULL,'{"row":33,"sample":0,"status":"valid","output":{"name":"33","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"33\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,34,34,1,2.0,NULL,'{"row":34,"sample":0,"status":"valid","output":{"name":"34","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"34\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,35,35,1,2.0,NULL,'{"row":35,"sample":0,"status":"valid","output":{"name":"35","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"35\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,36,36,1,2.0,NULL,'{"row":36,"sample":0,"status":"valid","output":{"name":"36","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"36\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,37,37,1,2.0,NULL,'{"row":37,"sample":0,"status":"valid","output":{"name":"37","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"37\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,38,38,1,2.0,NULL,'{"row":38,"sample":0,"status":"valid","output":{"name":"38","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"38\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(1,39,39,1,2.0,NULL,'{"row":39,"sample":0,"status":"valid","output":{"name":"39","age":2},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"39\", \"age\": 2}","model":"fake"}');
INSERT INTO "records" VALUES(2,0,0,1,2.0,NULL,'{"row":0,"sample":0,"status":"valid","output":{"name":"a","age":1},"confidence":{"name":null,"age":null},"error":null,"warnings":[],"raw":"{\"name\": \"a\", \"age\": 1}","model":"fake"}');
CREATE TABLE rows (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        row INTEGER NOT NULL,
        cells TEXT NOT NULL,
        extra TEXT,  -- JSON: an InputRow's `shown` and `fault`
        PRIMARY KEY (run, row)
    );
INSERT INTO "rows" VALUES(1,0,'{"name":"0"}',NULL);
INSERT INTO "rows" VALUES(1,1,'{"name":"1"}',NULL);
INSERT INTO "rows" VALUES(1,2,'{"name":"2"}',NULL);
INSERT INTO "rows" VALUES(1,3,'{"name":"3"}',NULL);
INSERT INTO "rows" VALUES(1,4,'{"name":"4"}',NULL);
INSERT INTO "rows" VALUES(1,5,'{"name":"5"}',NULL);
INSERT INTO "rows" VALUES(1,6,'{"name":"6"}',NULL);
INSERT INTO "rows" VALUES(1,7,'{"name":"7"}',NULL);
INSERT INTO "rows" VALUES(1,8,'{"name":"8"}',NULL);
INSERT INTO "rows" VALUES(1,9,'{"name":"9"}',NULL);
INSERT INTO "rows" VALUES(1,10,'{"name":"10"}',NULL);
INSERT INTO "rows" VALUES(1,11,'{"name":"11"}',NULL);
INSERT INTO "rows" VALUES(1,12,'{"name":"12"}',NULL);
INSERT INTO "rows" VALUES(1,13,'{"name":"13"}',NULL);
INSERT INTO "rows" VALUES(1,14,'{"name":"14"}',NULL);
INSERT INTO "rows" VALUES(1,15,'{"name":"15"}',NULL);
INSERT INTO "rows" VALUES(1,16,'{"name":"16"}',NULL);
INSERT INTO "rows" VALUES(1,17,'{"name":"17"}',NULL);
INSERT INTO "rows" VALUES(1,18,'{"name":"18"}',NULL);
INSERT INTO "rows" VALUES(1,19,'{"name":"19"}',NULL);
INSERT INTO "rows" VALUES(1,20,'{"name":"20"}',NULL);
INSERT INTO "rows" VALUES(1,21,'{"name":"21"}',NULL);
INSERT INTO "rows" VALUES(1,22,'{"name":"22"}',NULL);
INSERT INTO "rows" VALUES(1,23,'{"name":"23"}',NULL);
INSERT INTO "rows" VALUES(1,24,'{"name":"24"}',NULL);
INSERT INTO "rows" VALUES(1,25,'{"name":"25"}',NULL);
INSERT INTO "rows" VALUES(1,26,'{"name":"26"}',NULL);
INSERT INTO "rows" VALUES(1,27,'{"name":"27"}',NULL);
INSERT INTO "rows" VALUES(1,28,'{"name":"28"}',NULL);
INSERT INTO "rows" VALUES(1,29,'{"name":"29"}',NULL);
INSERT INTO "rows" VALUES(1,30,'{"name":"30"}',NULL);
INSERT INTO "rows" VALUES(1,31,'{"name":"31"}',NULL);
INSERT INTO "rows" VALUES(1,32,'{"name":"32"}',NULL);
INSERT INTO "rows" VALUES(1,33,'{"name":"33"}',NULL);
INSERT INTO "rows" VALUES(1,34,'{"name":"34"}',NULL);
INSERT INTO "rows" VALUES(1,35,'{"name":"35"}',NULL);
INSERT INTO "rows" VALUES(1,36,'{"name":"36"}',NULL);
INSERT INTO "rows" VALUES(1,37,'{"name":"37"}',NULL);
INSERT INTO "rows" VALUES(1,38,'{"name":"38"}',NULL);
INSERT INTO "rows" VALUES(1,39,'{"name":"39"}',NULL);
INSERT INTO "rows" VALUES(2,0,'{"name":"a"}',NULL);
INSERT INTO "rows" VALUES(2,1,'{"name":"b"}',NULL);
INSERT INTO "rows" VALUES(2,2,'{"name":"c"}',NULL);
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
INSERT INTO "runs" VALUES(1,'25aead2c5a25','','Python',X'4504DB7F79F3B2208389A8C8025DA24D','fake',X'1F22717A518EE64C4210DE8B2CF73584','fake','0, 1, 2',1.79854314379642772677e+09,1.79854314382212400434e+09,1,40,40,40,9709,64,1,0,1,1,0,0,NULL,2.97913946952793139647e+03,'{"columns": ["name"], "types": {}, "fields": [[["name"], "text", false, [], "", []], [["age"], "integer", false, [], "", []]], "precision": "", "chosen": true, "notes": []}','{"sample_begun": true}');
INSERT INTO "runs" VALUES(2,'d5b8ed8f7a8e','','Python',X'4504DB7F79F3B2208389A8C8025DA24D','fake',X'ECB093652B2FA1B3664FDB9FC2345949','fake','a, b, c',1.79854314399488162995e+09,1.79854314429995608328e+09,1,3,1,1,330,1,0,0,1,1,0,0,NULL,3.28987244055817,'{"columns": ["name"], "types": {}, "fields": [[["name"], "text", false, [], "", []], [["age"], "integer", false, [], "", []]], "precision": "", "chosen": true, "notes": []}',NULL);
CREATE INDEX runs_by_owner ON runs (owner, input);
CREATE INDEX records_by_reuse ON records (reuse) WHERE reuse IS NOT NULL;
CREATE INDEX records_in_brief ON records (run, position, valid, sureness);
CREATE INDEX cache_by_run ON cache (run);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',2);
COMMIT;
