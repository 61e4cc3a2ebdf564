//! Fills an attempt's inbox from the cache, the meta-broker and S3, while the attempt waits for its nodes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt};
use gridmoot_api::client::Client;
use gridmoot_api::files::transfer::{self, FEW_TRIES, TransferError, Transferred, retry};
use gridmoot_api::files::{Blob, StoredInput};
use gridmoot_api::id::AttemptId;
use gridmoot_api::limits;
use gridmoot_api::spec::files::{Input, below, join};
use gridmoot_api::sync::Offer;
use gridmoot_node::spool::Part;
use gridmoot_node::staging::{self, Delivery, MANIFEST, Parcel, Shipment};
use gridmoot_platform::objects::failure;
use object_store::{ObjectMeta, ObjectStoreExt};
use url::Url;

use super::{Depot, FOR_EVER};

impl Depot {
    /// False if it was filled before the broker restarted.
    pub(super) fn open_inbox(&self, attempt: AttemptId) -> io::Result<bool> {
        let inbox = self.workplace.spool.file(attempt, Part::Inbox);
        self.as_job(|| fs::create_dir_all(&inbox).map(|()| inbox.join(MANIFEST).symlink_metadata().is_err()))
    }

    pub(super) async fn fill_inbox(&self, offer: &Offer) {
        let inbox = self.workplace.spool.file(offer.attempt, Part::Inbox);
        let shipment: Shipment = self.gather(offer, &inbox).await.map_err(|error| error.cause);
        let draft = inbox.join("draft");
        let seal = || {
            self.fresh_file(&draft)?.write_all(&serde_json::to_vec(&shipment)?)?;
            self.as_job(|| fs::rename(&draft, inbox.join(MANIFEST)))
        };
        // The disk may be full for now.
        let _ = retry(FOR_EVER, || async { seal().map_err(TransferError::transient) }).await;
    }

    fn fresh_file(&self, path: &Path) -> io::Result<File> {
        self.as_job(|| {
            let _ = fs::remove_file(path);
            staging::create(path, false)
        })
    }

    async fn gather(&self, offer: &Offer, inbox: &Path) -> Transferred<Delivery> {
        let (mut delivery, start) = (Delivery::default(), Instant::now());
        if offer.spec.has_stored_inputs() {
            self.gather_stored(offer.attempt, inbox, &mut delivery).await?;
        }
        for input in &offer.spec.inputs {
            if let Some(url) = input.url.as_ref().filter(|url| staging::is_s3(url)) {
                let gathered = self.gather_objects(input, url, inbox, &mut delivery).await;
                gathered.map_err(|error| error.about(format_args!("input {}: {url}", input.path)))?;
            }
        }
        Ok(Delivery { seconds: start.elapsed().as_secs_f64(), ..delivery })
    }

    async fn gather_stored(&self, attempt: AttemptId, inbox: &Path, delivery: &mut Delivery) -> Transferred<()> {
        let inputs = self.call_meta(|client| async move { Ok(client.stored_inputs(attempt).await?) }).await?;
        for input in inputs {
            let target = inbox.join(delivery.parcels.len().to_string());
            let download = self.call_meta(|client| self.download_stored(client, attempt, &input, &target));
            let obtained = self.obtain(Some(input.blob), &target, delivery, download).await;
            let blob = obtained.map_err(|error| error.about(format_args!("input {}", input.path)))?;
            delivery.parcels.push(Parcel { path: input.path, blob, executable: input.executable });
        }
        Ok(())
    }

    async fn download_stored(
        &self,
        client: Client,
        attempt: AttemptId,
        input: &StoredInput,
        target: &Path,
    ) -> Transferred<Blob> {
        let _slot = self.fetching.acquire().await;
        let content = client.stored_input(attempt, input).await?;
        transfer::save(content, self.fresh_file(target)?).await?.check(input.blob.sha256)
    }

    async fn gather_objects(&self, input: &Input, url: &Url, inbox: &Path, delivery: &mut Delivery) -> Transferred<()> {
        let (store, start) = self.object(url, false)?;
        for object in retry(FEW_TRIES, || self.list_objects(url)).await? {
            let target = inbox.join(delivery.parcels.len().to_string());
            let download = || async {
                let _slot = self.fetching.acquire().await;
                let content = store.get(&object.location).await.map_err(failure)?.into_stream().map_err(failure);
                let blob = transfer::save(content, self.fresh_file(&target)?).await?;
                input.sha256.map_or(Ok(blob), |expected| blob.check(expected))
            };
            let expected = input.sha256.map(|sha256| Blob { sha256, size: object.size });
            let blob = self.obtain(expected, &target, delivery, retry(FEW_TRIES, download)).await?;
            let path = join(&input.path, below(start.as_ref(), object.location.as_ref()).unwrap_or_default());
            delivery.parcels.push(Parcel { path, blob, executable: input.executable });
            if delivery.parcels.len() > limits::FILES {
                return Err(staging::too_many());
            }
        }
        Ok(())
    }

    /// The object of that name, or else all those below it.
    async fn list_objects(&self, url: &Url) -> Transferred<Vec<ObjectMeta>> {
        let (store, path) = self.object(url, false)?;
        let exact =
            if url.path().ends_with('/') || url.path().is_empty() { None } else { Some(store.head(&path).await) };
        let exact = match exact {
            Some(Ok(object)) if object.size > 0 => return Ok(vec![object]),
            None | Some(Err(object_store::Error::NotFound { .. })) => None,
            // Some servers show a folder as an empty object.
            Some(found) => Some(found.map_err(failure)?),
        };
        let mut objects: Vec<_> =
            store.list(Some(&path)).take(limits::FILES + 1).try_collect().await.map_err(failure)?;
        let folders: std::collections::HashSet<String> = objects.iter().flat_map(folders_above).collect();
        objects.retain(|object| object.location != path && !folders.contains(object.location.as_ref()));
        objects.extend(exact.filter(|_| objects.is_empty()));
        if objects.is_empty() { Err(TransferError::lasting("there is no such object or folder")) } else { Ok(objects) }
    }

    /// Takes a file whose content is known from the cache, and downloads any other.
    async fn obtain(
        &self,
        expected: Option<Blob>,
        target: &Path,
        delivery: &mut Delivery,
        download: impl Future<Output = Transferred<Blob>>,
    ) -> Transferred<Blob> {
        let Some(expected) = expected else {
            return download.await.inspect(|blob| delivery.fetched_bytes += blob.size);
        };
        let _turn = self.cache.turn(expected.sha256).await;
        if self.cache.take(expected, target) {
            return Ok(expected);
        }
        let blob = download.await?;
        delivery.fetched_bytes += blob.size;
        self.cache.add(blob, target);
        Ok(blob)
    }
}

fn folders_above(object: &ObjectMeta) -> impl Iterator<Item = String> {
    let key = object.location.as_ref();
    key.match_indices('/').map(|(slash, _)| key[..slash].to_owned())
}
