-- Arrays and workflows. An array, each of its released elements and each task of a workflow is a row of `jobs`.

-- An array's elements by state. The rows of its elements follow its own in the primary key.
ALTER TABLE jobs ADD elements text; -- JSON
CREATE INDEX jobs_that_are_arrays ON jobs (id) WHERE elements IS NOT NULL;

CREATE TABLE workflows (
    id               uuid PRIMARY KEY,
    submitted_at     timestamptz NOT NULL,
    ended_at         timestamptz,
    -- How many times it has been resumed.
    round            integer NOT NULL,
    cancel_requested boolean NOT NULL,
    state            text COLLATE "C" NOT NULL,
    vo               text COLLATE "C" NOT NULL,
    user_name        text COLLATE "C" NOT NULL,
    name             text,
    policy           text NOT NULL,
    counts           text NOT NULL, -- JSON
    idempotency_key  uuid UNIQUE,
    -- A hash of the request, which tells a repeat from another use of its key.
    fingerprint      uuid,
    -- The last three have one entry for each task.
    names            text[] NOT NULL,
    jobs             uuid[] NOT NULL,
    graph            text NOT NULL -- JSON
);
CREATE INDEX workflows_by_vo ON workflows (vo, id);
