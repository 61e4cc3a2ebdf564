//! Runs an operator's command under the agent's own account.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use gridmoot_api::cluster::{EXEC_OUTPUT_BYTES, ExecOutcome};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

pub async fn run(command: &[String], timeout_s: u32) -> Result<ExecOutcome> {
    let (program, arguments) = command.split_first().context("the command is empty")?;
    tracing::info!(?command, "running an operator's command");
    let mut child = Command::new(program);
    child.args(arguments).process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = child.spawn().with_context(|| format!("cannot run {program}"))?;
    let group = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
    let (out, err) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");

    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    // The command is waited for last, so that its group's number is still its own if the time runs out.
    let finish = async {
        tokio::try_join!(keep_start(out, &mut stdout), keep_start(err, &mut stderr))?;
        child.wait().await
    };
    let (exit_code, error) = match tokio::time::timeout(Duration::from_secs(timeout_s.into()), finish).await {
        Ok(status) => status.map(|status| (status.code().or(status.signal().map(|signal| 128 + signal)), None))?,
        Err(_) => {
            killpg(group, Signal::SIGKILL).ok();
            (None, Some(format!("timed out after {timeout_s} s")))
        }
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Ok(ExecOutcome { exit_code, error, stdout: text(stdout), stderr: text(stderr) })
}

async fn keep_start(mut pipe: impl AsyncRead + Unpin, kept: &mut Vec<u8>) -> std::io::Result<()> {
    (&mut pipe).take(EXEC_OUTPUT_BYTES as u64).read_to_end(kept).await?;
    let dropped = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    if dropped > 0 {
        kept.extend(format!("\n[{dropped} more bytes left out]\n").bytes());
    }
    Ok(())
}
