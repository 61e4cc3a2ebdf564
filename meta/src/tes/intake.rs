//! Turns a task into a job.

use std::fmt::Display;
use std::str::FromStr;

use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::files::{self, Selector};
use gridmoot_api::spec::{JobSpec, Step};
use gridmoot_platform::database::json;
use serde_json::Value;
use url::Url;

use super::model::{Executor, FileType, Input, Labels, Output, Resources, Task};
use super::{Notes, TesConfig};

/// The keys of `resources.backend_parameters` that have a meaning.
pub const BACKEND_PARAMETERS: [&str; 7] = ["walltime", "gpus", "arch", "features", "app", "retries", "priority"];

/// The job that it returns is valid.
pub fn job(task: Task, config: &TesConfig) -> Result<JobSpec, FieldError> {
    let mut notes = Notes { description: task.description, ..Notes::default() };
    let tags = task.tags.into_iter().flatten().map(|(key, value)| (key, value.unwrap_or_default()));
    let mut spec = JobSpec {
        name: task.name.filter(|name| !name.is_empty()),
        steps: each("executors", task.executors, step)?,
        volumes: task.volumes.unwrap_or_default(),
        tags: tags.collect(),
        ..JobSpec::default()
    };
    if spec.steps.is_empty() {
        return Err(FieldError::new("executors", "must hold at least one executor"));
    }
    (spec.inputs, notes.inputs) = each("inputs", task.inputs, input)?.into_iter().unzip();
    (spec.outputs, notes.outputs) = each("outputs", task.outputs, output)?.into_iter().unzip();
    spec.volumes.extend(output_folders(&spec.outputs, &notes.outputs));
    for labels in [&mut notes.inputs, &mut notes.outputs] {
        if labels.iter().all(|labels| *labels == Labels::default()) {
            labels.clear();
        }
    }
    spec.resources.walltime_s = u32::try_from(config.walltime.as_secs()).unwrap_or(u32::MAX);
    if let Some(mut resources) = task.resources {
        notes.warnings = apply(&mut resources, &mut spec).map_err(|error| error.under("resources"))?;
        notes.resources = Some(resources);
    }
    if notes != Notes::default() {
        spec.annotations.insert(Notes::ANNOTATION.into(), json(&notes));
    }
    spec.validate().map_err(renamed)?;
    Ok(spec)
}

/// The same error, with the field named as TES does.
fn renamed(FieldError { field, cause }: FieldError) -> FieldError {
    let names = [("steps", "executors"), ("resources.cpus", "resources.cpu_cores"), ("_mb", "_gb"), ("memory", "ram")];
    FieldError { field: names.iter().fold(field, |field, (native, tes)| field.replacen(native, tes, 1)), cause }
}

/// The outputs of type `DIRECTORY`, which are made before the task starts. They are the job's last volumes.
pub(super) fn output_folders<'a>(outputs: &'a [files::Output], labels: &'a [Labels]) -> impl Iterator<Item = String> {
    let folders = outputs.iter().zip(labels).filter(|(_, labels)| labels.r#type == Some(FileType::Directory));
    folders.map(|(output, _)| output.path.clone()).filter(|path| Selector::new(path).is_ok_and(|it| !it.is_wildcard()))
}

fn each<T, U>(
    field: &str,
    list: Option<Vec<T>>,
    convert: fn(T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let entries = list.into_iter().flatten().enumerate();
    entries.map(|(index, entry)| convert(entry).map_err(|error| error.under(&format!("{field}[{index}]")))).collect()
}

/// Clients made from protocol buffers send empty text for what is unset.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn required(field: &str, text: Option<String>) -> Result<String, FieldError> {
    given(text).ok_or_else(|| FieldError::new(field, "is required"))
}

fn step(executor: Executor) -> Result<Step, FieldError> {
    Ok(Step {
        command: executor.command.unwrap_or_default(),
        image: Some(required("image", executor.image)?),
        env: executor.env.unwrap_or_default(),
        workdir: given(executor.workdir),
        stdin: given(executor.stdin),
        stdout: given(executor.stdout),
        stderr: given(executor.stderr),
        ignore_error: executor.ignore_error.unwrap_or_default(),
    })
}

