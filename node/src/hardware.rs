//! What this machine has to offer.

use std::io;

use procfs::{CpuInfo, Current, Meminfo};
use serde::{Deserialize, Serialize};

/// One machine's size and kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    pub cpus: u32,
    pub memory_mb: u64,
    pub arch: String,
    pub os: String,
    pub vendor: String,
    /// 0 where the kernel does not say.
    pub mhz: u32,
}

impl Hardware {
    pub fn detect() -> io::Result<Self> {
        let processors = CpuInfo::current().map_err(io::Error::other)?;
        let mhz = processors.get_field(0, "cpu MHz").and_then(|mhz| mhz.parse::<f64>().ok());
        Ok(Self {
            cpus: std::thread::available_parallelism()?.get() as u32,
            memory_mb: Meminfo::current().map_err(io::Error::other)?.mem_total >> 20,
            arch: std::env::consts::ARCH.into(),
            os: std::env::consts::OS.into(),
            vendor: processors.vendor_id(0).unwrap_or("unknown").into(),
            mhz: mhz.unwrap_or_default() as u32,
        })
    }
}
