//! Collects a job's outputs, once none of its processes is left.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Instant;

use gridmoot_api::files::transfer::{self, TransferError, Transferred};
use gridmoot_api::files::{Blob, OutputFile, Results};
use gridmoot_api::limits;
use gridmoot_api::spec::files::{Output, Selector, check_path, join, tidy};
use url::Url;

use super::fence::{Found, too_many};
use super::{MANIFEST, Stager, create, is_s3, link, mode, open_to_jobs};
use crate::spool::Part;

impl Stager<'_> {
    /// Makes the outbox, in place of anything that the job has put under its name.
    pub fn open_outbox(&self) -> io::Result<()> {
        let outbox = self.spool.file(self.attempt, Part::Outbox);
        let _ = fs::remove_file(&outbox).or_else(|_| fs::remove_dir_all(&outbox));
        fs::create_dir(outbox)
    }

    pub fn close_outbox(&self, results: &Results) -> io::Result<()> {
        let manifest = self.spool.file(self.attempt, Part::Outbox).join(MANIFEST);
        create(&manifest, false)?.write_all(&serde_json::to_vec(results)?)
    }

    /// Adds to `files` all that can be had, and then tells of the first output that could not. What a failed job left
    /// is kept for its owner to look at, but sent to no URL, where it might replace a good result.
    pub async fn stage_out(&mut self, succeeded: bool, files: &mut Vec<OutputFile>) -> Transferred<()> {
        let start = Instant::now();
        let mut outcome = Ok(());
        let mut chosen = BTreeMap::new();
        for output in self.spec.outputs.iter().filter(|output| succeeded || output.url.is_none()) {
            let selector = Selector::new(&output.path).map_err(TransferError::lasting)?;
            let wildcard = selector.is_wildcard().then_some(&selector);
            for found in self.layout.fence.search(&self.layout.on_node(selector.base()), wildcard).await {
                let added = found.and_then(|found| {
                    let path = join(selector.base(), &found.name);
                    check_path(&path).map_err(TransferError::lasting)?;
                    chosen.insert((path.clone(), destination(output, &selector, &path, &found)), found);
                    Ok(())
                });
                outcome = outcome.and(added.map_err(|error| error.about(format_args!("output {}", output.path))));
            }
            if chosen.len() > limits::FILES {
                return Err(too_many().about("outputs"));
            }
        }
        for ((path, url), found) in chosen {
            match self.send(&found, url.as_ref(), files.len()).await {
                Ok(blob) => files.push(OutputFile { path, blob, executable: found.executable, url }),
                Err(error) => outcome = outcome.and(Err(error.about(format_args!("output {path}")))),
            }
        }
        self.seconds += start.elapsed().as_secs_f64();
        outcome
    }

    async fn send(&mut self, found: &Found, url: Option<&Url>, number: usize) -> Transferred<Blob> {
        let checksum = async |file| transfer::copy(transfer::chunks(file), tokio::io::sink()).await;
        let blob = match url.filter(|url| !is_s3(url)) {
            None => {
                let parcel = self.spool.file(self.attempt, Part::Outbox).join(number.to_string());
                let (file, _) = found.open()?;
                // Through another name the file could change while it waits in the outbox or lies in the cache.
                if file.metadata()?.nlink() > 1 {
                    return transfer::save(transfer::chunks(file), create(&parcel, false)?).await;
                }
                let blob = checksum(file).await?;
                link(&found.path, &parcel)?;
                return Ok(blob);
            }
            Some(url) if url.scheme() == "file" => {
                self.send_local(found, url).await.map_err(|error| error.about(url))?
            }
            Some(url) => {
                self.web.put(url, found).await?;
                checksum(found.open()?.0).await?
            }
        };
        self.sent_bytes += blob.size;
        Ok(blob)
    }

    /// The file appears whole or not at all.
    async fn send_local(&self, found: &Found, url: &Url) -> Transferred<Blob> {
        let (target, fence) = open_to_jobs(url, &self.permits.writable)?;
        let target = fence.make_room(&target)?;
        let mut partial = tempfile::Builder::new();
        partial.prefix(".gridmoot-").permissions(Permissions::from_mode(mode(found.executable)));
        let partial = partial.tempfile_in(target.parent().unwrap_or(Path::new("/")))?;
        let blob = transfer::save(transfer::chunks(found.open()?.0), partial.as_file().try_clone()?).await?;
        partial.as_file().sync_data()?;
        partial.persist(target).map_err(|error| error.error)?;
        Ok(blob)
    }
}

/// The URL of one of an output's files, unless the output is kept.
fn destination(output: &Output, selector: &Selector, path: &str, found: &Found) -> Option<Url> {
    let mut url = output.url.clone()?;
    let prefix = output.path_prefix.as_deref().filter(|_| selector.is_wildcard()).map(tidy);
    let inside = match prefix {
        Some(prefix) => path.strip_prefix(&prefix).unwrap_or(path),
        None if found.name.is_empty() && url.path().ends_with('/') => path.rsplit('/').next().unwrap_or(path),
        None if found.name.is_empty() => return Some(url),
        None => &found.name,
    };
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(inside.split('/').filter(|part| !part.is_empty()));
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_to_its_url_and_the_files_of_a_folder_or_wildcard_go_under_it() {
        let cases = [
            ("a.txt", None, "s3://b/x.txt", "", "s3://b/x.txt"),
            ("d/a.txt", None, "s3://b/in/", "", "s3://b/in/a.txt"),
            ("d", None, "s3://b", "e/50% #1?", "s3://b/e/50%25%20%231%3F"),
            ("/d/e/*.txt", None, "file:///out", "a.txt", "file:///out/a.txt"),
            ("/d/e/*.txt", Some("/d/"), "https://h/out?sig=1", "a.txt", "https://h/out/e/a.txt?sig=1"),
        ];
        for (path, prefix, url, name, expected) in cases {
            let output = Output { path: path.into(), url: url.parse().ok(), path_prefix: prefix.map(Into::into) };
            let (selector, found) =
                (Selector::new(path).unwrap(), Found { name: name.into(), path: "/".into(), executable: false });
            let url = destination(&output, &selector, &join(selector.base(), name), &found);
            assert_eq!(url.unwrap().as_str(), expected);
        }
    }
}
