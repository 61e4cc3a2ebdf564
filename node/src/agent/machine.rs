//! What the agent says of its machine: its make, a short benchmark, and its load.

use std::hint::black_box;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gridmoot_api::cluster::{Machine, NodeLoad};
use procfs::{CpuInfo, Current, CurrentSI, KernelStats, LoadAverage, Meminfo, ProcResult};

use super::Config;

/// The steps a second that count as speed 1. Only ratios between nodes matter.
const REFERENCE_STEPS_PER_S: f64 = 1e8;
const BENCHMARK_STEPS: usize = 200_000;
const BENCHMARK_ROUNDS: usize = 20;
/// Counters that are read sooner again than this have hardly moved.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(1);

pub fn describe(config: &Config) -> Result<Machine> {
    let mut hardware = crate::hardware::detect().context("cannot read this machine's hardware")?;
    hardware.size.cpus = config.cpus.unwrap_or(hardware.size.cpus);
    hardware.size.memory_mb = config.memory_mb.unwrap_or(hardware.size.memory_mb);
    hardware.size.gpus = config.gpus;
    hardware.features.extend(config.features.iter().cloned());
    hardware.speed = config.speed.unwrap_or_else(benchmark);
    let model = || Some(CpuInfo::current().ok()?.model_name(0)?.to_owned());
    let stated_speed = || Some(format!("speed {}", config.speed?));
    let class = config.class.clone().or_else(stated_speed).or_else(model).unwrap_or_else(|| hardware.arch.clone());
    let address = match config.address {
        Some(address) => address,
        None => {
            address_towards(config.site.url()).context("cannot tell this node's address: give it with --address")?
        }
    };
    Ok(Machine { hardware, class, address, allows_exec: config.allow_exec })
}

/// Connecting a datagram socket picks a route, and sends nothing.
fn address_towards(site: &url::Url) -> Result<IpAddr> {
    let site = *site.socket_addrs(|| None)?.first().context("the site broker's name has no address")?;
    let any: IpAddr = if site.is_ipv4() { [0u8; 4].into() } else { [0u8; 16].into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0))?;
    socket.connect(site)?;
    Ok(socket.local_addr()?.ip())
}

/// Integer, floating-point and cache work on one core. The quickest of many short rounds is the least disturbed.
fn benchmark() -> f32 {
    let mut table = vec![1.0f64; 1 << 17];
    let round = |_| {
        let (began, mut state, mut sum) = (Instant::now(), 1u64, 0.0f64);
        for _ in 0..BENCHMARK_STEPS {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let cell = &mut table[(state >> 47) as usize];
            sum = (sum + *cell).sqrt();
            *cell = sum;
        }
        black_box(sum);
        began.elapsed().as_secs_f64()
    };
    let quickest = (0..BENCHMARK_ROUNDS).map(round).fold(f64::INFINITY, f64::min);
    (BENCHMARK_STEPS as f64 / quickest / REFERENCE_STEPS_PER_S) as f32
}

/// Turns the kernel's counters into rates.
#[derive(Default)]
pub struct LoadMeter {
    before: Option<Counters>,
    load: NodeLoad,
}

struct Counters {
    at: Instant,
    busy_ticks: u64,
    idle_ticks: u64,
    network_bytes: u64,
}

impl LoadMeter {
    pub fn read(&mut self) -> NodeLoad {
        if self.before.as_ref().is_none_or(|before| before.at.elapsed() >= SHORTEST_SAMPLE)
            && let Err(error) = self.sample()
        {
            tracing::debug!(%error, "cannot read the load");
        }
        self.load
    }

    fn sample(&mut self) -> ProcResult<()> {
        let (kernel, memory) = (KernelStats::current()?, Meminfo::current()?);
        let interfaces = procfs::net::dev_status()?.into_values().filter(|interface| interface.name != "lo");
        let now = Counters {
            at: Instant::now(),
            busy_ticks: kernel.total.user + kernel.total.nice + kernel.total.system,
            idle_ticks: kernel.total.idle + kernel.total.iowait.unwrap_or_default(),
            network_bytes: interfaces.map(|interface| interface.recv_bytes + interface.sent_bytes).sum(),
        };
        if let Some(before) = &self.before {
            let busy = now.busy_ticks.saturating_sub(before.busy_ticks) as f64;
            self.load.cpu_busy = busy / (busy + now.idle_ticks.saturating_sub(before.idle_ticks) as f64).max(1.0);
            let bytes = now.network_bytes.saturating_sub(before.network_bytes) as f64;
            self.load.network_bytes_per_s = bytes / (now.at - before.at).as_secs_f64();
        }
        let runnable = f64::from(LoadAverage::current()?.one);
        self.load.cpu_available = (kernel.cpu_time.len() as f64 / (runnable + 1.0)).min(1.0);
        self.load.memory_used_mb =
            memory.mem_total.saturating_sub(memory.mem_available.unwrap_or(memory.mem_free)) >> 20;
        self.before = Some(now);
        Ok(())
    }
}
