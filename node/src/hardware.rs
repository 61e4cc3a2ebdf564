//! What this machine has to offer.

use std::io;

use gridmoot_api::summary::{Hardware, Room};
use procfs::{CpuInfo, Current, Meminfo};

pub fn detect() -> io::Result<Hardware> {
    let processors = CpuInfo::current().map_err(io::Error::other)?;
    let mhz = processors.get_field(0, "cpu MHz").and_then(|mhz| mhz.parse::<f64>().ok());
    let flags = processors.flags(0).unwrap_or_default();
    let features = [("avx", "avx"), ("avx2", "avx2"), ("avx512f", "avx512")];
    Ok(Hardware {
        arch: std::env::consts::ARCH.into(),
        os: std::env::consts::OS.into(),
        vendor: processors.vendor_id(0).unwrap_or_default().into(),
        mhz: mhz.unwrap_or_default() as u32,
        features: features.iter().filter(|(flag, _)| flags.contains(flag)).map(|&(_, name)| name.into()).collect(),
        size: Room {
            cpus: std::thread::available_parallelism()?.get() as u32,
            memory_mb: Meminfo::current().map_err(io::Error::other)?.mem_total >> 20,
            ..Room::default()
        },
        ..Hardware::default()
    })
}
