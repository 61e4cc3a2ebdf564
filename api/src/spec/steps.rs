//! Jobs that run several commands in turn, and jobs that run in an image.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::validate::{at_most, label, validate_command, validate_env};
use super::{JobSpec, is_default};
use crate::limits;
use crate::problem::FieldError;

/// One command of a job. All steps share the job's files, resources and walltime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    #[schema(required = true, min_items = 1)]
    pub command: Vec<String>,
    /// In place of the job's `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Added to the job's `env`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The folder that it starts in, which is made if need be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workdir: Option<String>,
    /// A file to read from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    /// A file to write to, in place of the job's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// If it fails, the job goes on as if it had succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_error: bool,
}

impl JobSpec {
    /// Whether it is one command, run with the site's own programs.
    pub fn is_plain(&self) -> bool {
        self.steps.is_empty() && self.image.is_none()
    }

    /// The job as steps, each with its image, also when it is one command.
    pub fn all_steps(&self) -> Vec<Step> {
        let only = self.steps.is_empty().then(|| Step { command: self.command.clone(), ..Step::default() });
        let steps = self.steps.iter().cloned().chain(only);
        steps.map(|step| Step { image: step.image.or_else(|| self.image.clone()), ..step }).collect()
    }

    /// The job's command, or that of its first step.
    pub fn first_command(&self) -> &[String] {
        self.steps.first().map_or(&self.command, |step| &step.command)
    }

    pub fn images(&self) -> impl Iterator<Item = &String> {
        self.image.iter().chain(self.steps.iter().flat_map(|step| &step.image))
    }

    /// Whether the job has a file system of its own, in which absolute paths have a meaning.
    pub(super) fn runs_in_images(&self) -> bool {
        self.image.is_some() || (!self.steps.is_empty() && self.steps.iter().all(|step| step.image.is_some()))
    }

    pub(super) fn validate_steps(&self) -> Result<(), FieldError> {
        if self.steps.is_empty() {
            validate_command(&self.command)?;
        } else if !self.command.is_empty() {
            return Err(FieldError::new("steps", "give either command or steps"));
        }
        at_most("steps", self.steps.len(), limits::STEPS)?;
        at_most("volumes", self.volumes.len(), limits::ENTRIES)?;
        self.image.iter().try_for_each(|image| validate_image(image))?;
        for (index, volume) in self.volumes.iter().enumerate() {
            self.validate_place(&format!("volumes[{index}]"), volume)?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            self.validate_step(step).map_err(|error| error.under(&format!("steps[{index}]")))?;
        }
        Ok(())
    }

    fn validate_step(&self, step: &Step) -> Result<(), FieldError> {
        validate_command(&step.command)?;
        validate_env(&step.env)?;
        step.image.iter().try_for_each(|image| validate_image(image))?;
        let workdir = step.workdir.as_ref().filter(|&folder| !(folder == "/" && self.runs_in_images()));
        let (stdin, stdout, stderr) = (step.stdin.as_ref(), step.stdout.as_ref(), step.stderr.as_ref());
        [("workdir", workdir), ("stdin", stdin), ("stdout", stdout), ("stderr", stderr)]
            .into_iter()
            .try_for_each(|(field, path)| path.map_or(Ok(()), |path| self.validate_place(field, path)))
    }
}

/// No such name can pass for a flag of the program that runs it.
fn validate_image(image: &str) -> Result<(), FieldError> {
    label("image", image)?;
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-/:@".contains(letter);
    if image.starts_with(|first: char| first.is_ascii_alphanumeric()) && image.chars().all(is_allowed) {
        return Ok(());
    }
    Err(FieldError::new("image", "must be an image's name, as in ubuntu:24.04 or quay.io/group/tool"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn absolute_paths_need_an_image_for_every_step() {
        let check = |job| serde_json::from_value::<JobSpec>(job).unwrap().validate().map_err(|error| error.field);
        let (boxed, bare) = (json!({"command": ["a"], "image": "alpine", "stdout": "/o"}), json!({"command": ["a"]}));
        assert_eq!(check(json!({"steps": [boxed], "volumes": ["/v"]})), Ok(()));
        assert_eq!(check(json!({"steps": [boxed, bare], "image": "ubuntu"})), Ok(()));
        assert_eq!(check(json!({"steps": [boxed, bare]})), Err("steps[0].stdout".into()));
        assert_eq!(check(json!({"steps": [bare], "command": ["a"]})), Err("steps".into()));
        assert_eq!(check(json!({"command": ["a"], "image": "--privileged"})), Err("image".into()));
    }
}
