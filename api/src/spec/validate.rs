//! The rules that a job's description must keep, whichever site runs it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::{JobSpec, Requirements, Resources};
use crate::problem::FieldError;
use crate::{array, limits};

type Checked = Result<(), FieldError>;

impl JobSpec {
    /// Names the first field that is malformed or past a limit.
    pub fn validate(&self) -> Checked {
        if !self.after.is_empty() {
            return Err(FieldError::new("after", "is for the tasks of a workflow"));
        }
        if let Some(index) = self.inputs.iter().position(|input| input.task.is_some()) {
            return Err(FieldError::new(format!("inputs[{index}].task"), "is for the tasks of a workflow; give job"));
        }
        self.validate_task()
    }

    /// For a job that a meta-broker offers. It may be an element of an array, but not a whole one.
    pub fn validate_offer(&self) -> Checked {
        if self.array.is_some() {
            return Err(FieldError::new("array", "is offered one element at a time"));
        }
        self.validate_fields()
    }

    pub(crate) fn validate_task(&self) -> Checked {
        match self.env.keys().find(|name| name.starts_with("GRIDMOOT_")) {
            Some(name) => Err(reserved(name)),
            None => self.validate_fields(),
        }
    }

    fn validate_fields(&self) -> Checked {
        self.validate_steps()?;
        validate_env(&self.env)?;
        validate_notes("tags", &self.tags, limits::ARGUMENT_BYTES)?;
        validate_notes("annotations", &self.annotations, limits::JOB_BYTES)?;
        self.validate_files()?;
        self.validate_array()?;
        self.resources.validate().map_err(|error| error.under("resources"))?;
        self.requires.validate().map_err(|error| error.under("requires"))?;
        self.name.iter().try_for_each(|name| label("name", name))?;
        self.app.iter().try_for_each(|app| label("app", app))?;
        at_most("params", self.params.len(), limits::ENTRIES)?;
        for (name, value) in &self.params {
            label("params", name)?;
            if !value.is_finite() {
                return Err(FieldError::new(format!("params.{name}"), "must be a finite number"));
            }
        }
        within("retries", self.retries, 0..=limits::RETRIES)?;
        within("priority", self.priority, -limits::PRIORITY..=limits::PRIORITY)
    }
}

