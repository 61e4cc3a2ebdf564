//! MetaCentrum's `.machines` files: one cluster on each line.

use std::path::Path;

use super::fields::{self, count, number};
use super::lines::Lines;
use super::{Fault, TraceError, swf};

/// Each size gets a copy of the rest of its line.
const MOST_SIZES: usize = 32;

/// A cluster of like nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub name: String,
    pub nodes: u32,
    pub cpus_per_node: u32,
    pub memory_mb_per_node: u64,
    /// Relative to the others in its file; 1 where the file gives `mhz` instead.
    pub speed: f64,
    pub mhz: Option<u32>,
    pub processor: Option<String>,
    pub os: Option<String>,
    pub features: Vec<String>,
}

/// Reads lines of `id name nodes CPUs speed KB`, or of `id name MHz KB processor OS features nodes CPUs sizes ...`.
/// A cluster with nodes of several sizes becomes one machine for each size.
pub fn read(path: &Path) -> Result<Vec<Machine>, TraceError> {
    Lines::read(path, |lines| {
        let mut machines = Vec::new();
        while let Some(line) = lines.next()? {
            let is_numbered = line.starts_with(|first: char| first.is_ascii_digit());
            let is_title = machines.is_empty() && !is_numbered && fields::is_title(line);
            if !swf::is_comment(line) && !is_title {
                read_line(&line.split_whitespace().collect::<Vec<_>>(), &mut machines)?;
            }
        }
        Ok(machines)
    })
}

fn read_line(field: &[&str], machines: &mut Vec<Machine>) -> Result<(), Fault> {
    let megabytes = |kb| number("the memory", kb).map(|kb| kb.unwrap_or(0) as u64 / 1024);
    match *field {
        [_, name, nodes, cpus, speed, kb] => machines.push(Machine {
            name: name.into(),
            nodes: count("the number of nodes", nodes)?,
            cpus_per_node: count("the CPUs per node", cpus)?,
            memory_mb_per_node: megabytes(kb)?,
            speed: (speed.parse().ok().filter(|speed: &f64| speed.is_normal() && *speed > 0.0))
                .ok_or_else(|| Fault::value("the speed", speed, "a number above 0"))?,
            ..Machine::default()
        }),
        [_, name, mhz, kb, processor, os, features, nodes, _, sizes, ..] => {
            let mut sizes = sizes.split(',').map(|cpus| count("a node's CPUs", cpus)).collect::<Result<Vec<_>, _>>()?;
            sizes.truncate(count("the number of nodes", nodes)? as usize);
            sizes.sort_unstable();
            if sizes.chunk_by(u32::eq).count() > MOST_SIZES {
                return Err(Fault::value("the cluster", name, "of at most 32 sizes of node"));
            }
            for like in sizes.chunk_by(u32::eq) {
                machines.push(Machine {
                    name: if like.len() == sizes.len() { name.into() } else { format!("{name}-{}", like[0]) },
                    nodes: like.len() as u32,
                    cpus_per_node: like[0],
                    memory_mb_per_node: megabytes(kb)?,
                    speed: 1.0,
                    mhz: Some(count("the clock rate", mhz)?),
                    processor: Some(processor.into()),
                    os: Some(os.into()),
                    features: features.split(',').map(String::from).collect(),
                });
            }
        }
        _ => return Err(Fault::FieldCount { expected: 6, found: field.len() }),
    }
    Ok(())
}
