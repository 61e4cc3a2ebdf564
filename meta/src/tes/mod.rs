//! GA4GH TES 1.1 as a face on the native job: a task is a job whose executors are its steps.

pub mod intake;
pub mod listing;
pub mod model;
pub mod view;

use std::time::Duration;

use gridmoot_api::spec::JobSpec;
use serde::{Deserialize, Serialize};

use self::model::{Labels, Resources};

/// The `[tes]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TesConfig {
    /// Of a task that gives none. TES has no field for it, so most give none.
    #[serde(with = "humantime_serde")]
    pub walltime: Duration,
}

impl Default for TesConfig {
    fn default() -> Self {
        Self { walltime: Duration::from_secs(86_400) }
    }
}

/// What a task says that its job has no field for. It travels in one of the job's annotations.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Notes {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    /// As given, less the backend parameters that are not supported.
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Resources>,
    /// Empty if none has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<Labels>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outputs: Vec<Labels>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Notes {
    const ANNOTATION: &str = "tes";

    fn of(spec: &JobSpec) -> Self {
        spec.annotations.get(Self::ANNOTATION).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}
