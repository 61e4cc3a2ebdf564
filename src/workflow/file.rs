//! Reads a workflow's file, and the local files that it names.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gridmoot_api::spec::files::{Input, check_path};
use gridmoot_api::workflow::WorkflowSpec;
use gridmoot_platform::config;

use crate::member::upload::Uploads;

/// A workflow that is valid, and named after its file if it has no name.
pub async fn read(file: &Path) -> Result<(WorkflowSpec, Uploads)> {
    let mut spec: WorkflowSpec = if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        config::load(file)?
    } else {
        let parsed = gridmoot_api::json::parse(config::read_text(file)?.as_bytes());
        parsed.with_context(|| format!("{} does not end in .toml, and is not a workflow in JSON", file.display()))?
    };
    let uploads = read_local_inputs(&mut spec, file.parent().unwrap_or(file)).await?;
    spec.validate().with_context(|| format!("{} is not a valid workflow", file.display()))?;
    spec.name = spec.name.or_else(|| Some(file.file_stem()?.to_str()?.into()));
    Ok((spec, uploads))
}

/// An input that has a path and no source is the file or folder at that path in `folder`.
async fn read_local_inputs(spec: &mut WorkflowSpec, folder: &Path) -> Result<Uploads> {
    let (mut uploads, mut read) = (Uploads::default(), HashMap::new());
    for (name, task) in &mut spec.tasks {
        let is_local = |input: &mut Input| {
            *input == Input { path: input.path.clone(), executable: input.executable, ..Input::default() }
        };
        for Input { path, executable, .. } in Vec::from_iter(task.inputs.extract_if(.., is_local)) {
            if !read.contains_key(&path) {
                let files = async {
                    check_path(&path)?;
                    ensure!(!path.starts_with('/'), "its path must be relative to the workflow's folder");
                    uploads.add(&folder.join(&path), &path).await
                };
                let files = files.await.with_context(|| format!("tasks.{name}.inputs: the local input {path:?}"))?;
                read.insert(path.clone(), files);
            }
            let files = read[&path].iter().cloned();
            task.inputs.extend(files.map(|file| Input { executable: executable || file.executable, ..file }));
        }
    }
    Ok(uploads)
}
