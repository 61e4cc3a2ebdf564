//! Reads the batch script of `gridmoot submit SCRIPT`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gridmoot_api::limits::JOB_BYTES;
use gridmoot_api::script;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::config;

use crate::output;

/// Names on standard error each directive that the job does not honour.
pub fn import(path: &Path, arguments: &[String]) -> Result<JobSpec> {
    let shown = path.display();
    let hint = || format!("to run a program that the sites have, put -- before it: gridmoot submit -- {shown}");
    ensure!(path.exists(), "there is no script {shown}; {}", hint());
    ensure!(
        !path.extension().is_some_and(|ending| ["json", "toml"].iter().any(|data| ending.eq_ignore_ascii_case(data))),
        "{shown} is not a script: submit a job's JSON with --file, or a workflow with `gridmoot workflow submit`"
    );
    let length = path.metadata()?.len();
    ensure!(length <= JOB_BYTES as u64, "{shown} is over a script's limit of {JOB_BYTES} bytes; {}", hint());
    let text = config::read_text(path).map_err(|error| anyhow!("{error:#}; {}", hint()))?;
    ensure!(!text.trim().is_empty(), "{shown} is empty");
    // Read as one line, a script with old Mac line endings would lose its directives unnoticed.
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let imported = script::import(&name, &text, arguments).with_context(|| shown.to_string())?;
    for ignored in &imported.ignored {
        output::note(output::inert(&format!("{shown}, {ignored}")));
    }
    Ok(imported.spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_count_whatever_ends_their_lines() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for ending in ["\n", "\r\n", "\r"] {
            std::fs::write(&file, ["#!/bin/sh", "#SBATCH -c 2", "true"].join(ending)).unwrap();
            assert_eq!(import(file.path(), &[]).unwrap().resources.cpus, 2, "{ending:?}");
        }
    }
}
