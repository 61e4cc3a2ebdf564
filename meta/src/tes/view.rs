//! Shows a job as a task.

use gridmoot_api::ending::Reason;
use gridmoot_api::files::{Results, StepRecord};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::{Job, JobState, LogStream};
use gridmoot_api::spec::capability::Engine;
use gridmoot_api::spec::{JobSpec, Step};
use url::Url;

use super::Notes;
use super::intake::output_folders;
use super::model::{Executor, ExecutorLog, Input, Labels, Output, OutputFileLog, State, Task, TaskLog, View};
use crate::store::{Connection, Stored, logs, results};

/// Of each log, shared among the executors.
const TAIL_BYTES: u64 = 64 << 10;
/// The failures that are no executor's own.
pub const SYSTEM_ERRORS: &[Reason] = &[Reason::StagingFailed, Reason::Lost, Reason::Unschedulable];

pub fn state(job: &Job) -> State {
    match (job.state, job.reason) {
        (JobState::Waiting | JobState::Pending | JobState::Queued, _) => State::Queued,
        (JobState::Running, _) => State::Running,
        (JobState::Succeeded, _) => State::Complete,
        (JobState::Cancelled, _) => State::Canceled,
        (JobState::Failed, Some(reason)) if SYSTEM_ERRORS.contains(&reason) => State::SystemError,
        (JobState::Failed, _) => State::ExecutorError,
    }
}

