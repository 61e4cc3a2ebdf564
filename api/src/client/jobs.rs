//! The routes that a VO's members call.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use reqwest::Method;

use super::{Client, ClientError, keyed, receive, send};
use crate::accounting::{UsageFilter, UsageReport};
use crate::admin::Role;
use crate::explain::Explanation;
use crate::id::JobId;
use crate::job::{AttemptList, Job, JobFilter, JobPage, JobWait, LogRange, LogStream};
use crate::site::SiteList;
use crate::spec::JobSpec;

impl Client {
    /// Submits a job. A repeated `idempotency_key` returns the first job instead of making another.
    pub async fn submit(&self, spec: &JobSpec, idempotency_key: Option<&str>) -> Result<Job, ClientError> {
        receive(keyed(self.request(Method::POST, &["v1", "jobs"]).json(spec), idempotency_key)).await
    }

    pub async fn job(&self, id: JobId) -> Result<Job, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs", &id.to_string()])).await
    }

    /// The job once it has ended, or as it is after `wait_s` seconds.
    pub async fn wait(&self, id: JobId, wait_s: u32) -> Result<Job, ClientError> {
        let wait = JobWait { wait_s: Some(wait_s) };
        receive(self.request(Method::GET, &["v1", "jobs", &id.to_string()]).query(&wait)).await
    }

    pub async fn jobs(&self, filter: &JobFilter) -> Result<JobPage, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs"]).query(filter)).await
    }

    pub async fn cancel(&self, id: JobId) -> Result<Job, ClientError> {
        receive(self.request(Method::POST, &["v1", "jobs", &id.to_string(), "cancel"])).await
    }

    /// Why the job waits, or went where it did.
    pub async fn explain(&self, id: JobId) -> Result<Explanation, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs", &id.to_string(), "explain"])).await
    }

    /// What would become of the job, without submitting it.
    pub async fn dry_run(&self, spec: &JobSpec) -> Result<Explanation, ClientError> {
        receive(self.request(Method::POST, &["v1", "dry-run"]).json(spec)).await
    }

    pub async fn attempts(&self, id: JobId) -> Result<AttemptList, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs", &id.to_string(), "attempts"])).await
    }

    /// The bytes of one log of the job's latest attempt.
    pub async fn log(
        &self,
        id: JobId,
        stream: LogStream,
        range: LogRange,
    ) -> Result<impl Stream<Item = Result<Bytes, ClientError>> + use<>, ClientError> {
        let request = self.request(Method::GET, &["v1", "jobs", &id.to_string(), "logs", stream.into()]);
        Ok(send(request.query(&range)).await?.bytes_stream().err_into())
    }

    pub async fn sites(&self) -> Result<SiteList, ClientError> {
        receive(self.request(Method::GET, &["v1", "sites"])).await
    }

    pub async fn usage(&self, filter: &UsageFilter) -> Result<UsageReport, ClientError> {
        receive(self.request(Method::GET, &["v1", "usage"]).query(filter)).await
    }

    /// What this client's token is.
    pub async fn whoami(&self) -> Result<Role, ClientError> {
        receive(self.request(Method::GET, &["v1", "whoami"])).await
    }
}
