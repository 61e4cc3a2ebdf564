-- The meta-broker's schema. Columns marked JSON hold the API's own types, as text.

CREATE TABLE federation (id uuid PRIMARY KEY);
INSERT INTO federation VALUES (gen_random_uuid());

CREATE TABLE vos (
    name       text COLLATE "C" PRIMARY KEY,
    created_at timestamptz NOT NULL,
    share      text NOT NULL -- JSON
);

CREATE TABLE sites (
    name         text COLLATE "C" PRIMARY KEY,
    id           uuid NOT NULL UNIQUE,
    draining     boolean NOT NULL DEFAULT FALSE,
    -- Every store that has synced under this name. Only the last still may.
    stores       uuid[] NOT NULL DEFAULT '{}',
    -- The last of that store's events to have been applied.
    acknowledged bigint NOT NULL DEFAULT 0,
    last_seen_at timestamptz,
    summary      text -- JSON
);

CREATE TABLE tokens (
    id         uuid PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    bearer     text NOT NULL, -- JSON
    site       text COLLATE "C",
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    revoked_at timestamptz
);

-- Every submission pays for each index and foreign key here, so there are few of the one and none of the other.
CREATE TABLE jobs (
    id               uuid PRIMARY KEY,
    submitted_at     timestamptz NOT NULL,
    started_at       timestamptz,
    ended_at         timestamptz,
    -- Over all of its nodes.
    cpus             bigint NOT NULL,
    gpus             bigint NOT NULL,
    attempts         integer NOT NULL DEFAULT 0,
    retries_used     integer NOT NULL DEFAULT 0,
    cancel_requested boolean NOT NULL DEFAULT FALSE,
    state            text COLLATE "C" NOT NULL DEFAULT 'pending',
    vo               text COLLATE "C" NOT NULL,
    user_name        text COLLATE "C" NOT NULL,
    site             text COLLATE "C",
    name             text COLLATE "C",
    -- A hash of the VO, the user and the key that they sent.
    idempotency_key  uuid,
    traceparent      text,
    -- A hash of each tag's key, and of each with its value.
    tags             uuid[],
    ending           text, -- JSON
    usage            text, -- JSON
    spec             text NOT NULL -- JSON
);
-- What they include lets a search by name, or by user and site, pass over jobs without reading their rows.
CREATE INDEX jobs_by_vo ON jobs (vo, state, id) INCLUDE (name);
CREATE INDEX jobs_by_user ON jobs (vo, user_name, state, id) INCLUDE (name, site);
CREATE INDEX jobs_by_site ON jobs (vo, site, state, id) INCLUDE (name) WHERE site IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs (name) INCLUDE (id, state, vo, user_name, site) WHERE name IS NOT NULL;
CREATE INDEX jobs_by_tag ON jobs USING gin (tags) WHERE tags IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE attempts (
    job         uuid NOT NULL,
    number      integer NOT NULL,
    accepted    boolean NOT NULL,
    withdrawing boolean NOT NULL,
    offered_at  timestamptz NOT NULL,
    started_at  timestamptz,
    closed_at   timestamptz,
    site        text COLLATE "C" NOT NULL,
    placement   text NOT NULL, -- JSON
    terms       text NOT NULL, -- JSON
    -- Why it closed, in plain words.
    outcome     text,
    PRIMARY KEY (job, number)
) WITH (fillfactor = 70);

CREATE TABLE log_chunks (
    job        uuid NOT NULL,
    end_offset bigint NOT NULL,
    attempt    integer NOT NULL,
    stream     text COLLATE "C" NOT NULL,
    bytes      bytea NOT NULL,
    PRIMARY KEY (job, attempt, stream, end_offset)
);

CREATE TABLE usage (
    day         date NOT NULL,
    vo          text COLLATE "C" NOT NULL,
    user_name   text COLLATE "C" NOT NULL,
    site        text COLLATE "C" NOT NULL,
    runs        bigint NOT NULL,
    failed_runs bigint NOT NULL,
    core_s      double precision NOT NULL,
    cpu_s       double precision NOT NULL,
    gpu_s       double precision NOT NULL,
    PRIMARY KEY (day, vo, user_name, site)
) WITH (fillfactor = 70);

CREATE TABLE audit (
    number  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL,
    actor   text NOT NULL, -- JSON
    token   uuid,
    action  text NOT NULL,
    subject text NOT NULL
);

-- The last two tables concern only running processes, so they need not survive a crash of the server.

CREATE UNLOGGED TABLE decider (
    only_row boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    term     uuid NOT NULL,
    process  uuid NOT NULL,
    pid      integer NOT NULL,
    beat_at  timestamptz NOT NULL
);

CREATE UNLOGGED TABLE mail (
    recipient uuid NOT NULL,
    sent_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    body      text NOT NULL -- JSON
);
ALTER TABLE mail ALTER body SET STORAGE EXTERNAL;
