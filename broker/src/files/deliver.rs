//! Empties an attempt's outbox into the meta-broker's storage and S3. A job can write there, so nothing in it is trusted.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;
use std::time::Instant;

use gridmoot_api::client::Client;
use gridmoot_api::ending::Usage;
use gridmoot_api::files::transfer::{self, FEW_TRIES, TransferError, Transferred, retry};
use gridmoot_api::files::{Blob, Results};
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::MAX_BODY_BYTES;
use gridmoot_node::spool::{Part, open_plain};
use gridmoot_node::staging::{MANIFEST, is_s3};
use gridmoot_platform::objects::{self, WriteError};
use url::Url;

use super::Depot;

/// A kept output stays in the cache for the jobs that read it. Smaller ones are soon fetched, and may come in millions.
const LEAST_CACHED_BYTES: u64 = 1 << 20;

impl Depot {
    /// Hands in all that it can, and then tells of the first file that it could not.
    pub(super) async fn empty_outbox(&self, attempt: AttemptId, usage: &mut Usage) -> Transferred<()> {
        let (outbox, start) = (self.workplace.spool.file(attempt, Part::Outbox), Instant::now());
        let Results { files, steps } =
            self.read_manifest(&outbox).map_err(|error| error.about("the list of outputs"))?;
        let kept = files.iter().enumerate().filter(|(_, file)| file.url.is_none());
        let kept: BTreeMap<Blob, usize> = kept.map(|(number, file)| (file.blob, number)).collect();
        let mut outcome = self
            .call_meta(|client| self.keep(client, attempt, &outbox, &kept))
            .await
            .map_err(|error| error.about("outputs"));
        let are_kept = outcome.as_ref().map(|bytes| usage.add_sent(*bytes)).is_ok();
        for (&blob, number) in kept.iter().filter(|(blob, _)| are_kept && blob.size >= LEAST_CACHED_BYTES) {
            self.cache.add(blob, &outbox.join(number.to_string()));
        }

        let mut results = Results { files: Vec::new(), steps };
        for (number, file) in files.into_iter().enumerate() {
            if let Some(url) = file.url.as_ref().filter(|url| is_s3(url)) {
                if let Err(error) = retry(FEW_TRIES, || self.send_object(&outbox, number, file.blob, url)).await {
                    outcome = outcome.and(Err(error.about(format_args!("output {}: {url}", file.path))));
                    continue;
                }
                usage.add_sent(file.blob.size);
            }
            results.files.extend((file.url.is_some() || are_kept).then_some(file));
        }
        let results = &results;
        self.call_meta(|client| async move { client.put_results(attempt, results).await }).await?;
        usage.staging_s += start.elapsed().as_secs_f64();
        outcome.map(drop)
    }

    fn open(&self, file: &Path) -> io::Result<(File, u64)> {
        self.as_job(|| open_plain(file, OpenOptions::new().read(true)))
    }

    fn read_manifest(&self, outbox: &Path) -> Transferred<Results> {
        let mut json = Vec::new();
        self.open(&outbox.join(MANIFEST))?.0.take(MAX_BODY_BYTES as u64).read_to_end(&mut json)?;
        let results: Results = serde_json::from_slice(&json).map_err(TransferError::lasting)?;
        results.validate().map_err(TransferError::lasting)?;
        Ok(results)
    }

    fn open_parcel(&self, outbox: &Path, number: usize, blob: Blob) -> Transferred<File> {
        let (file, size) = self.open(&outbox.join(number.to_string()))?;
        if size == blob.size { Ok(file) } else { Err(TransferError::lasting("it changed after the job had ended")) }
    }

    /// Uploads those that the meta-broker lacks, and tells how many bytes they were.
    async fn keep(
        &self,
        client: Client,
        attempt: AttemptId,
        outbox: &Path,
        kept: &BTreeMap<Blob, usize>,
    ) -> Transferred<u64> {
        if kept.is_empty() {
            return Ok(0);
        }
        let mut bytes = 0;
        for blob in client.missing_blobs(kept.keys().copied().collect(), Some(attempt)).await? {
            let Some(&number) = kept.get(&blob) else { continue };
            let _slot = self.delivering.acquire().await;
            client.upload(blob, transfer::chunks(self.open_parcel(outbox, number, blob)?), Some(attempt)).await?;
            bytes += blob.size;
        }
        Ok(bytes)
    }

    async fn send_object(&self, outbox: &Path, number: usize, blob: Blob, url: &Url) -> Transferred<Blob> {
        let (store, path) = self.object(url, true)?;
        let _slot = self.delivering.acquire().await;
        let content = transfer::chunks(self.open_parcel(outbox, number, blob)?);
        objects::write((store, &path), blob.size, content, |read| read.check(blob.sha256)).await.map_err(|error| {
            match error {
                WriteError::Content(error) => error,
                WriteError::Storage(cause) => TransferError::transient(cause),
            }
        })
    }
}
