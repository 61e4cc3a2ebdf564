//! Authenticated, durable submissions a second, while the jobs are being run.

use crate::peers::SlurmRest;
use crate::support::Federation;
use crate::{CPUS, figure, load, peer_figure, percentile_ms};

const NATIVE: (&str, &str, &str) = ("REST", "v1/jobs", r#"{"command": ["sleep", "1"]}"#);
/// The job that the task becomes. Running it costs the site more than a plain one.
const IN_IMAGE: (&str, &str, &str) =
    ("REST, the same job as TES", "v1/jobs", r#"{"steps": [{"image": "alpine", "command": ["sleep", "1"]}]}"#);
const TES: (&str, &str, &str) =
    ("TES", "ga4gh/tes/v1/tasks", r#"{"executors": [{"image": "alpine", "command": ["sleep", "1"]}]}"#);
const SLURM: &str = r##"{"script": "#!/bin/sh\nsleep 1", "job": {"environment": {"PATH": "/bin"},
    "current_working_directory": "/tmp", "standard_output": "/dev/null"}}"##;

pub async fn run() {
    for (clients, total, total_for_slurm) in [(2, 10_000, 2_000), (64, 200_000, 3_200)] {
        let native = gridmoot(NATIVE, clients, total).await;
        gridmoot(TES, clients, total).await;
        gridmoot(IN_IMAGE, clients, total).await;
        if let Some(slurm) = SlurmRest::start().await {
            let rate = load::post(&slurm.submit_url, &slurm.headers, SLURM, clients, total_for_slurm).await.per_second;
            peer_figure(&format!("slurmrestd, {clients} clients"), rate, "jobs/s", native / rate);
        }
    }
}

async fn gridmoot((interface, route, body): (&str, &str, &str), clients: usize, total: usize) -> f64 {
    let federation = Federation::up(1, CPUS).await;
    let url = federation.member.url().join(route).unwrap();
    let mut outcome = load::post(&url, &load::authorization(&federation), body, clients, total).await;
    let p99 = percentile_ms(&mut outcome.latencies, 0.99);
    figure(&format!("{interface}, {clients} clients"), outcome.per_second, &format!("jobs/s   p99: {p99:.1} ms"));
    outcome.per_second
}
