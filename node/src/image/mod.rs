//! Turns a step that names an image into the command that runs it there.

mod container;
mod host;
mod mounts;

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io;
use std::path::PathBuf;

use gridmoot_api::spec::capability::Engine;
use gridmoot_api::spec::{JobSpec, Step};
use serde::{Deserialize, Serialize};

pub use self::host::probe as probe_host;
use crate::account::CLEAN_PATH;
use crate::runner::Environment;
use crate::spool::open_plain;
use crate::staging::Layout;

const PROGRESS: &str = "/run/gridmoot-progress";
/// The variables whose paths are different inside an image.
const PLACES: [(&str, &str); 3] = [("HOME", Layout::HOME), ("TMPDIR", "/tmp"), ("GRIDMOOT_PROGRESS", PROGRESS)];

/// How a site runs images: the `[images]` table of its configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Images {
    pub engine: Engine,
    /// The images that jobs may name.
    pub names: Vec<String>,
    /// Folders of the node that images see under the same path, and may change.
    #[serde(default)]
    pub mounts: Vec<PathBuf>,
    /// The same, for reading only.
    #[serde(default)]
    pub read_only: Vec<PathBuf>,
}

/// A command that is ready to start on the node.
pub(crate) struct Launch {
    pub command: Vec<String>,
    pub environment: Environment,
    /// To be run afterwards, for an engine whose containers outlive the command that started them.
    pub clean_up: Option<Vec<String>>,
}

/// One step, about to run in its image.
pub(crate) struct ImageStep<'a> {
    pub images: &'a Images,
    pub spec: &'a JobSpec,
    pub step: &'a Step,
    pub image: &'a str,
    pub layout: &'a Layout,
    /// Unique among the containers on the node.
    pub name: String,
    /// The file that the job may tell its progress in.
    pub progress: PathBuf,
}

impl ImageStep<'_> {
    pub fn launch(&self, mut environment: Environment) -> io::Result<Launch> {
        open_plain(&self.progress, OpenOptions::new().create(true).append(true))?;
        let engine = self.images.engine;
        let program = locate(engine, environment.get(OsStr::new("PATH")).map(AsRef::as_ref))?;
        let mut launch = match engine {
            Engine::Host => {
                environment.extend(self.variables(&environment));
                Launch { command: self.host_arguments()?, environment, clean_up: None }
            }
            Engine::Apptainer => self.in_apptainer(environment)?,
            Engine::Podman | Engine::Docker => self.in_container(environment)?,
        };
        for command in launch.clean_up.iter_mut().chain([&mut launch.command]) {
            command.insert(0, program.clone());
        }
        Ok(launch)
    }

    fn workdir(&self) -> String {
        Layout::in_image(self.step.workdir.as_deref().unwrap_or_default()).display().to_string()
    }

    /// What the step sees of `environment`: Gridmoot's variables and the job's, but not the node's.
    fn variables(&self, environment: &Environment) -> Environment {
        let is_ours =
            |name: &str| name.starts_with("GRIDMOOT_") || ["OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"].contains(&name);
        let mut variables = environment.clone();
        variables.retain(|name, _| name.to_str().is_some_and(is_ours));
        variables.extend(PLACES.map(|(name, value)| (name.into(), value.into())));
        variables.extend(self.spec.env.iter().chain(&self.step.env).map(|(name, value)| (name.into(), value.into())));
        variables
    }
}

fn locate(engine: Engine, path: Option<&OsStr>) -> io::Result<String> {
    let name = if engine == Engine::Host { "bwrap".into() } else { engine.to_string() };
    let found = which::which_in(&name, path, "/").or_else(|_| which::which_in(&name, Some(CLEAN_PATH), "/"));
    let missing = |_| io::Error::other(format!("the site runs images with {name}, which is not installed on the node"));
    found.map(|program| program.display().to_string()).map_err(missing)
}
