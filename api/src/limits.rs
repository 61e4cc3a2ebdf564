//! The stated limits on what a client may send. Each is set well above real use.

/// Bytes in one job's JSON.
pub const JOB_BYTES: usize = 1 << 20;
/// Bytes in one argument or environment entry: Linux refuses to start a program with more.
pub const ARGUMENT_BYTES: usize = 128 * 1024 - 1;
/// Arguments in a command.
pub const ARGUMENTS: usize = 10_000;
/// Entries in `env`, `params`, or a list under `requires`.
pub const ENTRIES: usize = 1_000;
/// Bytes in a name, an app, a feature or an idempotency key.
pub const LABEL_BYTES: usize = 255;
/// CPUs or GPUs on one node.
pub const UNITS_PER_NODE: u32 = 1_000_000;
/// Nodes in one job.
pub const NODES: u32 = 100_000;
/// Memory or disk on one node: a petabyte.
pub const MEGABYTES_PER_NODE: u64 = 1 << 30;
/// Walltime: a year.
pub const WALLTIME_S: u32 = 366 * 86_400;
/// Retries of one job.
pub const RETRIES: u32 = 100;
/// The largest priority, and the negative of the smallest.
pub const PRIORITY: i32 = 1_000;
/// Jobs in one page of a list.
pub const PAGE_JOBS: u32 = 1_000;
/// Bytes kept of a job's standard output, and again of its standard error.
pub const LOG_BYTES: u64 = 64 << 20;
/// Files that go into one job, and again files that come out of it, with folders counted file by file.
pub const FILES: usize = 10_000;
/// Bytes in the path of a job's file.
pub const PATH_BYTES: usize = 1_024;
/// Bytes in the URL of an input or an output.
pub const URL_BYTES: usize = 8_192;
/// Elements in one array, and the largest index.
pub const ARRAY_ELEMENTS: u32 = 1_000_000;
/// Tasks in one workflow.
pub const WORKFLOW_TASKS: usize = 250_000;
/// Dependencies in one workflow.
pub const WORKFLOW_EDGES: usize = 1_000_000;
/// Jobs in one workflow, with each element of its arrays counted.
pub const WORKFLOW_ELEMENTS: usize = 20_000_000;
/// Bytes in one workflow's JSON.
pub const WORKFLOW_BYTES: usize = 64 << 20;
/// Bytes in one task's JSON, once each input names the job that makes it.
pub const TASK_BYTES: usize = 4 * JOB_BYTES;
/// Steps in one job.
pub const STEPS: usize = 1_000;
