-- Single values, as JSON: owner, state, forecasts, report.
CREATE TABLE documents (
    name TEXT PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

-- The audit log. A row is written before its action is begun.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    node TEXT NOT NULL,
    decision TEXT NOT NULL,
    outcome TEXT NOT NULL CHECK (outcome IN ('intended', 'done', 'failed', 'interrupted', 'dry_run')),
    error TEXT
) STRICT;

CREATE INDEX actions_by_time ON actions (at);
CREATE INDEX actions_by_node ON actions (node, id);
CREATE INDEX unfinished_actions ON actions (id) WHERE outcome = 'intended';

-- What the batch adapter remembers of each machine, to match jobs against it while it sleeps.
CREATE TABLE inventory (
    machine TEXT NOT NULL,
    personality TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (machine, personality)
) STRICT;

-- The farm's history. Each cycle is added to one row of each length.
CREATE TABLE history (
    length_s INTEGER NOT NULL,
    start INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (length_s, start)
) STRICT;
