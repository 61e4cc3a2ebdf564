//! Object storage: S3 buckets as both services configure them, and streaming an object in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::Stream;
use gridmoot_api::files::Blob;
use gridmoot_api::files::transfer::{self, STALL, TransferError, Transferred};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use url::Url;

use crate::config::read_secret;

/// S3 takes parts of at least 5 MiB, and at most 10,000 of them.
const LEAST_PART_BYTES: u64 = 5 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_IN_FLIGHT: usize = 2;

/// How to reach an S3 service. The keys must be given: nothing is taken from the environment or from a cloud's
/// metadata service.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct S3Config {
    /// Without it, Amazon's.
    pub endpoint: Option<Url>,
    pub region: Option<String>,
    pub access_key_id: String,
    pub secret_key_file: PathBuf,
}

impl S3Config {
    pub fn open(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        let is_plain = self.endpoint.as_ref().is_some_and(|endpoint| endpoint.scheme() == "http");
        // The default limit is on a whole request, which no large file would meet.
        let options = ClientOptions::new().with_timeout_disabled().with_read_timeout(STALL).with_allow_http(is_plain);
        let mut builder = AmazonS3Builder::new()
            .with_client_options(options)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(60), ..Default::default() })
            .with_bucket_name(bucket)
            .with_access_key_id(&self.access_key_id)
            .with_secret_access_key(read_secret(&self.secret_key_file)?);
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_endpoint(endpoint.as_str());
        }
        if let Some(region) = &self.region {
            builder = builder.with_region(region);
        }
        Ok(Arc::new(builder.build().with_context(|| format!("cannot use the bucket {bucket}"))?))
    }
}

/// Tells apart what another try may mend.
pub fn failure(error: object_store::Error) -> TransferError {
    use object_store::Error::{Generic, JoinError, NotFound, PermissionDenied, Unauthenticated};
    match error {
        NotFound { .. } => TransferError::lasting("there is no such object"),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            TransferError::lasting("the storage refuses the operator's keys")
        }
        _ => TransferError::of(&error, matches!(error, Generic { .. } | JoinError { .. })),
    }
}

/// Writes an object of about `size` bytes. It appears only if `accept` passes what was read.
pub async fn write<E: Into<TransferError>>(
    (store, path): (&Arc<dyn ObjectStore>, &Path),
    size: u64,
    content: impl Stream<Item = Result<Bytes, E>>,
    accept: impl FnOnce(Blob) -> Transferred<Blob>,
) -> Result<Blob, WriteError> {
    let part_bytes = LEAST_PART_BYTES.max(size.div_ceil(MOST_PARTS)) as usize;
    let mut writer =
        BufWriter::with_capacity(store.clone(), path.clone(), part_bytes).with_max_concurrency(PARTS_IN_FLIGHT);
    let mut source_failed = false;
    let content = futures_util::TryStreamExt::inspect_err(content, |_| source_failed = true);
    let written = match transfer::copy(content, &mut writer).await {
        Ok(blob) => accept(blob).map_err(WriteError::Content),
        Err(error) if source_failed => Err(WriteError::Content(error)),
        Err(error) => Err(WriteError::Storage(error.cause)),
    };
    match written {
        Ok(_) => writer.shutdown().await.map_err(|error| WriteError::Storage(error.to_string()))?,
        Err(_) => _ = writer.abort().await,
    }
    written
}

/// Which end of a write failed.
#[derive(Debug)]
pub enum WriteError {
    Content(TransferError),
    Storage(String),
}
