-- What only the dashboard needs.

CREATE TABLE sessions (
    hash         bytea PRIMARY KEY,
    bearer       text NOT NULL, -- JSON
    capabilities text NOT NULL, -- JSON
    -- Null if the token was not Gridmoot's own.
    token        uuid REFERENCES tokens,
    expires_at   timestamptz NOT NULL
);
CREATE INDEX sessions_by_bearer ON sessions (bearer, expires_at);

-- Sums over the samples of one site in one step of time, for each length of step.
CREATE TABLE site_samples (
    step_s      bigint NOT NULL,
    at          bigint NOT NULL,
    site        text COLLATE "C" NOT NULL,
    samples     double precision NOT NULL,
    -- How many of them found it in these states.
    draining    double precision NOT NULL,
    unwell      double precision NOT NULL,
    cpus        double precision NOT NULL,
    busy_cpus   double precision NOT NULL,
    open_cpus   double precision NOT NULL,
    queued_jobs double precision NOT NULL,
    PRIMARY KEY (step_s, at, site)
) WITH (fillfactor = 70);

-- The wait that some jobs were told to expect, counted from `at`.
CREATE TABLE forecasts (
    job    uuid PRIMARY KEY,
    vo     text COLLATE "C" NOT NULL,
    at     timestamptz NOT NULL,
    wait_s bigint NOT NULL
);
CREATE INDEX forecasts_by_vo ON forecasts (vo, job);
CREATE INDEX forecasts_by_age ON forecasts (at);
