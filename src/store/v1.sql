-- Times are milliseconds since 1970.

CREATE TABLE runs (
    id                 TEXT NOT NULL UNIQUE,
    project            TEXT NOT NULL,
    status             TEXT NOT NULL,
    -- Names the lock file that the process in charge of the run holds, and begins with its process id.
    owner              TEXT NOT NULL,
    mode               TEXT NOT NULL,
    model              TEXT NOT NULL,
    agent_type         TEXT,
    title              TEXT NOT NULL,
    -- A process run's Claude Code session, or an inline run's agent id.
    session            TEXT NOT NULL,
    parent             TEXT,
    caller_session     TEXT,
    started_at         INTEGER NOT NULL,
    ended_at           INTEGER,
    is_cancel_asked    INTEGER NOT NULL DEFAULT 0,
    usage              TEXT NOT NULL DEFAULT '{}',
    problem            TEXT
) STRICT;
CREATE INDEX runs_by_project ON runs (project);
CREATE INDEX runs_by_session ON runs (session);
CREATE INDEX runs_by_end ON runs (ended_at);

CREATE TRIGGER an_ended_status_never_changes BEFORE UPDATE OF status ON runs WHEN OLD.ended_at IS NOT NULL
BEGIN
    SELECT RAISE(IGNORE);
END;

-- Apart from `runs`, whose rows are rewritten at every request: a task can be megabytes.
CREATE TABLE texts (
    run    TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    result TEXT,
    task   TEXT NOT NULL
) STRICT;

CREATE TABLE launches (
    run    TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    launch TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    run    TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    at     INTEGER NOT NULL,
    event  TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run);

CREATE TABLE asks (
    id           TEXT NOT NULL UNIQUE,
    run          TEXT REFERENCES runs (id) ON DELETE CASCADE,
    project      TEXT NOT NULL,
    made_at      INTEGER NOT NULL,
    -- From when it is the caller's to answer.
    up_at        INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    is_collected INTEGER NOT NULL DEFAULT 0,
    remark       TEXT,
    answer       TEXT,
    origin       TEXT,
    subject      TEXT NOT NULL,
    inquiry      TEXT
) STRICT;
CREATE INDEX asks_by_run ON asks (run);
CREATE INDEX asks_unanswered ON asks (expires_at) WHERE answer IS NULL;
CREATE INDEX asks_uncollected ON asks (project) WHERE inquiry IS NOT NULL AND NOT is_collected;

CREATE TABLE usage (
    day        TEXT NOT NULL,
    project    TEXT NOT NULL,
    model      TEXT NOT NULL,
    agent_type TEXT NOT NULL,
    usage      TEXT NOT NULL,
    PRIMARY KEY (day, project, model, agent_type)
) STRICT, WITHOUT ROWID;

-- Outlasts the tasks, so that no id is given twice.
CREATE TABLE boards (
    project   TEXT PRIMARY KEY,
    last_task INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE tasks (
    project      TEXT NOT NULL,
    id           INTEGER NOT NULL,
    parent       INTEGER,
    status       TEXT NOT NULL,
    is_approved  INTEGER NOT NULL DEFAULT 0,
    -- How many children and dependants it has, so that retention need not look at the tasks that it must keep.
    pins         INTEGER NOT NULL DEFAULT 0,
    agent        TEXT,
    -- No foreign key: a task outlasts its run.
    run          TEXT,
    creator      TEXT NOT NULL,
    created_at   INTEGER NOT NULL,
    moved_at     INTEGER NOT NULL,
    title        TEXT NOT NULL,
    cause        TEXT,
    -- The long columns come last, where a listing does not read them.
    contributors TEXT NOT NULL DEFAULT '[]',
    criteria     TEXT NOT NULL DEFAULT '[]',
    description  TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (project, id)
) STRICT;
CREATE INDEX tasks_by_status ON tasks (project, status, id);
CREATE INDEX tasks_by_parent ON tasks (project, parent, status, id) WHERE parent IS NOT NULL;
CREATE INDEX tasks_by_agent ON tasks (project, agent, status, id) WHERE agent IS NOT NULL;
CREATE INDEX tasks_in_runs ON tasks (project, status, id, run) WHERE run IS NOT NULL;
CREATE INDEX tasks_unpinned ON tasks (project, status, moved_at) WHERE pins = 0;

CREATE TABLE dependencies (
    project TEXT NOT NULL,
    task    INTEGER NOT NULL,
    needs   INTEGER NOT NULL,
    PRIMARY KEY (project, task, needs),
    FOREIGN KEY (project, task) REFERENCES tasks ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX dependants ON dependencies (project, needs);

CREATE TABLE comments (
    project TEXT NOT NULL,
    task    INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    author  TEXT NOT NULL,
    status  TEXT,
    text    TEXT,
    FOREIGN KEY (project, task) REFERENCES tasks ON DELETE CASCADE
) STRICT;
CREATE INDEX comments_by_task ON comments (project, task);

-- A task is inserted with no parent, and given one by an update.
CREATE TRIGGER a_child_pins AFTER UPDATE OF parent ON tasks WHEN OLD.parent IS NOT NEW.parent
BEGIN
    UPDATE tasks SET pins = pins - 1 WHERE project = OLD.project AND id = OLD.parent;
    UPDATE tasks SET pins = pins + 1 WHERE project = NEW.project AND id = NEW.parent;
END;
CREATE TRIGGER a_deleted_child_unpins AFTER DELETE ON tasks
BEGIN
    UPDATE tasks SET pins = pins - 1 WHERE project = OLD.project AND id = OLD.parent;
END;
CREATE TRIGGER a_dependant_pins AFTER INSERT ON dependencies
BEGIN
    UPDATE tasks SET pins = pins + 1 WHERE project = NEW.project AND id = NEW.needs;
END;
CREATE TRIGGER a_deleted_dependant_unpins AFTER DELETE ON dependencies
BEGIN
    UPDATE tasks SET pins = pins - 1 WHERE project = OLD.project AND id = OLD.needs;
END;

CREATE TABLE flows (
    id        TEXT NOT NULL UNIQUE,
    project   TEXT NOT NULL,
    has_ended INTEGER NOT NULL,
    state     TEXT NOT NULL
) STRICT;
CREATE INDEX flows_by_project ON flows (project, has_ended);
