//! Runs a batch system's commands: without a shell, in a clean environment, and never for longer than the time-out.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use gridmoot_node::account::Account;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;

use super::Profile;
use crate::scheduler::SchedulerError;

/// Characters kept of a failed command's message.
const MESSAGE_CHARS: usize = 600;

/// One run of one of a batch system's programs.
#[derive(Debug, Default, PartialEq)]
pub struct Call {
    pub program: &'static str,
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, &'static str)>,
    pub input: String,
}

impl Call {
    pub fn new<A: ToString>(program: &'static str, arguments: impl IntoIterator<Item = A>) -> Self {
        let mut call = Self { program, ..Self::default() };
        call.push(arguments);
        call
    }

    pub fn push<A: ToString>(&mut self, arguments: impl IntoIterator<Item = A>) {
        self.arguments.extend(arguments.into_iter().map(|text| text.to_string()));
    }
}

pub struct Commands {
    programs: HashMap<&'static str, PathBuf>,
    variables: Vec<(&'static str, OsString)>,
    timeout: Duration,
}

impl Commands {
    pub fn find(profile: &Profile, timeout: Duration) -> anyhow::Result<Self> {
        let programs = profile.programs.iter().map(|&name| {
            let path = which::which(name).ok().with_context(|| format!("cannot find `{name}` on the PATH"))?;
            Ok((name, std::path::absolute(path)?))
        });
        let names = profile.variables.iter().chain(&["PATH", "LD_LIBRARY_PATH", "TZ"]);
        let variables = names.filter_map(|&name| Some((name, std::env::var_os(name)?))).collect();
        Ok(Self { programs: programs.collect::<anyhow::Result<_>>()?, variables, timeout })
    }

    /// Runs a query as the broker, which under root sees every user's jobs. Returns its output.
    pub async fn query(&self, call: Call) -> Result<String, SchedulerError> {
        let mut command = std::process::Command::new(&self.programs[call.program]);
        command.env_clear().current_dir("/");
        self.run(command, call).await
    }

    pub async fn run_as(&self, account: &Account, call: Call) -> Result<String, SchedulerError> {
        self.run(account.command(&self.programs[call.program]), call).await
    }

    async fn run(&self, command: std::process::Command, call: Call) -> Result<String, SchedulerError> {
        let Call { program, arguments, variables, input } = call;
        let failed = |cause: &dyn std::fmt::Display| SchedulerError::Unclear(format!("{program} {cause}"));
        let mut command = tokio::process::Command::from(command);
        command.args(arguments).envs(self.variables.iter().cloned()).envs(variables).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| failed(&format_args!("cannot be run: {error}")))?;
        let (group, mut stdin) = (child.id(), child.stdin.take().expect("it is piped"));
        let finish = async {
            // A command that fails early reads nothing, and says why on its own.
            let _ = stdin.write_all(input.as_bytes()).await;
            drop(stdin);
            child.wait_with_output().await
        };
        let Ok(output) = tokio::time::timeout(self.timeout, finish).await else {
            // Sites often wrap the commands in scripts.
            group.map(|group| killpg(Pid::from_raw(group as i32), Signal::SIGKILL));
            return Err(failed(&format_args!("did not answer within {:?}", self.timeout)));
        };
        let output = output.map_err(|error| failed(&error))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        let said =
            said.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
        let said: String = said.collect::<Vec<_>>().join(" ").chars().take(MESSAGE_CHARS).collect();
        Err(failed(&format_args!("failed ({}): {said}", output.status)))
    }
}
