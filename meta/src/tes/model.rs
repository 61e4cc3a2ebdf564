//! The documents of TES. Clients fail on fields that they do not know, so there are no others, and unset ones are left out.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use gridmoot_api::id::JobId;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

/// Defines a document whose fields are all optional. A client may send `null` for any.
macro_rules! document {
    ($(#[$about:meta])* $name:ident { $($(#[$rule:meta])* $field:ident: $kind:ty),+ $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        #[schema(as = tes::$name)]
        pub struct $name {
            $($(#[$rule])* #[serde(default, skip_serializing_if = "Option::is_none")] pub $field: Option<$kind>,)+
        }
    };
}

document!(Task {
    #[serde(deserialize_with = "read_only")]
    #[schema(read_only)]
    id: JobId,
    #[serde(deserialize_with = "read_only")]
    #[schema(read_only)]
    state: State,
    name: String,
    description: String,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    resources: Resources,
    executors: Vec<Executor>,
    volumes: Vec<String>,
    tags: BTreeMap<String, Option<String>>,
    #[serde(deserialize_with = "read_only")]
    #[schema(read_only)]
    logs: Vec<TaskLog>,
    #[serde(deserialize_with = "read_only")]
    #[schema(read_only)]
    creation_time: DateTime<Utc>,
});

document!(Input {
    name: String,
    description: String,
    url: String,
    path: String,
    r#type: FileType,
    content: String,
    streamable: bool,
});

document!(Output {
    name: String,
    description: String,
    url: String,
    path: String,
    path_prefix: String,
    r#type: FileType,
});

document!(
    /// The fields of an input or an output that change nothing.
    Labels {
        name: String,
        description: String,
        r#type: FileType,
        streamable: bool,
    }
);

document!(Resources {
    cpu_cores: u32,
    preemptible: bool,
    ram_gb: f64,
    disk_gb: f64,
    zones: Vec<String>,
    backend_parameters: BTreeMap<String, Value>,
    backend_parameters_strict: bool,
});

document!(Executor {
    image: String,
    command: Vec<String>,
    workdir: String,
    stdin: String,
    stdout: String,
    stderr: String,
    env: BTreeMap<String, String>,
    ignore_error: bool,
});

document!(TaskLog {
    logs: Vec<ExecutorLog>,
    metadata: BTreeMap<String, String>,
    start_time: DateTime<Utc>,
    end_time: DateTime<Utc>,
    outputs: Vec<OutputFileLog>,
    system_logs: Vec<String>,
});

document!(ExecutorLog { start_time: DateTime<Utc>, end_time: DateTime<Utc>, stdout: String, stderr: String, exit_code: i32 });

document!(OutputFileLog { url: String, path: String, size_bytes: String });

document!(TaskList {
    tasks: Vec<Task>,
    next_page_token: String,
});

/// A client may send back a task that it has read.
fn read_only<'de, D: serde::Deserializer<'de>, T>(value: D) -> Result<Option<T>, D::Error> {
    IgnoredAny::deserialize(value).map(|_| None)
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = tes::FileType)]
pub enum FileType {
    #[default]
    File,
    Directory,
}

/// Only those of TES 1.0 are ever sent, as some clients know no others.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = tes::State)]
pub enum State {
    Unknown,
    Queued,
    Initializing,
    Running,
    Paused,
    Complete,
    ExecutorError,
    SystemError,
    Canceled,
    Preempted,
    Canceling,
}

/// How much of a task to send.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schema(as = tes::View)]
pub enum View {
    #[default]
    Minimal,
    Basic,
    Full,
}
