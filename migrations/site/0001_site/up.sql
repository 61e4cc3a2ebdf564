-- One row: whose store this is.
CREATE TABLE site (
    name text NOT NULL,
    store uuid NOT NULL
);

-- The attempts that are accepted and not over. `cluster` is set before the batch system hears of one.
CREATE TABLE attempts (
    tag text COLLATE "C" PRIMARY KEY,
    offer text NOT NULL,
    seal uuid NOT NULL,
    cluster text,
    started_at timestamptz
) WITH (fillfactor = 70);

-- Events for the meta-broker, a row for each commit. The newest row stays, so that the numbers carry on.
CREATE TABLE outbox (
    last_number bigint PRIMARY KEY,
    events text NOT NULL
);

-- The execution history: every attempt that is over. `job` is the offer without its command and environment.
CREATE TABLE history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tag text NOT NULL,
    job text,
    cluster text,
    started_at timestamptz,
    ended_at timestamptz NOT NULL,
    report text NOT NULL
);
CREATE INDEX history_by_age ON history USING brin (ended_at);
