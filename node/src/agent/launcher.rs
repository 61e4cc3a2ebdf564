//! How a job reaches its other nodes: a host file, and a command that stands in for `ssh`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use gridmoot_api::client::Client;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::spec::JobSpec;
use uuid::Uuid;

use super::Shared;
use super::protocol::{FIRST_LAUNCH, Gang, Launch, Launched};
use super::uplink::Uplink;

const URL: &str = "GRIDMOOT_LAUNCH_URL";
const TOKEN: &str = "GRIDMOOT_LAUNCH_TOKEN";
const CA_FILE: &str = "GRIDMOOT_LAUNCH_CA_FILE";

/// Writes the host file, and adds to the job's variables those that the launcher and Open MPI read.
pub(super) async fn equip(
    shared: &Shared,
    id: AttemptId,
    gang: &Gang,
    env: &mut BTreeMap<String, String>,
) -> Result<()> {
    let hosts: String = gang.seats.iter().map(|seat| format!("{}\n", seat.address)).collect();
    let host_file = shared.folder.write_host_file(id, &hosts)?.display().to_string();
    let launcher = format!("{} launch", shared.folder.program().await?.display());
    let mut seen = std::collections::HashSet::new();
    let nodes: Vec<&str> = gang.seats.iter().map(|seat| seat.node.as_str()).filter(|node| seen.insert(*node)).collect();
    let ours = [
        ("GRIDMOOT_NODES", nodes.join(" ")),
        ("GRIDMOOT_HOSTFILE", host_file.clone()),
        ("GRIDMOOT_LAUNCHER", launcher.clone()),
        (URL, shared.uplink.url().to_string()),
        (TOKEN, gang.token.clone()),
        ("OMPI_MCA_orte_default_hostfile", host_file),
        // Open MPI's daemon on every node insists on finding the first word, though it launches nothing.
        ("OMPI_MCA_plm_rsh_agent", format!("/usr/bin/env {launcher}")),
        // A node that is listed once has one CPU to give, and not all of its cores.
        ("OMPI_MCA_orte_set_default_slots", "1".into()),
        // Only the first node has the launcher.
        ("OMPI_MCA_plm_rsh_no_tree_spawn", "1".into()),
        // A launch ends with its command, so the daemons must not detach themselves.
        ("OMPI_MCA_orte_leave_session_attached", "1".into()),
        // Open MPI asks which shell reads launched commands, and a job's account may have none.
        ("SHELL", "/bin/sh".into()),
        // Open MPI would bind every job to a node's first cores.
        ("OMPI_MCA_hwloc_base_binding_policy", "none".into()),
    ];
    let authority = shared.folder.ca_file.iter().map(|file| (CA_FILE, file.display().to_string()));
    // Left to itself, Open MPI fills one node after another.
    let is_interleaved = gang.seats.chunk_by(|a, b| a == b).count() > nodes.len();
    let by_line = is_interleaved.then(|| ("OMPI_MCA_rmaps", "seq".into()));
    for (name, value) in ours.into_iter().chain(authority).chain(by_line) {
        env.entry(name.into()).or_insert(value);
    }
    Ok(())
}

/// Has a launched command run in the job's folder on this node, as one run by `ssh` does in its home.
pub(super) fn enter(folder: &Path, launched: &mut JobSpec) {
    let folder = folder.display().to_string();
    launched.command.splice(..0, ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#, &folder].map(String::from));
    launched.env.entry("HOME".into()).or_insert(folder);
}

/// Has a shell on another of the calling job's nodes run `words`, as `ssh` would, and copies its output here.
pub async fn launch(node: String, words: &[String]) -> Result<Ending> {
    let variable = |name| std::env::var(name).context("only the command of a job with several nodes can launch");
    let ca_pem = std::env::var_os(CA_FILE).map(std::fs::read).transpose()?;
    let uplink = Uplink::new(Client::new(variable(URL)?.parse()?, &variable(TOKEN)?, ca_pem.as_deref())?);
    let number = Uuid::new_v4().as_fields().0 | FIRST_LAUNCH;
    let command = vec!["/bin/sh".into(), "-c".into(), words.join(" ")];
    let mut launch = Launch { number, node, command, offsets: [0; 2] };
    loop {
        let Launched { output, ending } = uplink.post(&["launches"], &launch).await?;
        for chunk in output {
            let (offset, mut sink): (_, Box<dyn Write>) = match chunk.stream {
                LogStream::Stdout => (&mut launch.offsets[0], Box::new(std::io::stdout())),
                LogStream::Stderr => (&mut launch.offsets[1], Box::new(std::io::stderr())),
            };
            sink.write_all(&chunk.bytes).and_then(|()| sink.flush())?;
            *offset += chunk.bytes.len() as u64;
        }
        if let Some(ending) = ending {
            return Ok(ending);
        }
    }
}
