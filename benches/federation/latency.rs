//! The median time from submitting a job to an idle system until its command reads the clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::peers::{self, HyperQueue};
use crate::support::{Federation, command, eventually, folder, output, submit};
use crate::{CPUS, figure, peer_figure, percentile_ms};

const CLOCK: [&str; 2] = ["date", "+%s%N"];

pub async fn run() {
    let federation = Federation::up(1, CPUS).await;
    let by_rest = async |federation: &Federation| {
        output(&federation.member, submit(&federation.member, &command(&CLOCK)).await).await
    };
    figure("built-in scheduler, by REST", median_ms(100, async || by_rest(&federation).await).await, "ms");
    let by_cli = median_ms(100, async || federation.cli(&["submit", "--wait", "--", CLOCK[0], CLOCK[1]]).ok()).await;
    figure("built-in scheduler, by gridmoot submit", by_cli, "ms");
    drop(federation);

    if let Some(hq) = HyperQueue::start().await {
        let run = async || {
            hq.run(&["submit", "--wait", CLOCK[0], CLOCK[1]]);
            hq.run(&["job", "cat", "last", "stdout"])
        };
        let theirs = median_ms(100, run).await;
        peer_figure("HyperQueue, by hq submit", theirs, "ms", theirs / by_cli);
    }

    let Some(slurm) = peers::slurm() else { return };
    let federation = Federation::up(0, CPUS).await;
    let _site = federation.add_site("slurm", |site| _ = site.arg("--vo=demo").envs(slurm.variables.clone())).await;
    let ours = median_ms(30, async || by_rest(&federation).await).await;
    figure("Slurm through Gridmoot, by REST", ours, "ms");
    let directly = async || {
        let folder = folder(0o700);
        let file = folder.path().join("out");
        slurm.shell(&format!("exec sbatch -o {} --wrap '{}'", file.display(), CLOCK.join(" ")));
        eventually("it prints", async || std::fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n'))).await
    };
    let theirs = median_ms(30, directly).await;
    peer_figure("Slurm directly, by sbatch", theirs, "ms", theirs / ours);
}

/// `run` gives what the job printed.
async fn median_ms(count: u64, run: impl AsyncFn() -> String) -> f64 {
    let mut delays = Vec::new();
    for round in 0..count {
        // Uneven pauses keep the submissions out of step with any scheduler's timer.
        tokio::time::sleep(Duration::from_millis(30 + round * 2_377 % (3_000 / count * 10))).await;
        let submitted = SystemTime::now();
        let started = UNIX_EPOCH + Duration::from_nanos(run().await.trim().parse().unwrap());
        delays.push(started.duration_since(submitted).unwrap());
    }
    percentile_ms(&mut delays, 0.5)
}