/// TES clients write file names and keys as they are, so `?` and `#` are part of them.
fn url(text: String) -> Result<Url, FieldError> {
    let parsed = match text.split_once("://") {
        _ if text.starts_with('/') => {
            format!("file://{}", text.replace('%', "%25").replace('?', "%3F").replace('#', "%23")).parse()
        }
        Some(("file" | "s3", _)) => text.replace('?', "%3F").replace('#', "%23").parse(),
        _ => text.parse(),
    };
    parsed.map_err(|error| FieldError::new("url", format!("is neither a URL nor an absolute path: {error}")))
}

fn input(
    Input { name, description, url: source, path, r#type, content, streamable }: Input,
) -> Result<(files::Input, Labels), FieldError> {
    let source = given(source).filter(|_| content.as_ref().is_none_or(String::is_empty));
    if source.is_none() && content.is_none() {
        return Err(FieldError::new("url", "is required, unless content is set"));
    }
    let (content, url) = (content.filter(|_| source.is_none()), source.map(url).transpose()?);
    let input = files::Input { path: required("path", path)?, content, url, ..files::Input::default() };
    Ok((input, Labels { name, description, r#type: r#type.filter(|kind| *kind != FileType::File), streamable }))
}

fn output(
    Output { name, description, url: target, path, path_prefix, r#type }: Output,
) -> Result<(files::Output, Labels), FieldError> {
    let (path, url) = (required("path", path)?, given(target).map(url).transpose()?);
    let labels = Labels { name, description, r#type: r#type.filter(|kind| *kind != FileType::File), streamable: None };
    Ok((files::Output { path, url, path_prefix: given(path_prefix) }, labels))
}

/// Puts `resources` into the job, drops the backend parameters that are not supported, and returns a warning for each.
fn apply(resources: &mut Resources, spec: &mut JobSpec) -> Result<Vec<String>, FieldError> {
    let mebibytes = |field, gigabytes: Option<f64>| match gigabytes.unwrap_or_default() {
        ..0.0 => Err(FieldError::new(field, "cannot be negative")),
        gigabytes => Ok((gigabytes * 1024.0).ceil() as u64),
    };
    spec.resources.cpus = resources.cpu_cores.unwrap_or_default().max(1);
    spec.resources.memory_mb = mebibytes("ram_gb", resources.ram_gb)?;
    spec.resources.disk_mb = mebibytes("disk_gb", resources.disk_gb)?;
    spec.requires.sites =
        resources.zones.iter().flatten().map(|zone| parse("zones", zone)).collect::<Result<_, _>>()?;

    let mut warnings = Vec::new();
    let Some(parameters) = &mut resources.backend_parameters else { return Ok(warnings) };
    for (key, value) in std::mem::take(parameters) {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        let field = &format!("backend_parameters.{key}");
        match key.to_ascii_lowercase().as_str() {
            _ if value.is_null() => continue,
            "walltime" => {
                let walltime: humantime::Duration = parse(field, &text)?;
                spec.resources.walltime_s = u32::try_from(walltime.as_secs()).unwrap_or(u32::MAX);
            }
            "gpus" => spec.resources.gpus = parse(field, &text)?,
            "arch" => spec.requires.arch = Some(text.clone()),
            "features" => spec.requires.features = text.split(',').map(|feature| feature.trim().into()).collect(),
            "app" => spec.app = Some(text.clone()),
            "retries" => spec.retries = parse(field, &text)?,
            "priority" => spec.priority = parse(field, &text)?,
            _ if resources.backend_parameters_strict == Some(true) => {
                return Err(FieldError::new(field, format!("is not one of {}", BACKEND_PARAMETERS.join(", "))));
            }
            _ => {
                warnings.push(format!("the backend parameter {key} is not supported, and was ignored"));
                continue;
            }
        }
        parameters.insert(key, Value::String(text));
    }
    Ok(warnings)
}

fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, FieldError> {
    text.trim().parse().map_err(|error| FieldError::new(field, error))
}
