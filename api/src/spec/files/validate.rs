//! The rules for a job's inputs and outputs.

use std::collections::BTreeSet;

use url::Url;

use super::{Input, Output, Selector, check_path, tidy};
use crate::limits;
use crate::problem::FieldError;
use crate::spec::JobSpec;
use crate::spec::validate::{at_most, label, text};

type Checked = Result<(), FieldError>;

impl JobSpec {
    pub(in crate::spec) fn validate_files(&self) -> Checked {
        at_most("inputs", self.inputs.len(), limits::FILES)?;
        at_most("outputs", self.outputs.len(), limits::ENTRIES)?;
        let mut taken = BTreeSet::new();
        for (index, input) in self.inputs.iter().enumerate() {
            let checked = input.validate().and_then(|()| self.validate_place("path", &input.path));
            let checked = checked.and_then(|()| match taken.insert(tidy(&input.path)) {
                true => Ok(()),
                false => Err(FieldError::new("path", format!("another input goes to {:?} too", input.path))),
            });
            checked.map_err(|error| error.under(&format!("inputs[{index}]")))?;
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let checked = output.validate().and_then(|()| self.validate_place("path", &output.path));
            checked.map_err(|error| error.under(&format!("outputs[{index}]")))?;
        }
        Ok(())
    }

    pub(in crate::spec) fn validate_place(&self, field: &str, path: &str) -> Checked {
        check_path(path).map_err(|error| FieldError::new(field, error))?;
        if path.starts_with('/') && !self.runs_in_images() {
            return Err(FieldError::new(
                field,
                "must be relative to the job's folder, unless the job runs in an image",
            ));
        }
        Ok(())
    }
}

impl Input {
    fn validate(&self) -> Checked {
        let from_job = self.task.is_some() || self.job.is_some();
        let sources = [self.content.is_some(), self.blob.is_some(), self.url.is_some(), from_job];
        if sources.into_iter().filter(|&given| given).count() != 1 {
            return Err(FieldError::new("url", "give exactly one of content, blob, url, task and job"));
        }
        if self.output.is_some() != from_job {
            return Err(FieldError::new("output", "goes with task or job, and they need it"));
        }
        if self.sha256.is_some() && self.url.is_none() {
            return Err(FieldError::new("sha256", "checks a url; name an uploaded file with blob"));
        }
        self.content.iter().try_for_each(|content| text("content", content, limits::JOB_BYTES))?;
        self.task.iter().try_for_each(|task| label("task", task))?;
        self.output.iter().try_for_each(|output| selector("output", output).map(drop))?;
        self.url.iter().try_for_each(validate_url)
    }
}

impl Output {
    fn validate(&self) -> Checked {
        let selector = selector("path", &self.path)?;
        if let Some(prefix) = &self.path_prefix {
            text("path_prefix", prefix, limits::PATH_BYTES)?;
            if selector.is_wildcard() && !selector.text().starts_with(&tidy(prefix)) {
                return Err(FieldError::new("path_prefix", "must be the start of path"));
            }
        }
        self.url.iter().try_for_each(validate_url)
    }
}

fn selector(field: &str, path: &str) -> Result<Selector, FieldError> {
    Selector::new(path).map_err(|error| FieldError::new(field, error))
}

pub(crate) fn validate_url(url: &Url) -> Checked {
    text("url", url.as_str(), limits::URL_BYTES)?;
    let is_plain = url.query().is_none() && url.fragment().is_none() && url.username().is_empty();
    let cause = match url.scheme() {
        "http" | "https" => return Ok(()),
        "s3" if url.host().is_none() || url.port().is_some() => "must have the form s3://BUCKET/KEY",
        "file" if url.host().is_some() => "must have the form file:///PATH, with three slashes",
        "s3" | "file" if !is_plain => "cannot hold a user, '?' or '#': write the last two as %3F and %23",
        // Once decoded, such a slash could spell a way out of the folder that the operator allows.
        "s3" | "file" if url.path().to_ascii_lowercase().contains("%2f") => "cannot hold an escaped slash",
        "s3" | "file" => return Ok(()),
        _ => "must start with http://, https://, s3:// or file://",
    };
    Err(FieldError::new("url", cause))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(list: &str, entries: Value) -> Checked {
        crate::json::parse::<JobSpec>(json!({"command": ["a"], list: entries}).to_string().as_bytes())?.validate_task()
    }

    #[test]
    fn every_kind_of_source_is_accepted() {
        let inputs = json!([
            {"path": "./a", "content": ""},
            {"path": "b/c", "blob": "AB".repeat(32), "executable": true},
            {"path": "d", "url": "https://example.org/d?v=1", "sha256": "ab".repeat(32)},
            {"path": "e", "task": "trim", "output": "*.fq"},
        ]);
        assert_eq!(check("inputs", inputs), Ok(()));
    }

    #[test]
    fn each_fault_names_its_field() {
        let cases = [
            ("inputs", json!({"path": "../a", "content": ""}), "path"),
            ("inputs", json!({"path": "/etc/a", "content": ""}), "path"),
            ("inputs", json!({"path": "a"}), "url"),
            ("inputs", json!({"path": "a", "content": "", "url": "s3://b/k"}), "url"),
            ("inputs", json!({"path": "a", "url": "ftp://example.org/a"}), "url"),
            ("inputs", json!({"path": "a", "url": "file:///data/..%2Fa"}), "url"),
            ("inputs", json!({"path": "a", "blob": "ab"}), "blob"),
            ("inputs", json!({"path": "a", "task": "trim"}), "output"),
            ("outputs", json!({"path": "."}), "path"),
            ("outputs", json!({"path": "a["}), "path"),
            ("outputs", json!({"path": "a/*", "path_prefix": "b"}), "path_prefix"),
        ];
        for (list, entry, field) in cases {
            assert_eq!(check(list, json!([entry])).unwrap_err().field, format!("{list}[0].{field}"), "{entry}");
        }
        let twice = json!([{"path": "a", "content": ""}, {"path": "./a", "content": ""}]);
        assert_eq!(check("inputs", twice).unwrap_err().field, "inputs[1].path");
    }
}
