//! The routes that move files. Where a call takes an attempt, a site makes it on that attempt's behalf.

use std::io;

use bytes::Bytes;
use futures_util::Stream;
use reqwest::Method;

use super::{Client, ClientError, receive, send};
use crate::files::transfer::{Transferred, send_body, unless_stalled};
use crate::files::{Blob, BlobList, Prune, Results, StorageUse, StoredInput, UploadQuery};
use crate::id::{AttemptId, JobId};

impl Client {
    /// Those of `blobs` that have yet to be uploaded. It is refused if they would not fit in the VO's quota.
    pub async fn missing_blobs(&self, blobs: Vec<Blob>, attempt: Option<AttemptId>) -> Result<Vec<Blob>, ClientError> {
        let query = UploadQuery { sha256: None, attempt: attempt.map(|attempt| attempt.to_string()) };
        let request = self.request(Method::POST, &["v1", "blobs", "missing"]).query(&query).json(&BlobList { blobs });
        Ok(receive::<BlobList>(request).await?.blobs)
    }

    /// Stores `content`, which must be what `blob` says.
    pub async fn upload(
        &self,
        blob: Blob,
        content: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
        attempt: Option<AttemptId>,
    ) -> Transferred<()> {
        let query = UploadQuery { sha256: Some(blob.sha256), attempt: attempt.map(|attempt| attempt.to_string()) };
        let request = self.request(Method::POST, &["v1", "blobs"]).query(&query);
        send_body(request, blob.size, content, send).await??;
        Ok(())
    }

    /// What the job's latest attempt left.
    pub async fn outputs(&self, id: JobId) -> Result<Results, ClientError> {
        receive(self.request(Method::GET, &["v1", "jobs", &id.to_string(), "outputs"])).await
    }

    /// The bytes of a kept output.
    pub async fn output(
        &self,
        id: JobId,
        path: &str,
    ) -> Transferred<impl Stream<Item = reqwest::Result<Bytes>> + use<>> {
        let request = self.request(Method::GET, &["v1", "jobs", &id.to_string(), "outputs", path]);
        Ok(unless_stalled(send(request)).await??.bytes_stream())
    }

    pub async fn storage(&self) -> Result<StorageUse, ClientError> {
        receive(self.request(Method::GET, &["v1", "storage"])).await
    }

    pub async fn prune(&self, prune: Prune) -> Result<StorageUse, ClientError> {
        receive(self.request(Method::POST, &["v1", "storage", "prune"]).json(&prune)).await
    }

    /// The stored files that an attempt needs.
    pub async fn stored_inputs(&self, attempt: AttemptId) -> Result<Vec<StoredInput>, ClientError> {
        receive(self.request(Method::GET, &["v1", "attempts", &attempt.to_string(), "inputs"])).await
    }

    pub async fn stored_input(
        &self,
        attempt: AttemptId,
        input: &StoredInput,
    ) -> Transferred<impl Stream<Item = reqwest::Result<Bytes>> + use<>> {
        let route = ["v1", "attempts", &attempt.to_string(), "inputs", &input.key.to_string()];
        Ok(unless_stalled(send(self.request(Method::GET, &route))).await??.bytes_stream())
    }

    /// Safe to repeat. Kept files are uploaded first.
    pub async fn put_results(&self, attempt: AttemptId, results: &Results) -> Transferred<()> {
        let request = self.request(Method::PUT, &["v1", "attempts", &attempt.to_string(), "results"]).json(results);
        unless_stalled(send(request)).await??;
        Ok(())
    }
}
