//! The flags of `gridmoot submit` that name files, and the upload of the local ones.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use gridmoot_api::client::Client;
use gridmoot_api::files::Blob;
use gridmoot_api::files::transfer::{self, FEW_TRIES, TransferError, Transferred, retry};
use gridmoot_api::limits;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::spec::files::{Input, Output, check_path, join};
use indicatif::ProgressBar;
use url::Url;
use walkdir::WalkDir;

use super::meter::{self, AT_ONCE};

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
pub struct FileFlags {
    /// Put a file in the job's folder: a local file or folder, an http(s), s3 or file URL, or job:ID/OUTPUT
    #[arg(short, long = "input", value_name = "[NAME=]SOURCE")]
    inputs: Vec<String>,
    /// Keep a file, folder or wildcard for `gridmoot get`, or send it to a URL
    #[arg(short, long = "output", value_name = "PATH[=URL]")]
    outputs: Vec<String>,
    /// Run in this container image, as in ubuntu:24.04
    #[arg(long)]
    image: Option<String>,
}

/// The local files that a job needs, by content.
#[derive(Default)]
pub struct Uploads(BTreeMap<Blob, PathBuf>);

impl FileFlags {
    /// Adds the flags to the job, and checks it before anything is sent.
    pub async fn apply(self, spec: &mut JobSpec) -> Result<Uploads> {
        spec.image = self.image.or(spec.image.take());
        for flag in &self.outputs {
            spec.outputs.push(output(flag).with_context(|| format!("--output {flag}"))?);
        }
        let mut local = Vec::new();
        for flag in &self.inputs {
            add_input(flag, &mut spec.inputs, &mut local).with_context(|| format!("--input {flag}"))?;
        }
        let (mut uploads, has_local) = (Uploads::default(), !local.is_empty());
        spec.inputs.extend(uploads.read(local).await?);
        spec.validate()?;
        let fits = !has_local || serde_json::to_vec(spec)?.len() <= limits::JOB_BYTES;
        ensure!(fits, "{} inputs are too many to list in one job; pack them with tar", spec.inputs.len());
        Ok(uploads)
    }
}

impl Uploads {
    /// Adds a local file or folder, and returns the inputs that put it at `name` in a job's folder.
    pub async fn add(&mut self, source: &Path, name: &str) -> Result<Vec<Input>> {
        let mut local = Vec::new();
        add_local(source, name, &mut local)?;
        self.read(local).await
    }

    async fn read(&mut self, local: Vec<Local>) -> Result<Vec<Input>> {
        let (bar, mut inputs) = (meter::bar("reading", local.iter().map(|file| file.size).sum()), Vec::new());
        for Local { input, source, .. } in local {
            let blob = checksum(&source, &bar).await.with_context(|| format!("cannot read {}", source.display()))?;
            inputs.push(Input { blob: Some(blob.sha256), ..input });
            self.0.insert(blob, source);
        }
        Ok(inputs)
    }

    /// Sends those that the VO has not stored already.
    pub async fn send(&self, client: &Client) -> Result<()> {
        let send_missing = || async {
            let missing = client.missing_blobs(self.0.keys().copied().collect(), None).await?;
            let bar = meter::bar("uploading", missing.iter().map(|blob| blob.size).sum());
            let files = stream::iter(missing.iter().filter_map(|blob| self.0.get_key_value(blob))).map(Ok);
            let upload = async |(blob, path): (&Blob, &PathBuf)| {
                let sent =
                    async { client.upload(*blob, meter::count(transfer::chunks(File::open(path)?), &bar), None).await };
                sent.await.map_err(|error| error.about(path.display()))
            };
            files.try_for_each_concurrent(AT_ONCE, upload).await
        };
        if !self.0.is_empty() {
            retry(FEW_TRIES, send_missing).await.context("cannot upload the inputs")?;
        }
        Ok(())
    }
}

pub async fn checksum(file: &Path, bar: &ProgressBar) -> Transferred<Blob> {
    let file = File::open(file).map_err(TransferError::from)?;
    transfer::copy(meter::count(transfer::chunks(file), bar), tokio::io::sink()).await
}

