-- Adds :jobs ended jobs over 89 days, each a copy of the job :template, with what a meta-broker keeps beside them.
-- Half are the VO demo's. Its user busy has a tenth of all, none of them at local-3. A tenth are named "nightly", and
-- the oldest tenth "early"; the rest come in runs of a thousand.

INSERT INTO vos
SELECT 'vo-' || n, created_at, share FROM vos, generate_series(1, 9) AS n;

CREATE TEMPORARY TABLE made AS
SELECT
    n,
    at,
    (lpad(to_hex((extract(EPOCH FROM at) * 1000)::bigint), 12, '0') || '70008' || lpad(to_hex(n), 10, '0') || '00001')::uuid AS id,
    CASE WHEN n % 2 = 0 THEN 'demo' ELSE 'vo-' || (1 + n / 2 % 9) END AS vo,
    CASE WHEN n % 10 = 0 THEN 'busy' ELSE 'user-' || (n / 7 % 20) END AS user_name,
    'local-' || (1 + n / 11 % CASE WHEN n % 10 = 0 THEN 2 ELSE 3 END) AS site,
    CASE WHEN n % 53 = 0 THEN 'failed' ELSE 'succeeded' END AS state,
    CASE WHEN n <= :jobs / 10 THEN 'early' WHEN n % 10 = 2 THEN 'nightly' ELSE 'run-' || n / 1000 || '-' || n END AS name
FROM generate_series(1, :jobs) AS n, LATERAL (SELECT now() - interval '89 days' * (1.001 - n::float / :jobs) AS at) AS moment;

INSERT INTO jobs (
    id, submitted_at, started_at, ended_at, cpus, gpus, attempts, state, vo, user_name, site, name, ending, usage, spec
)
SELECT
    made.id, at, at, at, cpus, gpus, 1, made.state, made.vo, made.user_name, made.site, made.name, ending, usage,
    '{"name":"' || made.name || '",' || substr(spec, 2)
FROM made, jobs WHERE jobs.id = :'template';

INSERT INTO attempts
SELECT id, 1, accepted, withdrawing, at, at, at, made.site, placement, terms, outcome
FROM made, attempts WHERE job = :'template' AND started_at IS NOT NULL;

INSERT INTO log_chunks
SELECT id, end_offset, 1, stream, bytes FROM made, log_chunks WHERE job = :'template';

INSERT INTO usage
SELECT at::date, vo, user_name, site, count(*), count(*) / 53, count(*) * 600, count(*) * 500, 0
FROM made GROUP BY 1, 2, 3, 4;

INSERT INTO forecasts
SELECT id, vo, at, 60 FROM made WHERE n % 10 = 4 AND at > now() - interval '30 days';

INSERT INTO workflows (
    id, submitted_at, ended_at, round, cancel_requested, state, vo, user_name, policy, counts, names, jobs, graph
)
SELECT made.id, at, at, 0, FALSE, 'succeeded', made.vo, made.user_name, policy, counts, names, jobs, graph
FROM made, workflows WHERE n % 51 = 0;

INSERT INTO audit (at, actor, action, subject)
SELECT made.at, actor, action, subject FROM made, audit WHERE n % 100 = 0 AND number = 1;

INSERT INTO tokens (id, hash, bearer, created_at)
SELECT id, uuid_send(id), json_build_object('role', 'member', 'vo', vo, 'user', user_name), at
FROM made WHERE n % 500 = 0;

VACUUM ANALYZE;
