//! Finds the stored files that a job's inputs name.

use std::collections::{BTreeMap, BTreeSet};

use actix_web::http::StatusCode;
use gridmoot_api::files::{Blob, OutputFile, StoredInput};
use gridmoot_api::id::JobId;
use gridmoot_api::job::Job;
use gridmoot_api::limits;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::files::{Digest, Input, Selector, below, join};
use gridmoot_platform::http::HttpError;

use crate::app::App;
use crate::store::submissions::NewJob;
use crate::store::{blobs, results};

/// Of all the jobs that one job takes outputs from, wanted or not.
const MOST_CANDIDATES: usize = 20 * limits::FILES;

/// One file of the input with this index.
struct Wanted {
    index: usize,
    path: String,
    sha256: Digest,
    executable: bool,
}

/// Checks that the stored files of a new job exist, and keeps them from expiring until it has ended.
pub async fn admit(app: &App, job: &NewJob) -> Result<(), HttpError> {
    admit_tasks(app, [(None, job)].into_iter()).await
}

/// The same for the named tasks of a workflow. Files that its tasks have yet to make are passed over.
pub async fn admit_tasks(app: &App, tasks: impl Iterator<Item = (Option<&String>, &NewJob)>) -> Result<(), HttpError> {
    let mut seen = BTreeSet::new();
    for (name, NewJob { vo, user, spec, .. }) in tasks.filter(|(_, job)| job.spec.has_stored_inputs()) {
        let mut inputs = Vec::new();
        for (index, input) in spec.inputs.iter().enumerate().filter(|(_, input)| input.task.is_none()) {
            let output = input.output.as_ref().map(|output| spec.for_first_element(output));
            if (input.blob.is_some() || output.is_some()) && seen.insert((input.blob, input.job, output.clone())) {
                inputs.push((index, Input { output, ..input.clone() }));
            }
        }
        if !inputs.is_empty() {
            let field = name.map_or_else(|| "inputs".into(), |name| format!("tasks.{name}.inputs"));
            find(app, (vo, user), &field, inputs.iter().map(|(index, input)| (*index, input))).await?;
        }
    }
    Ok(())
}

/// All of a job's stored files, with folders and wildcards spelt out.
pub async fn resolve(app: &App, job: &Job) -> Result<Vec<StoredInput>, HttpError> {
    find(app, (&job.vo, &job.user), "inputs", job.spec.inputs.iter().enumerate()).await
}

/// An error names `field`.
async fn find(
    app: &App,
    (vo, user): (&VoName, &UserName),
    field: &str,
    inputs: impl Iterator<Item = (usize, &Input)> + Clone,
) -> Result<Vec<StoredInput>, HttpError> {
    let mut db = app.database.get().await?;
    let makers: BTreeSet<_> = inputs.clone().filter_map(|(_, input)| Some(input.job?.0)).collect();
    let mut kept: BTreeMap<JobId, Vec<OutputFile>> = BTreeMap::new();
    if !makers.is_empty() {
        let files = results::kept_by(&mut db, vo, makers.into_iter().collect(), MOST_CANDIDATES + 1).await?;
        if files.len() > MOST_CANDIDATES {
            return Err(refused(field, format!("the jobs that they name have over {MOST_CANDIDATES} outputs")));
        }
        files.into_iter().for_each(|(job, file)| kept.entry(job).or_default().push(file));
    }
    let mut wanted = Vec::new();
    for (index, input) in inputs {
        let executable = input.executable;
        wanted.extend(input.blob.map(|sha256| Wanted { index, path: input.path.clone(), sha256, executable }));
        wanted.extend(
            outputs_for(index, input, &kept).map_err(|cause| refused(format!("{field}[{index}].output"), cause))?,
        );
        if wanted.len() > limits::FILES {
            return Err(refused(field, format!("come to more than the limit of {} files", limits::FILES)));
        }
    }
    let stored = blobs::find(&mut db, vo, Some(user), wanted.iter().map(|file| file.sha256)).await?;
    let located = wanted.into_iter().map(|Wanted { index, path, sha256, executable }| {
        let gone = || refused(format!("{field}[{index}]"), format!("{vo} has not uploaded {path}, or it has expired"));
        let object = stored.get(&sha256).ok_or_else(gone)?;
        Ok(StoredInput { path, blob: Blob { sha256, size: object.size }, executable, key: object.key })
    });
    located.collect()
}

fn outputs_for(index: usize, input: &Input, kept: &BTreeMap<JobId, Vec<OutputFile>>) -> Result<Vec<Wanted>, String> {
    let Some(output) = &input.output else { return Ok(Vec::new()) };
    let job = input.job.ok_or("names no job")?;
    let selector = Selector::new(output).map_err(|error| error.to_string())?;
    let chosen = kept.get(&job).into_iter().flatten().filter(|file| selector.covers(&file.path));
    let wanted = Vec::from_iter(chosen.map(|file| Wanted {
        index,
        path: join(&input.path, below(selector.base(), &file.path).unwrap_or(&file.path)),
        sha256: file.blob.sha256,
        executable: file.executable || input.executable,
    }));
    if wanted.is_empty() {
        return Err(format!("there is no finished job {job} that has kept {output}"));
    }
    Ok(wanted)
}

fn refused(field: impl Into<String>, cause: impl ToString) -> HttpError {
    HttpError::field(StatusCode::UNPROCESSABLE_ENTITY, FieldError::new(field, cause))
}
