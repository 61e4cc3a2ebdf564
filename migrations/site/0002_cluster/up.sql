-- The tokens of nodes and operators. `holder` is JSON.
CREATE TABLE cluster_tokens (
    holder text PRIMARY KEY,
    hash bytea NOT NULL,
    expires_at timestamptz
);

-- What is known of each node between its calls.
CREATE TABLE cluster_nodes (
    name text PRIMARY KEY,
    record text NOT NULL
);

-- The attempts whose tickets a node may have. A row is written before the ticket leaves, and removed before any node
-- is told to forget the attempt.
CREATE TABLE cluster_placements (
    tag text PRIMARY KEY,
    placement text NOT NULL
);

-- What placement has learnt from: jobs that succeeded on one class of nodes.
CREATE TABLE cluster_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run text NOT NULL
);

-- The calibrated latency of each pair of nodes.
CREATE TABLE cluster_links (
    a text REFERENCES cluster_nodes ON DELETE CASCADE,
    b text REFERENCES cluster_nodes ON DELETE CASCADE,
    latency_s real NOT NULL,
    seconds_per_byte real NOT NULL,
    PRIMARY KEY (a, b)
);

CREATE TABLE cluster_profiles (
    app text PRIMARY KEY,
    profile text NOT NULL
);

-- What operators have done. An entry is written before its action.
CREATE TABLE cluster_audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entry text NOT NULL
);