struct Local {
    input: Input,
    source: PathBuf,
    size: u64,
}

/// An `=` inside a URL is the URL's own.
fn split_at_equals(flag: &str) -> Option<(&str, &str)> {
    flag.split_once('=').filter(|(before, _)| !before.contains("://"))
}

fn output(flag: &str) -> Result<Output> {
    let before_url = flag.split_once("://").and_then(|(before, _)| before.rfind('='));
    ensure!(before_url.is_some() || !flag.contains("://"), "name the file too, as in out.txt={flag}");
    let (path, url) = before_url.map_or((flag, None), |equals| (&flag[..equals], Some(&flag[equals + 1..])));
    Ok(Output { path: path.into(), url: url.map(Url::parse).transpose()?, path_prefix: None })
}

fn add_input(flag: &str, inputs: &mut Vec<Input>, local: &mut Vec<Local>) -> Result<()> {
    let named = split_at_equals(flag).filter(|_| !Path::new(flag).exists());
    let (name, source) = named.map_or((None, flag), |(name, source)| (Some(name), source));
    let last_part = |path: &str| Path::new(path).file_name().map(|name| name.to_string_lossy().into_owned());
    let named_or = |own: Option<String>| name.map(Into::into).or(own).context("give it a name, as in NAME=SOURCE");
    if let Some((job, output)) = source.strip_prefix("job:").and_then(|rest| rest.split_once('/')) {
        let path = named_or(Some(output.into()).filter(|output: &String| !output.contains(['*', '?', '['])))?;
        inputs.push(Input { path, job: Some(job.parse()?), output: Some(output.into()), ..Input::default() });
    } else if source.contains("://") {
        let url = Url::parse(source)?;
        let own =
            last_part(url.path()).map(|part| percent_encoding::percent_decode_str(&part).decode_utf8_lossy().into());
        inputs.push(Input { path: named_or(own)?, url: Some(url), ..Input::default() });
    } else {
        // What lies below the current folder keeps its place, so that the command can name it the same way.
        let keeps_place =
            !source.starts_with('/') && (check_path(source).is_ok() || Path::new(source) == Path::new("."));
        add_local(
            source.as_ref(),
            &named_or(if keeps_place { Some(source.into()) } else { last_part(source) })?,
            local,
        )?;
    }
    Ok(())
}

fn add_local(source: &Path, name: &str, local: &mut Vec<Local>) -> Result<()> {
    let before = local.len();
    for entry in WalkDir::new(source).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| match error.path().zip(error.io_error()) {
            Some((path, cause)) => anyhow!("cannot read {}: {cause}", path.display()),
            None => anyhow!("{error}"),
        })?;
        let metadata = entry.path().metadata()?;
        if !metadata.is_dir() {
            ensure!(metadata.is_file(), "{} is neither a plain file nor a folder", entry.path().display());
            ensure!(local.len() < limits::FILES, "a job takes at most {} files; pack them with tar", limits::FILES);
            let inside = entry.path().strip_prefix(source)?.to_str();
            let path = join(name, inside.with_context(|| format!("the name {:?} is not UTF-8", entry.path()))?);
            let input = Input { path, executable: metadata.permissions().mode() & 0o100 != 0, ..Input::default() };
            local.push(Local { input, source: entry.into_path(), size: metadata.len() });
        }
    }
    ensure!(local.len() > before, "the folder holds no file");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_equals_sign_in_a_url_or_a_file_name_splits_nothing() {
        let mut inputs = Vec::new();
        for flag in ["https://example.org/my%20ref.fa?v=1", "db=s3://bucket/k=1/"] {
            add_input(flag, &mut inputs, &mut Vec::new()).unwrap();
        }
        assert_eq!(Vec::from_iter(inputs.iter().map(|input| &*input.path)), ["my ref.fa", "db"]);
        assert_eq!(output("n=1.txt").unwrap().path, "n=1.txt");
        let sent = output("n=1.txt=https://example.org/put?sig=a").unwrap();
        assert_eq!((&*sent.path, sent.url.unwrap().query()), ("n=1.txt", Some("sig=a")));
    }
}
