//! `gridmoot get`

use std::collections::{HashMap, HashSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures_util::{StreamExt, TryStreamExt, stream};
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::files::transfer::{self, FEW_TRIES, Transferred, retry};
use gridmoot_api::files::{OutputFile, Results};
use gridmoot_api::id::JobId;
use gridmoot_api::job::Job;
use gridmoot_api::spec::files::{Selector, join};
use indicatif::ProgressBar;

use super::meter::{self, AT_ONCE};
use super::{follow, upload};
use crate::connection::Connection;
use crate::output::{self, Format};

/// The job that made a file, and the file's path there.
type Origin = (JobId, String);

/// Download the files that a job has kept; for an array, into a folder for each index
#[derive(clap::Args)]
pub struct Args {
    job: JobId,
    /// Only these files, folders or wildcards
    paths: Vec<String>,
    /// The folder to put them in
    #[arg(long, value_name = "DIR", default_value = ".")]
    to: PathBuf,
    /// Only list the job's outputs
    #[arg(short, long)]
    list: bool,
    /// Replace local files that differ
    #[arg(long)]
    force: bool,
    /// Wait for the job's end first
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let job = follow::job(&client, self.job, self.wait).await?;
        ensure!(job.state.is_final(), "the job is {}; to wait for its outputs, add --wait", job.state);
        let (mut results, origins) = self.gather(&client, &job).await?;
        if self.list {
            return self.format.print(&results, listing);
        }
        results.files.retain(|file| file.url.is_none());
        ensure!(!job.spec.outputs.is_empty(), "the job names no outputs; give them with `gridmoot submit --output`");
        ensure!(!results.files.is_empty(), "the job has kept no files; it {}", job.state);

        let wanted = self.not_here_yet(&results.files).await?;
        let bar = meter::bar("downloading", wanted.iter().map(|file| file.blob.size).sum());
        let download = async |file: &OutputFile| {
            let saved = retry(FEW_TRIES, || self.download(&client, &origins[&file.path], file, &bar)).await;
            saved.with_context(|| format!("cannot download {}", file.path))
        };
        stream::iter(wanted).map(Ok).try_for_each_concurrent(AT_ONCE, download).await?;
        drop(bar);
        let targets = results.files.iter().map(|file| self.target(file).display().to_string());
        self.format.print(&results, |_| targets.collect::<Vec<_>>().join("\n"))
    }

    /// The chosen outputs, with those of an array's elements in a folder for each index, and where each comes from.
    async fn gather(&self, client: &Client, job: &Job) -> Result<(Results, HashMap<String, Origin>)> {
        let selectors = self.paths.iter().map(|path| Selector::new(path).with_context(|| path.clone()));
        let selectors = selectors.collect::<Result<Vec<_>>>()?;
        let makers: Vec<(JobId, String)> = match &job.spec.array {
            Some(array) => array.indices()?.map(|index| (job.id.element(index), index.to_string())).collect(),
            None => vec![(job.id, String::new())],
        };
        let listed = stream::iter(makers).map(async |(id, folder)| (id, folder, client.outputs(id).await));
        let (mut listed, mut all, mut origins) = (pin!(listed.buffered(AT_ONCE)), Results::default(), HashMap::new());
        while let Some((id, folder, results)) = listed.next().await {
            let results = match results {
                // An element that was cancelled before its release never became a job.
                Err(ClientError::Refused(problem)) if problem.status == 404 && id != job.id => continue,
                results => results?,
            };
            results.validate().context("the list of outputs is damaged")?;
            all.steps.extend(results.steps.into_iter().filter(|_| id == job.id));
            for mut file in results.files {
                if selectors.is_empty() || selectors.iter().any(|selector| selector.covers(&file.path)) {
                    let origin = (id, file.path.clone());
                    file.path = join(&folder, &file.path);
                    origins.insert(file.path.clone(), origin);
                    all.files.push(file);
                }
            }
        }
        for selector in selectors {
            let is_there = origins.values().any(|(_, path)| selector.covers(path));
            ensure!(is_there, "the job has no output {}; see --list", selector.text());
        }
        Ok((all, origins))
    }

    fn target(&self, file: &OutputFile) -> PathBuf {
        self.to.join(file.path.trim_start_matches('/'))
    }

    /// Fails before anything is written if a local file would be lost.
    async fn not_here_yet<'a>(&self, files: &'a [OutputFile]) -> Result<Vec<&'a OutputFile>> {
        let (mut wanted, mut targets) = (Vec::new(), HashSet::new());
        for (file, target) in files.iter().map(|file| (file, self.target(file))) {
            ensure!(targets.insert(target.clone()), "two outputs would go to {}; get one at a time", target.display());
            if let Ok(local) = target.symlink_metadata() {
                let may_be_same = local.is_file() && local.len() == file.blob.size;
                if may_be_same && upload::checksum(&target, &ProgressBar::hidden()).await? == file.blob {
                    continue;
                }
                ensure!(self.force, "{} is here already, and differs; add --force or --to DIR", target.display());
            }
            wanted.push(file);
        }
        Ok(wanted)
    }

    /// The file appears whole and checked, or not at all.
    async fn download(
        &self,
        client: &Client,
        (job, path): &Origin,
        file: &OutputFile,
        bar: &ProgressBar,
    ) -> Transferred<()> {
        let (target, content) = (self.target(file), client.output(*job, path).await?);
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mode = Permissions::from_mode(if file.executable { 0o777 } else { 0o666 });
        let partial = tempfile::Builder::new().prefix(".gridmoot-").permissions(mode).tempfile_in(folder)?;
        transfer::save(meter::count(content, bar), partial.as_file().try_clone()?).await?.check(file.blob.sha256)?;
        Ok(partial.into_temp_path().persist(&target).map_err(|error| error.error)?)
    }
}

fn listing(results: &Results) -> String {
    let row = |file: &OutputFile| {
        let place = file.url.as_ref().map_or("kept", |url| url.as_str());
        [file.path.clone(), ByteSize(file.blob.size).to_string(), file.blob.sha256.to_string(), place.into()]
    };
    output::table(&["PATH", "SIZE", "SHA-256", "WHERE"], results.files.iter().map(row))
}