/// `service` is the address that the client called.
pub async fn task(db: &mut Connection, job: Job, view: View, service: &Url) -> Stored<Task> {
    let minimal = Task { id: Some(job.id), state: Some(state(&job)), ..Task::default() };
    if view == View::Minimal {
        return Ok(minimal);
    }
    let (notes, kept_at) = (Notes::of(&job.spec), |path: &str| download_url(service, &job, path));
    let has_log = job.started_at.is_some() || job.state.is_final() || !notes.warnings.is_empty();
    let log = if has_log { Some(log(db, &job, &notes, view, &kept_at).await?) } else { None };
    let JobSpec { name, inputs, outputs, volumes, tags, .. } = &job.spec;
    let labels = |list: &[Labels], index: usize| list.get(index).cloned().unwrap_or_default();
    let inputs = inputs.iter().enumerate().map(|(index, input)| {
        let Labels { name, description, r#type, streamable } = labels(&notes.inputs, index);
        let (url, content) = (input.url.clone().map(Into::into), input.content.clone().filter(|_| view == View::Full));
        let (path, r#type) = (Some(input.path.clone()), Some(r#type.unwrap_or_default()));
        Input { name, description, url, path, r#type, content, streamable }
    });
    let own_volumes = volumes.len().saturating_sub(output_folders(outputs, &notes.outputs).count());
    let outputs = outputs.iter().enumerate().map(|(index, output)| {
        let Labels { name, description, r#type, .. } = labels(&notes.outputs, index);
        let url = Some(output.url.clone().map_or_else(|| kept_at(&output.path), Into::into));
        let (path, r#type) = (Some(output.path.clone()), Some(r#type.unwrap_or_default()));
        Output { name, description, url, path, path_prefix: output.path_prefix.clone(), r#type }
    });
    Ok(Task {
        name: name.clone(),
        inputs: unless_empty(inputs),
        outputs: unless_empty(outputs),
        description: notes.description,
        resources: notes.resources,
        executors: Some(job.spec.all_steps().into_iter().map(|step| executor(step, &job.spec)).collect()),
        volumes: unless_empty(volumes[..own_volumes].iter().cloned()),
        tags: unless_empty(tags.iter().map(|(key, value)| (key.clone(), Some(value.clone())))),
        logs: unless_empty(log.into_iter()),
        creation_time: Some(job.submitted_at),
        ..minimal
    })
}

fn unless_empty<T, List: FromIterator<T>>(entries: impl ExactSizeIterator<Item = T>) -> Option<List> {
    (entries.len() > 0).then(|| entries.collect())
}

fn download_url(service: &Url, job: &Job, path: &str) -> String {
    let mut url = service.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments
            .clear()
            .extend(["v1", "jobs", &job.id.to_string(), "outputs"])
            .extend(path.trim_matches('/').split('/'));
    }
    url.into()
}

fn executor(
    Step { command, image, env, workdir, stdin, stdout, stderr, ignore_error }: Step,
    spec: &JobSpec,
) -> Executor {
    let env: Vec<_> = spec.env.clone().into_iter().chain(env).collect();
    Executor {
        image: Some(image.unwrap_or_default()),
        command: Some(command),
        workdir,
        stdin,
        stdout,
        stderr,
        env: unless_empty(env.into_iter()),
        ignore_error: ignore_error.then_some(true),
    }
}

/// Of the latest attempt alone: some clients read only the first log.
async fn log(
    db: &mut Connection,
    job: &Job,
    notes: &Notes,
    view: View,
    kept_at: &impl Fn(&str) -> String,
) -> Stored<TaskLog> {
    let attempt = AttemptId { job: job.id, number: job.attempts };
    let Results { files, mut steps } =
        if job.state.is_final() { results::get(db, attempt).await? } else { Results::default() };
    if job.spec.is_plain() {
        steps.extend(only_step(db, job, attempt, view).await?);
    }
    let (mut executors, mut starts, most) = (Vec::new(), [0, 0], TAIL_BYTES / steps.len().max(1) as u64);
    for step in &steps {
        let (start_time, end_time, exit_code) = (Some(step.started_at), Some(step.ended_at), Some(step.exit_code));
        let mut log = ExecutorLog { start_time, end_time, exit_code, ..ExecutorLog::default() };
        if view == View::Full {
            log.stdout = Some(tail(db, attempt, LogStream::Stdout, starts[0]..step.stdout_end, most).await?);
            log.stderr = Some(tail(db, attempt, LogStream::Stderr, starts[1]..step.stderr_end, most).await?);
        }
        executors.push(log);
        starts = [step.stdout_end, step.stderr_end];
    }
    let outputs = files.into_iter().map(|file| OutputFileLog {
        url: Some(file.url.map_or_else(|| kept_at(&file.path), Into::into)),
        path: Some(file.path),
        size_bytes: Some(file.blob.size.to_string()),
    });
    let stood_in = steps.iter().any(|step| step.engine == Some(Engine::Host));
    let stood_in =
        stood_in.then(|| "the site ran its own programs in place of the image's, as its operator allows".into());
    let remarks = notes.warnings.iter().cloned().chain(stood_in).chain(job.message.clone());
    Ok(TaskLog {
        logs: Some(executors),
        metadata: job.site.as_ref().map(|site| [("site".into(), site.to_string())].into()),
        start_time: job.started_at,
        end_time: job.ended_at,
        outputs: Some(outputs.collect()),
        system_logs: (view == View::Full).then(|| remarks.collect()),
    })
}

/// A plain job's site sends no record of its one step.
async fn only_step(db: &mut Connection, job: &Job, attempt: AttemptId, view: View) -> Stored<Option<StepRecord>> {
    let exit_code = job.exit_code.or(job.signal.map(|signal| signal.saturating_add(128)));
    let (Some(started_at), Some(ended_at), Some(exit_code)) = (job.started_at, job.ended_at, exit_code) else {
        return Ok(None);
    };
    let mut end = async |stream| if view == View::Full { logs::length(db, attempt, stream).await } else { Ok(0) };
    let (stdout_end, stderr_end) = (end(LogStream::Stdout).await?, end(LogStream::Stderr).await?);
    Ok(Some(StepRecord { started_at, ended_at, exit_code, engine: None, stdout_end, stderr_end }))
}

async fn tail(
    db: &mut Connection,
    attempt: AttemptId,
    stream: LogStream,
    part: std::ops::Range<u64>,
    most: u64,
) -> Stored<String> {
    let mut offset = part.start.max(part.end.saturating_sub(most));
    let (length, mut bytes) = (part.end.saturating_sub(offset) as usize, Vec::new());
    while bytes.len() < length {
        match logs::read(db, attempt, stream, &mut offset).await? {
            none if none.is_empty() => break,
            more => bytes.extend(more),
        }
    }
    Ok(String::from_utf8_lossy(&bytes[..length.min(bytes.len())]).into_owned())
}
