//! What was predicted of jobs, beside what they then did.

use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Double, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::job::Job;
use gridmoot_api::name::VoName;
use gridmoot_api::sync::Terms;
use gridmoot_api::{Seconds, Timestamp};
use gridmoot_platform::database::{Json, query, statement};

use super::{Connection, Stored};

/// A length of time, in seconds.
#[derive(Clone, Copy, QueryableByName)]
pub struct Outcome {
    #[diesel(sql_type = Double)]
    pub predicted: f64,
    #[diesel(sql_type = Double)]
    pub actual: f64,
}

/// Only a job's first forecast is kept, for 30 days.
pub async fn record_wait(db: &mut Connection, job: &Job, at: Timestamp, wait_s: Seconds) -> Stored<()> {
    statement(
        "WITH old AS (DELETE FROM forecasts WHERE at < $3 - interval '30 days')
         INSERT INTO forecasts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
    )
    .bind::<sql_types::Uuid>(job.id.0)
    .bind::<Text>(job.vo.as_str())
    .bind::<Timestamptz>(at)
    .bind::<BigInt>(wait_s)
    .execute(db)
    .await?;
    Ok(())
}

/// The waits of the newest `limit` jobs that have a forecast, without those that have not started since.
pub async fn waits(db: &mut Connection, vo: Option<&VoName>, limit: u32) -> Stored<Vec<Outcome>> {
    let waits = diesel::sql_query(
        "SELECT predicted, actual FROM (
             SELECT wait_s::float8 AS predicted,
                    (SELECT extract(epoch FROM min(started_at) - at)::float8 FROM attempts
                     WHERE attempts.job = forecasts.job AND started_at >= at) AS actual
             FROM forecasts WHERE $1 IS NULL OR vo = $1 ORDER BY job DESC LIMIT $2
         ) AS newest WHERE actual IS NOT NULL",
    );
    Ok(waits.bind::<Nullable<Text>, _>(vo.map(VoName::as_str)).bind::<BigInt, _>(i64::from(limit)).load(db).await?)
}

/// The run time of each job's last attempt, with the job's walltime.
pub async fn runs(db: &mut Connection, jobs: &[Job]) -> Stored<Vec<(Outcome, u32)>> {
    let rows: Vec<(i64, Json<Terms>)> = query::<(BigInt, Text)>(
        "SELECT place - 1, terms FROM unnest($1) WITH ORDINALITY AS wanted (id, place),
             LATERAL (SELECT terms FROM attempts WHERE job = id ORDER BY number DESC LIMIT 1) AS last",
    )
    .bind::<Array<sql_types::Uuid>>(jobs.iter().map(|job| job.id.0).collect::<Vec<_>>())
    .load(db)
    .await?;
    let run = |(place, terms): (i64, Json<Terms>)| {
        let job = &jobs[place as usize];
        let outcome = Outcome { predicted: terms.0.predicted_run_s? as f64, actual: job.usage?.wall_s };
        Some((outcome, job.spec.resources.walltime_s))
    };
    Ok(rows.into_iter().filter_map(run).collect())
}
