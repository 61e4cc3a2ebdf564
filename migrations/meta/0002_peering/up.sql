-- Peering: this federation shows itself to others as a site.

-- Each federation that this one has joined, by its name in the configuration.
CREATE TABLE peers (
    name       text COLLATE "C" PRIMARY KEY,
    store      uuid NOT NULL,
    last_event bigint NOT NULL
);

-- Attempts that peers have offered or recalled. A row outlasts its attempt, so that a repeated offer is known.
CREATE TABLE guests (
    peer          text COLLATE "C" NOT NULL,
    origin_job    uuid NOT NULL,
    origin_number bigint NOT NULL,
    -- The job that runs it here, if it was accepted.
    job           uuid,
    route         uuid[] NOT NULL,
    closed_at     timestamptz,
    PRIMARY KEY (peer, origin_job, origin_number)
);
CREATE INDEX guests_by_end ON guests (closed_at);

-- Events that a peer has yet to acknowledge.
CREATE TABLE peer_events (
    peer   text COLLATE "C" NOT NULL,
    number bigint NOT NULL,
    letter text NOT NULL, -- JSON
    PRIMARY KEY (peer, number)
);
