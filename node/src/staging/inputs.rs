//! Puts a job's inputs in place. Each is the job's own copy, so a job that changes one spoils no other job's.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use gridmoot_api::files::transfer::{self, TransferError, Transferred};
use gridmoot_api::spec::files::{Digest, Input, check_path, join};
use url::Url;

use super::web::emptied;
use super::{Delivery, MANIFEST, Shipment, Stager, cache_folder, create, has_inbox, open_to_jobs};
use crate::spool::{Part, open_plain};

/// The inbox is looked at often at first, and less often as the wait goes on.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));

impl Stager<'_> {
    pub async fn stage_in(&mut self) -> Transferred<()> {
        let start = Instant::now();
        for input in &self.spec.inputs {
            self.fetch(input).await.map_err(|error| error.about(format_args!("input {}", input.path)))?;
        }
        self.seconds += start.elapsed().as_secs_f64();
        if has_inbox(self.spec) {
            self.unpack_inbox().await?;
        }
        for volume in &self.spec.volumes {
            self.layout.make_folder(volume).map_err(|error| TransferError::from(error).about(volume))?;
        }
        Ok(())
    }

    fn create_input(&self, path: &str, executable: bool) -> Transferred<File> {
        check_path(path).map_err(TransferError::lasting)?;
        Ok(create(&self.layout.make_room(path)?, executable)?)
    }

    async fn fetch(&mut self, input: &Input) -> Transferred<()> {
        match (&input.content, &input.url) {
            (Some(content), _) => {
                Ok(self.create_input(&input.path, input.executable)?.write_all(content.as_bytes())?)
            }
            (_, Some(url)) if url.scheme() == "file" => self.fetch_local(input, url).await,
            (_, Some(url)) if !super::is_s3(url) => self.fetch_web(input, url).await,
            _ => Ok(()),
        }
    }

    async fn fetch_local(&mut self, input: &Input, url: &Url) -> Transferred<()> {
        let (source, fence) = open_to_jobs(url, &self.permits.readable)?;
        if source.is_dir() {
            self.layout.make_folder(&input.path)?;
        }
        for found in fence.search(&source, None).await {
            let found = found.map_err(|error| error.about(url))?;
            let copy = self.create_input(&join(&input.path, &found.name), input.executable || found.executable)?;
            let blob = transfer::save(transfer::chunks(found.open()?.0), copy).await?;
            input.sha256.map(|expected| blob.check(expected)).transpose()?;
            self.fetched_bytes += blob.size;
        }
        Ok(())
    }

    async fn fetch_web(&mut self, input: &Input, url: &Url) -> Transferred<()> {
        let file = self.create_input(&input.path, input.executable)?;
        let cached = input.sha256.map(|sha256| (cache_folder(self.spool).join(sha256.to_string()), sha256));
        if let Some((cached, sha256)) = &cached
            && copy_checked(cached, &file, *sha256).await.is_ok()
        {
            return Ok(());
        }
        let blob = self.web.get(url, &file).await?;
        self.fetched_bytes += blob.size;
        if let Some((cached, sha256)) = &cached {
            blob.check(*sha256)?;
            // The job can do without the cache, which may be full, or missing on this node.
            let _ = self.add_to_cache(&input.path, cached).await;
        }
        Ok(())
    }

    async fn add_to_cache(&self, path: &str, cached: &Path) -> io::Result<()> {
        let partial = tempfile::NamedTempFile::new_in(cache_folder(self.spool))?.into_temp_path();
        tokio::fs::copy(self.layout.on_node(path), &partial).await?;
        Ok(partial.persist(cached)?)
    }

    async fn unpack_inbox(&mut self) -> Transferred<()> {
        let inbox = self.spool.file(self.attempt, Part::Inbox);
        let delivery = await_delivery(&inbox).await?;
        self.fetched_bytes += delivery.fetched_bytes;
        self.seconds += delivery.seconds;
        for (number, parcel) in delivery.parcels.iter().enumerate() {
            let source = inbox.join(number.to_string());
            let unpack = async {
                let file = self.create_input(&parcel.path, parcel.executable)?;
                if let Err(error) = copy_checked(&source, &file, parcel.blob.sha256).await {
                    // So that a damaged copy fails one job at most.
                    let _ = fs::remove_file(cache_folder(self.spool).join(parcel.blob.sha256.to_string()));
                    return Err(error);
                }
                Ok(fs::remove_file(&source)?)
            };
            unpack.await.map_err(|error| error.about(format_args!("input {}", parcel.path)))?;
        }
        Ok(())
    }
}

async fn copy_checked(source: &Path, file: &File, expected: Digest) -> Transferred<()> {
    let (source, _) = open_plain(source, OpenOptions::new().read(true))?;
    // The cache drops what has been unused for longest.
    let _ = source.set_modified(SystemTime::now());
    transfer::save(transfer::chunks(source), emptied(file)?).await?.check(expected).map(drop)
}

async fn await_delivery(inbox: &Path) -> Transferred<Delivery> {
    let start = Instant::now();
    loop {
        // Opening the folder makes NFS forget that the manifest was missing.
        match File::open(inbox).and_then(|_| fs::read(inbox.join(MANIFEST))) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            manifest => {
                let shipment: Shipment = serde_json::from_slice(&manifest?).map_err(TransferError::lasting)?;
                return shipment.map_err(TransferError::lasting);
            }
        }
        tokio::time::sleep((start.elapsed() / 10).clamp(LOOK_EVERY.0, LOOK_EVERY.1)).await;
    }
}
