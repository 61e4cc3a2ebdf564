//! Jobs of `/bin/true` a second, from the command that submits an array of them until all have ended.

use std::time::Instant;

use crate::peers::{self, HyperQueue};
use crate::support::{Federation, eventually};
use crate::{CPUS, figure, peer_figure};

const JOBS: u32 = 5_000;
const JOBS_FOR_SLURM: u32 = 300;

pub async fn run() {
    let federation = Federation::up(1, CPUS).await;
    let array = async |count: u32| {
        let submit = ["submit", "--wait", "--array", &count.to_string(), "--", "/bin/true"];
        per_second(count, async { federation.cli(&submit).ok() }).await
    };
    let ours = array(JOBS).await;
    figure(&format!("array of {JOBS}"), ours, "jobs/s");
    figure(&format!("array of {}", JOBS * 10), array(JOBS * 10).await, "jobs/s");
    drop(federation);

    if let Some(hq) = HyperQueue::start().await {
        let submit =
            ["submit", "--wait", "--array", &format!("1-{JOBS}"), "--stdout=none", "--stderr=none", "/bin/true"];
        let theirs = per_second(JOBS, async { hq.run(&submit) }).await;
        peer_figure(&format!("HyperQueue, array of {JOBS}, output discarded"), theirs, "jobs/s", ours / theirs);
        let keeping = [&submit[..4], &submit[6..]].concat();
        let theirs = per_second(JOBS, async { hq.run(&keeping) }).await;
        peer_figure(&format!("HyperQueue, array of {JOBS}, output kept"), theirs, "jobs/s", ours / theirs);
    }
    if let Some(slurm) = peers::slurm() {
        let array = async {
            slurm.shell(&format!("sbatch -o /dev/null --array 1-{JOBS_FOR_SLURM} --wrap /bin/true"));
            eventually("the queue is empty", async || slurm.shell("squeue -h").is_empty().then_some(())).await
        };
        let theirs = per_second(JOBS_FOR_SLURM, array).await;
        peer_figure(&format!("Slurm, array of {JOBS_FOR_SLURM}"), theirs, "jobs/s", ours / theirs);
    }
}

async fn per_second<T>(jobs: u32, work: impl Future<Output = T>) -> f64 {
    let start = Instant::now();
    work.await;
    f64::from(jobs) / start.elapsed().as_secs_f64()
}
