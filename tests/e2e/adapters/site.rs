//! A real site broker under a scripted meta-broker, with wrappers round its batch system's commands that can fail
//! on request.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::LogStream;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::sync::{Offer, Order, Report};
use tempfile::TempDir;

use super::meta::ScriptedMeta;
use crate::support::{Process, Testbed, eventually, folder, gridmoot, shell, until_exists};

/// What every cluster in these tests has.
pub const CPUS: u32 = 16;

/// How a test talks to one batch system behind the broker's back.
pub struct System {
    pub name: &'static str,
    pub submit: &'static str,
    /// The first runs once in each snapshot.
    pub queries: &'static [&'static str],
    /// Prints the tag of each job that waits or runs.
    pub list: &'static str,
    /// Removes the job whose tag is `$tag`.
    pub remove: &'static str,
}

pub struct Site<'a> {
    pub broker: Process,
    pub meta: ScriptedMeta,
    pub batch: Option<(&'a System, &'a Testbed)>,
    scratch: TempDir,
    folder: TempDir,
}

impl<'a> Site<'a> {
    /// Without `batch` it uses the built-in scheduler. `settings` begin its configuration file.
    pub async fn start(batch: Option<(&'a System, &'a Testbed)>, settings: &str) -> Self {
        let (meta, scratch, folder) = (ScriptedMeta::start(), folder(0o1777), folder(0o755));
        let path = |name| folder.path().join(name);
        fs::write(path("token"), "secret").unwrap();
        let tables = "[batch]\npoll = '400ms'\ntimeout = '10s'\nfile_lag = '3s'\n[policy]\nmax_queued = 2000";
        fs::write(path("site.toml"), format!("{settings}\n{tables}")).unwrap();
        let mut command = gridmoot(&["site", "--name", "north", "--vo", "demo", "--meta", meta.url.as_str()]);
        command.args(["--config", "site.toml", "--token-file", "token", "--dir", "state"]).current_dir(folder.path());
        command.env("BROKERS_SECRET", "1");
        if let Some((system, testbed)) = batch {
            for &program in system.queries.iter().chain([&system.submit]) {
                let real = testbed.shell(&format!("command -v {program}"));
                let script = wrapper(program, real.trim(), program == system.submit, &scratch);
                // A shell writes it: while this process had it open, another thread's child could keep it busy.
                testbed.shell(&format!("cat >{0} <<'END'\n{script}\nEND\nchmod 755 {0}", path(program).display()));
            }
            let search_path = format!("{}:{}", folder.path().display(), testbed.shell("printf %s \"$PATH\""));
            command.envs(testbed.variables.iter().cloned()).env("PATH", search_path);
        } else {
            command.args(["--scheduler", "builtin", "--cpus", &CPUS.to_string()]);
        }
        fs::write(scratch.path().join("calls"), "").unwrap();
        fs::set_permissions(scratch.path().join("calls"), fs::Permissions::from_mode(0o666)).unwrap();
        let mut broker = Process::start(command, &path("log"));
        eventually("the site has a summary", async || {
            broker.assert_running();
            meta.heard.borrow().summary.as_ref().map(drop)
        })
        .await;
        Self { broker, meta, batch, scratch, folder }
    }

    /// A path that the test, the wrappers and jobs can all write.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn private(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn raise(&self, flag: &str) {
        fs::write(self.shared(flag), "").unwrap();
    }

    pub fn lower(&self, flag: &str) {
        fs::remove_file(self.shared(flag)).unwrap();
    }

    /// The lines of a file in `shared`.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.shared(name)).unwrap_or_default().lines().map(String::from).collect()
    }

    /// A job that adds a line to `NAME`, then runs until the flag `NAME.end` is raised.
    pub fn counted(&self, name: &str) -> JobSpec {
        shell(&format!(
            "echo $$ >>{}; {}",
            self.shared(name).display(),
            until_exists(&self.shared(&format!("{name}.end")))
        ))
    }

    /// Waits until a job has written its first line to `name`, and returns that line.
    pub async fn has_begun(&self, name: &str) -> String {
        eventually(&format!("{name} runs"), async || self.lines(name).into_iter().next()).await
    }

    pub fn order(&self, order: Order) {
        self.meta.heard.send_modify(|heard| heard.orders.push(order));
    }

    pub fn offer(&self, spec: JobSpec) -> AttemptId {
        let attempt = AttemptId { job: JobId(uuid::Uuid::now_v7()), number: 1 };
        self.offer_as(attempt, spec);
        attempt
    }

    pub fn offer_as(&self, attempt: AttemptId, spec: JobSpec) {
        let (vo, user, submitted_at) = ("demo".parse().unwrap(), "ada".parse().unwrap(), chrono::Utc::now());
        self.order(Order::Offer(
            Offer { attempt, vo, user, submitted_at, spec, terms: Default::default(), traceparent: None }.into(),
        ));
    }

    pub fn reports(&self, attempt: AttemptId) -> Vec<Report> {
        self.meta.heard.borrow().reports.get(&attempt).cloned().unwrap_or_default()
    }

    pub async fn final_report(&self, attempt: AttemptId) -> Report {
        let is_final =
            |report: &Report| matches!(report, Report::Refused { .. } | Report::Withdrawn | Report::Ended { .. });
        eventually(&format!("{attempt} is over"), async || self.reports(attempt).into_iter().find(is_final)).await
    }

    pub async fn end(&self, attempt: AttemptId) -> (Ending, Usage) {
        match self.final_report(attempt).await {
            Report::Ended { ending, usage } => (ending, usage),
            other => panic!("{attempt} did not run: {other:?}"),
        }
    }

    pub async fn succeeds(&self, attempt: AttemptId) {
        assert_eq!(self.end(attempt).await.0, Ending::SUCCESS, "{}", self.log(attempt, LogStream::Stderr));
    }

    pub fn log(&self, attempt: AttemptId, stream: LogStream) -> String {
        let heard = self.meta.heard.borrow();
        String::from_utf8_lossy(heard.logs.get(&(attempt, stream == LogStream::Stdout)).map_or(&[], |log| log)).into()
    }

    /// Waits until the scheduler has the attempt, or has it no longer.
    pub async fn until_listed(&self, attempt: AttemptId, expected: bool) {
        eventually(&format!("the scheduler's listing of {attempt} is {expected}"), async || {
            let listed = match self.batch {
                Some((system, testbed)) => testbed.shell(system.list).contains(&attempt.to_string()),
                None => self.private(&format!("state/work/demo/control/{attempt}.ticket")).exists(),
            };
            (listed == expected).then_some(())
        })
        .await
    }

    pub async fn until_clean(&self) {
        let is_empty = |name| fs::read_dir(self.private("state/work/demo").join(name)).unwrap().next().is_none();
        eventually("the spool is empty", async || (is_empty("control") && is_empty("jobs")).then_some(())).await
    }
}

/// Counts its calls. It fails under the flag `down`, hangs under `hang`, and under `stall` hangs after a submission.
fn wrapper(program: &str, real: &str, submits: bool, flags: &TempDir) -> String {
    let flags = flags.path().display();
    format!(
        "#!/bin/sh
        echo {program} >>{flags}/calls
        [ ! -e {flags}/down ] || {{ echo 'cannot connect' >&2; exit 1; }}
        [ ! -e {flags}/hang ] || exec sleep 100
        {submits} && [ -e {flags}/stall ] || exec {real} \"$@\"
        {real} \"$@\"
        while [ -e {flags}/stall ]; do sleep 0.1; done"
    )
}
