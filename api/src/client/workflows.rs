//! The routes for arrays and workflows.

use reqwest::Method;

use super::{Client, ClientError, keyed, receive};
use crate::array::ElementFilter;
use crate::id::JobId;
use crate::job::{Job, JobPage};
use crate::workflow::{Workflow, WorkflowFilter, WorkflowHead, WorkflowId, WorkflowPage, WorkflowQuery, WorkflowSpec};

impl Client {
    pub async fn elements(&self, array: JobId, filter: &ElementFilter) -> Result<JobPage, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs", &array.to_string(), "elements"]).query(filter)).await
    }

    /// Submits a new array of the elements of `array` that did not succeed.
    pub async fn rerun(&self, array: JobId, idempotency_key: Option<&str>) -> Result<Job, ClientError> {
        receive(keyed(self.request(Method::POST, &["v1", "jobs", &array.to_string(), "rerun"]), idempotency_key)).await
    }

    /// A repeated `idempotency_key` returns the first workflow instead of making another.
    pub async fn submit_workflow(
        &self,
        spec: &WorkflowSpec,
        idempotency_key: Option<&str>,
    ) -> Result<WorkflowHead, ClientError> {
        receive(keyed(self.request(Method::POST, &["v1", "workflows"]).json(spec), idempotency_key)).await
    }

    pub async fn workflow(&self, id: WorkflowId) -> Result<Workflow, ClientError> {
        receive(self.request(Method::GET, &["v1", "workflows", &id.to_string()])).await
    }

    /// The workflow, without its tasks, once it has ended or as it is after `wait_s` seconds.
    pub async fn wait_for_workflow(&self, id: WorkflowId, wait_s: u32) -> Result<WorkflowHead, ClientError> {
        let query = WorkflowQuery { wait_s: Some(wait_s), brief: Some(true) };
        receive(self.request(Method::GET, &["v1", "workflows", &id.to_string()]).query(&query)).await
    }

    pub async fn workflows(&self, filter: &WorkflowFilter) -> Result<WorkflowPage, ClientError> {
        receive(self.request(Method::GET, &["v1", "workflows"]).query(filter)).await
    }

    pub async fn cancel_workflow(&self, id: WorkflowId) -> Result<WorkflowHead, ClientError> {
        receive(self.request(Method::POST, &["v1", "workflows", &id.to_string(), "cancel"])).await
    }

    pub async fn resume_workflow(&self, id: WorkflowId) -> Result<WorkflowHead, ClientError> {
        receive(self.request(Method::POST, &["v1", "workflows", &id.to_string(), "resume"])).await
    }
}
