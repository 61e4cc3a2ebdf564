//! A job runner: it races for the ticket, prints, heeds a cancel request, and leaves an exit record.

use std::time::Duration;

use gridmoot_api::Timestamp;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_node::spool::{ExitRecord, Headway, Part, Ticket};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::FILE_LAG;
use crate::checks::Command;
use crate::plan::Machine;
use crate::world::{State, World};

/// Between looks for a cancel request.
const GLANCE: Duration = Duration::from_secs(1);

pub struct Runner {
    pub world: World,
    pub site: usize,
    pub attempt: AttemptId,
}

impl Runner {
    /// A runner that is killed leaves no record.
    pub async fn run(&self, kill: CancellationToken) {
        let is_slow = self.world.lock().mishap(self.world.plan.rates.batch_system);
        let launch = self.world.pause(if is_slow { 200..8_000 } else { 1..200 });
        let Some((ticket, run)) = kill.run_until_cancelled(launch).await.and_then(|()| self.start()) else { return };
        let (began, started_at) = (Instant::now(), self.now(&self.world.lock()));
        let ending = kill.run_until_cancelled(self.command(run)).await;

        let mut state = self.world.lock();
        state.note(Machine::Site(self.site), format_args!("COMMAND of {} ends: {ending:?}", self.attempt));
        state.ledger.runs[run].ending = Some(ending.clone().unwrap_or(Ending::Lost { message: String::new() }));
        let Some(ending) = ending else { return };
        let usage = Usage { wall_s: began.elapsed().as_secs_f64(), ..Usage::default() };
        let record =
            ExitRecord { seal: ticket.seal, started_at, ended_at: self.now(&state), ending, usage, is_silent: false };
        let is_late = state.mishap(self.world.plan.rates.batch_system);
        let lag = if is_late { FILE_LAG - state.ms(100..2_000) } else { Duration::ZERO };
        let (world, site, attempt) = (self.world.clone(), self.site, self.attempt);
        tokio::spawn(async move {
            sleep(lag).await;
            world.lock().sites[site]
                .write(attempt, Part::Exit, |files| (files.exit, files.started) = (Some(record), None));
        });
    }

    fn now(&self, state: &State) -> Timestamp {
        state.time(self.world.plan.sites[self.site].node_skew_s)
    }

    /// Takes the ticket, and gives the run's place in the ledger.
    fn start(&self) -> Option<(Ticket, usize)> {
        let (plan, state) = (&self.world.plan, &mut *self.world.lock());
        let (ticket, now) = (state.sites[self.site].spool.get(&self.attempt)?.ticket.clone()?, self.now(state));
        if state.mishap(plan.rates.batch_system / 4.0) {
            state.sites[self.site]
                .write(self.attempt, Part::Notes, |files| files.notes = Some("the prologue failed".into()));
            return None;
        }
        state.sites[self.site].write(self.attempt, Part::Started, |files| {
            files.started = Some(now);
            files.ticket.take_if(|_| !plan.has_shared_tickets);
        });
        state.note(Machine::Site(self.site), format_args!("COMMAND of {} starts", self.attempt));
        let run = state.record_start(self.attempt, Command::of(&ticket.spec));
        Some((ticket, run))
    }

    async fn command(&self, run: usize) -> Ending {
        let (task, earlier_runs, is_deaf) = {
            let mut state = self.world.lock();
            let command = state.ledger.runs[run].command;
            let earlier_runs = state.ledger.runs[..run].iter().filter(|run| run.command == command).count();
            (&self.world.plan.tasks[command.task], earlier_runs, state.mishap(self.world.plan.rates.batch_system))
        };
        let end = Instant::now() + task.run;
        self.print(run, "begun");
        while Instant::now() < end {
            sleep_until(end.min(Instant::now() + GLANCE)).await;
            let mut state = self.world.lock();
            if !is_deaf && state.sites[self.site].spool.get(&self.attempt).is_some_and(|files| files.has_cancel) {
                state.check_stop(self.attempt);
                return Ending::Cancelled;
            }
            if state.mishap(0.1) {
                let done = 1.0 - (end - Instant::now()).div_duration_f64(task.run);
                let headway = Some(Headway { done, efficiency: None });
                state.sites[self.site].write(self.attempt, Part::Progress, |files| files.headway = headway);
            }
        }
        self.print(run, "done");
        // Each run's code is its own, so that one run's end cannot pass for another's.
        Ending::Exited { code: if earlier_runs < task.failures { run as i32 + 1 } else { 0 } }
    }

    fn print(&self, run: usize, word: &str) {
        let (line, mut state) = (format!("run {run} {word}\n"), self.world.lock());
        state.ledger.runs[run].log.extend(line.bytes());
        state.sites[self.site].write(self.attempt, Part::Stdout, |files| files.stdout.extend(line.bytes()));
    }
}
