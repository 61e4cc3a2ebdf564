//! What jobs' owners ask for: submission and cancelling.

use std::sync::Arc;

use gridmoot_api::id::JobId;
use gridmoot_api::name::VoName;
use gridmoot_policy::Job;
use gridmoot_policy::meta::{Admission, MetaEvent};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::Engine;
use super::calls::{Call, Rejection, Submit};
use super::handle::Envelope;
use crate::store::Stored;
use crate::store::submissions::NewJob;

/// What one turn's submissions are checked against.
pub struct Intake {
    admission: Admission,
    /// Jobs that exist, by idempotency key, or by id if they have none.
    known: FxHashMap<Uuid, JobId>,
}

impl Engine {
    /// Looks up every submission that may be a repeat, in one query. Nothing else inserts jobs, so the answer holds.
    pub(super) async fn prepare_intake(&mut self, calls: &[Envelope]) -> Stored<Intake> {
        let (mut keys, mut ids) = (Vec::new(), Vec::new());
        for envelope in calls {
            match &envelope.call {
                Call::Submit(Submit(job)) if job.key.is_some() => keys.extend(job.key),
                Call::Submit(Submit(job)) if envelope.may_repeat => ids.push(job.id.0),
                _ => {}
            }
        }
        let mut known = FxHashMap::default();
        if !(keys.is_empty() && ids.is_empty()) {
            let existing = self.records.existing_jobs(&keys, &ids).await?;
            known.extend(existing.into_iter().map(|(key, id)| (key.unwrap_or(id), JobId(id))));
        }
        Ok(Intake { admission: self.core.admission(), known })
    }

    pub(super) fn submit(&mut self, new: Arc<NewJob>, intake: &mut Intake) -> Result<JobId, Rejection> {
        let (id, key) = (new.id, new.key.unwrap_or(new.id.0));
        if let Some(&first) = intake.known.get(&key) {
            return Ok(first);
        }
        let job = new.for_policy();
        self.admit(new, job, &intake.admission)?;
        intake.known.insert(key, id);
        Ok(id)
    }

    /// Puts a job that is known to be new into the batch and the pool. `job` is the core's view of it.
    pub(super) fn admit(&mut self, new: Arc<NewJob>, job: Job, admission: &Admission) -> Result<(), Rejection> {
        admission.check(&job).map_err(Rejection::Unrunnable)?;
        self.count_in(&job.vo, 1)?;
        self.open_array(&new, new.spec.elements(), None);
        self.bulk.add(&job);
        self.batch.new_jobs.push(new);
        self.tell(MetaEvent::Submitted(job));
        Ok(())
    }

    /// Counts new jobs against their VO's limit, if they all fit.
    pub(super) fn count_in(&mut self, vo: &VoName, jobs: u64) -> Result<(), Rejection> {
        let (unfinished, limit) = (self.unfinished.entry(vo.clone()).or_default(), self.host.config.limits.jobs_per_vo);
        if *unfinished + self.bulk.of(vo) + jobs > limit {
            return Err(Rejection::TooManyJobs { vo: vo.clone(), limit });
        }
        *unfinished += jobs;
        Ok(())
    }

    pub(super) fn cancel(&mut self, job: JobId) {
        self.batch.job(job).cancel_requested = Some(true);
        self.tell(MetaEvent::Cancel { job });
    }
}
