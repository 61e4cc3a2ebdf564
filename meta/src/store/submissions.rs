//! Stores new jobs, many in one statement.

use std::sync::Arc;

use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState};
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::database::{json, statement};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::listing::tag_hash;
use super::schema::jobs;
use super::{Connection, Stored};

/// A valid job that is not stored yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewJob {
    pub id: JobId,
    pub vo: VoName,
    pub user: UserName,
    pub submitted_at: Timestamp,
    pub spec: JobSpec,
    /// It is a task whose parents have yet to succeed.
    pub waiting: bool,
    /// No two jobs have the same.
    pub key: Option<Uuid>,
    pub traceparent: Option<String>,
}

impl NewJob {
    pub fn new(vo: VoName, user: UserName, spec: JobSpec) -> Self {
        let id = JobId(Uuid::now_v7());
        let id = if spec.array.is_some() { id.array() } else { id };
        Self { id, vo, user, submitted_at: super::now(), spec, waiting: false, key: None, traceparent: None }
    }

    pub fn state(&self) -> JobState {
        if self.waiting { JobState::Waiting } else { JobState::Pending }
    }

    pub fn for_policy(&self) -> gridmoot_policy::Job {
        gridmoot_policy::Job::new(
            self.id,
            self.vo.clone(),
            self.user.clone(),
            self.submitted_at.timestamp(),
            &self.spec,
        )
    }
}

impl From<NewJob> for Job {
    fn from(job: NewJob) -> Self {
        Self {
            id: job.id,
            state: job.state(),
            vo: job.vo,
            user: job.user,
            site: None,
            exit_code: None,
            signal: None,
            reason: None,
            message: None,
            cancel_requested: false,
            attempts: 0,
            submitted_at: job.submitted_at,
            started_at: None,
            ended_at: None,
            usage: None,
            elements: job.spec.elements(),
            spec: job.spec,
        }
    }
}

pub(super) async fn insert(db: &mut Connection, jobs: &[Arc<NewJob>]) -> Stored<()> {
    fn column<'a, T>(jobs: &'a [Arc<NewJob>], value: impl Fn(&'a NewJob) -> T) -> Vec<T> {
        jobs.iter().map(|job| value(job)).collect()
    }
    let over_nodes = |job: &NewJob, each: u32| i64::from(each) * i64::from(job.spec.resources.nodes);
    statement(
        "INSERT INTO jobs (id, submitted_at, cpus, gpus, vo, user_name, name, idempotency_key, traceparent, spec,
                           state, elements, tags)
         SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5),
                unnest($6), unnest($7), unnest($8), unnest($9), unnest($10), unnest($11), unnest($12),
                unnest($13)::uuid[]",
    )
    .bind::<Array<sql_types::Uuid>>(column(jobs, |job| job.id.0))
    .bind::<Array<Timestamptz>>(column(jobs, |job| job.submitted_at))
    .bind::<Array<BigInt>>(column(jobs, |job| over_nodes(job, job.spec.resources.cpus)))
    .bind::<Array<BigInt>>(column(jobs, |job| over_nodes(job, job.spec.resources.gpus)))
    .bind::<Array<Text>>(column(jobs, |job| job.vo.as_str()))
    .bind::<Array<Text>>(column(jobs, |job| job.user.as_str()))
    .bind::<Array<Nullable<Text>>>(column(jobs, |job| job.spec.name.as_deref()))
    .bind::<Array<Nullable<sql_types::Uuid>>>(column(jobs, |job| job.key))
    .bind::<Array<Nullable<Text>>>(column(jobs, |job| job.traceparent.as_deref()))
    .bind::<Array<Text>>(column(jobs, |job| json(&job.spec)))
    .bind::<Array<Text>>(column(jobs, |job| <&str>::from(job.state())))
    .bind::<Array<Nullable<Text>>>(column(jobs, |job| job.spec.elements().as_ref().map(json)))
    .bind::<Array<Nullable<Text>>>(column(jobs, |job| tag_hashes(&job.spec)))
    .execute(db)
    .await?;
    Ok(())
}

/// As an array's text, since PostgreSQL has no array of arrays of different lengths.
fn tag_hashes(spec: &JobSpec) -> Option<String> {
    let hashes = spec.tags.iter().flat_map(|(key, value)| [tag_hash(key, ""), tag_hash(key, value)]);
    (!spec.tags.is_empty()).then(|| format!("{{{}}}", Vec::from_iter(hashes.map(|hash| hash.to_string())).join(",")))
}

/// The jobs that have one of `keys` or one of `ids`, each after its key.
pub async fn existing(db: &mut Connection, keys: &[Uuid], ids: &[Uuid]) -> Stored<Vec<(Option<Uuid>, Uuid)>> {
    let found = jobs::table.filter(jobs::idempotency_key.eq_any(keys).or(jobs::id.eq_any(ids)));
    Ok(found.select((jobs::idempotency_key, jobs::id)).load(db).await?)
}
