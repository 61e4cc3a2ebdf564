//! Benchmarks of the live services, each beside its peers in the same run.
//!
//! `cargo bench` runs them all, and `cargo bench -- NAME` those whose name holds NAME. Slurm is measured under root,
//! and HyperQueue if `hq` is on the `PATH`.

mod fidelity;
mod history;
mod latency;
mod load;
mod peers;
mod scale;
mod submissions;
#[path = "../../tests/e2e/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the benchmarks use part of the tests' harness")]
mod support;
mod throughput;
mod workflows;

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// The CPUs that every system advertises.
const CPUS: u32 = 16;

type Benchmark = fn() -> LocalBoxFuture<'static, ()>;

const BENCHMARKS: [(&str, Benchmark); 7] = [
    ("submissions", || submissions::run().boxed_local()),
    ("latency", || latency::run().boxed_local()),
    ("throughput", || throughput::run().boxed_local()),
    ("workflows", || workflows::run().boxed_local()),
    ("scale", || scale::run().boxed_local()),
    ("history", || history::run().boxed_local()),
    ("fidelity", || fidelity::run_all().boxed_local()),
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, benchmark) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|part| name.contains(part)) {
            println!("\n{name}");
            benchmark().await;
        }
    }
}

fn figure(what: &str, value: f64, unit: &str) {
    println!("  {what:<62}{value:>10.1} {unit}");
}

/// A peer's figure, and how many times better Gridmoot's is.
fn peer_figure(what: &str, value: f64, unit: &str, ratio: f64) {
    figure(what, value, &format!("{unit:<8} Gridmoot: {ratio:.1}x"));
}

fn percentile_ms(times: &mut [Duration], share: f64) -> f64 {
    times.sort_unstable();
    times[((times.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e3
}