pub(super) fn validate_command(command: &[String]) -> Checked {
    if command.first().is_none_or(String::is_empty) {
        return Err(FieldError::new("command", r#"must name a program, as in ["echo", "hello"]"#));
    }
    at_most("command", command.len(), limits::ARGUMENTS)?;
    command
        .iter()
        .enumerate()
        .try_for_each(|(index, argument)| text(format_args!("command[{index}]"), argument, limits::ARGUMENT_BYTES))
}

pub(super) fn validate_env(env: &BTreeMap<String, String>) -> Checked {
    let own = env.keys().filter(|name| !name.starts_with("GRIDMOOT_"));
    at_most("env", own.count(), limits::ENTRIES)?;
    for (name, value) in env {
        label("env", name)?;
        if name.contains('=') {
            return Err(FieldError::new("env", format!("the variable name {name:?} holds '='")));
        }
        if name.starts_with("GRIDMOOT_") && ![array::INDEX_VARIABLE, array::ID_VARIABLE].contains(&name.as_str()) {
            return Err(reserved(name));
        }
        text(format_args!("env.{name}"), value, limits::ARGUMENT_BYTES - name.len() - 1)?;
    }
    Ok(())
}

fn validate_notes(field: &str, notes: &BTreeMap<String, String>, value_bytes: usize) -> Checked {
    at_most(field, notes.len(), limits::ENTRIES)?;
    notes
        .iter()
        .try_for_each(|(key, value)| label(field, key).and(text(format_args!("{field}.{key}"), value, value_bytes)))
}

impl Resources {
    fn validate(&self) -> Checked {
        within("cpus", self.cpus, 1..=limits::UNITS_PER_NODE)?;
        within("max_cpus", self.max_cpus.unwrap_or(self.cpus), self.cpus..=limits::UNITS_PER_NODE)?;
        within("gpus", self.gpus, 0..=limits::UNITS_PER_NODE)?;
        within("nodes", self.nodes, 1..=limits::NODES)?;
        within("walltime_s", self.walltime_s, 1..=limits::WALLTIME_S)?;
        within("memory_mb", self.memory_mb, 0..=limits::MEGABYTES_PER_NODE)?;
        within("disk_mb", self.disk_mb, 0..=limits::MEGABYTES_PER_NODE)
    }
}

impl Requirements {
    fn validate(&self) -> Checked {
        self.arch.iter().try_for_each(|arch| label("arch", arch))?;
        self.os.iter().try_for_each(|os| label("os", os))?;
        at_most("sites", self.sites.len(), limits::ENTRIES)?;
        at_most("features", self.features.len(), limits::ENTRIES)?;
        self.features.iter().try_for_each(|feature| label("features", feature))
    }
}

fn reserved(variable: &str) -> FieldError {
    FieldError::new(format!("env.{variable}"), "names that start with GRIDMOOT_ are reserved")
}

pub(crate) fn within<T: PartialOrd + Display>(field: &str, value: T, range: RangeInclusive<T>) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    Err(FieldError::new(field, format!("must be from {} to {}, not {value}", range.start(), range.end())))
}

pub(crate) fn at_most(field: &str, entries: usize, limit: usize) -> Checked {
    if entries <= limit {
        return Ok(());
    }
    Err(FieldError::new(field, format!("has {entries} entries; the limit is {limit}")))
}

/// Neither a process's arguments nor PostgreSQL can hold a NUL.
pub(crate) fn text(field: impl Display, text: &str, limit: usize) -> Checked {
    if text.len() > limit {
        return Err(FieldError::new(field.to_string(), format!("is {} bytes long; the limit is {limit}", text.len())));
    }
    if text.contains('\0') {
        return Err(FieldError::new(field.to_string(), "holds a NUL character"));
    }
    Ok(())
}

pub(crate) fn label(field: &str, label: &str) -> Checked {
    if label.is_empty() {
        return Err(FieldError::new(field, "holds an empty name"));
    }
    text(field, label, limits::LABEL_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    fn read(body: &str) -> Result<JobSpec, FieldError> {
        let spec: JobSpec = json::parse(body.as_bytes())?;
        spec.validate().map(|()| spec)
    }

    #[test]
    fn a_command_alone_is_a_job() {
        assert_eq!(read(r#"{"command": ["true"]}"#).unwrap().resources, Resources::default());
    }

    #[test]
    fn each_fault_names_its_field() {
        let cases = [
            ("{", "body"),
            ("{}", "command"),
            (r#"{"command": "ls -l"}"#, "command"),
            (r#"{"command": ["a", "b\u0000"]}"#, "command[1]"),
            (r#"{"command": ["a"], "colour": 1}"#, "colour"),
            (r#"{"command": ["a"], "resources": {"cpus": 0}}"#, "resources.cpus"),
            (r#"{"command": ["a"], "resources": {"cpus": -1}}"#, "resources.cpus"),
            (r#"{"command": ["a"], "resources": {"cpus": 2, "max_cpus": 1}}"#, "resources.max_cpus"),
            (r#"{"command": ["a"], "resources": {"cores": 2}}"#, "resources.cores"),
            (r#"{"command": ["a"], "requires": {"sites": ["a/b"]}}"#, "requires.sites[0]"),
            (r#"{"command": ["a"], "env": {"A=B": "c"}}"#, "env"),
            (r#"{"command": ["a"], "env": {"GRIDMOOT_JOB_ID": "c"}}"#, "env.GRIDMOOT_JOB_ID"),
            (r#"{"command": ["a"], "retries": 101}"#, "retries"),
        ];
        for (body, field) in cases {
            assert_eq!(read(body).unwrap_err().field, field, "{body}");
        }
    }
}
