//! Reads a workflow's file.

use std::path::Path;

use anyhow::{Context, Result};
use gridmoot_api::workflow::WorkflowSpec;
use gridmoot_platform::config;

/// A workflow that is valid, and named after its file if it has no name.
pub fn read(file: &Path) -> Result<WorkflowSpec> {
    let mut spec: WorkflowSpec = if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        config::load(file)?
    } else {
        let parsed = gridmoot_api::json::parse(config::read_text(file)?.as_bytes());
        parsed.with_context(|| format!("{} does not end in .toml, and is not a workflow in JSON", file.display()))?
    };
    spec.validate().with_context(|| format!("{} is not a valid workflow", file.display()))?;
    spec.name = spec.name.or_else(|| Some(file.file_stem()?.to_str()?.into()));
    Ok(spec)
}
