//! The guarantees, and the ledger of what really happened, against which the brokers' records are held.

mod at_end;
mod running;

use std::collections::BTreeSet;
use std::time::Duration;

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::JobSpec;
use uuid::Uuid;

use crate::world::State;

/// The outcome of an attempt that a meta-broker gives up begins so.
const GIVEN_UP: &str = "lost: its site";
const SILENT: &str = "lost: its site stopped answering";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    /// What is acknowledged is stored.
    NeverLost,
    /// A command starts no more often than its retries allow, and never after its attempt was handed back.
    AtMostOnce,
    /// Nothing changes an attempt that is over, and a job ends as its latest attempt really did, with its whole log.
    TrueEnding,
    /// A running command is stopped or called lost only for cause.
    RunsOutliveFaults,
    /// A site is given up only after a silence that the meta-broker was there to hear.
    DowntimeIsNotCounted,
    /// Once faults stop, every job ends and nothing is left behind.
    EveryJobEnds,
    MemoryAgrees,
    /// Events and logs have no gaps, and no answer tells of what is not committed.
    SoundProtocol,
    /// No panic, no statement that PostgreSQL would refuse, and no site broker that gives up.
    NoBrokerFails,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub at: Duration,
    pub detail: String,
}

/// What a user wants run, in whichever federation it ends up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command {
    pub task: usize,
    element: Option<u32>,
}

#[derive(Default)]
pub struct Ledger {
    pub runs: Vec<Run>,
    pub last_start: Duration,
    /// Jobs and workflows, each after its federation.
    acknowledged: Vec<(usize, Uuid)>,
    /// The submissions whose users have asked for that.
    pub cancelled: BTreeSet<usize>,
    /// The attempts that a meta-broker has given up, each after its federation.
    given_up: BTreeSet<(usize, AttemptId)>,
    pub has_lost_a_store: bool,
    pub crashes: usize,
}

/// One start of a command.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub command: Command,
    /// As its site knows it.
    attempt: AttemptId,
    /// `Lost` if its runner was killed.
    pub ending: Option<Ending>,
    pub log: Vec<u8>,
}

impl Command {
    pub fn of(spec: &JobSpec) -> Self {
        Self { task: spec.command[0].parse().unwrap(), element: spec.array_index() }
    }
}

impl State {
    pub fn violate(&mut self, guarantee: Guarantee, detail: String) {
        let at = self.elapsed();
        self.violation.get_or_insert(Violation { guarantee, at, detail });
    }

    /// The attempt, and those that it runs for in other federations, each after its federation.
    fn lineage(&self, attempt: AttemptId) -> impl Iterator<Item = (usize, AttemptId)> {
        let home =
            |id: AttemptId| Some((self.federations.iter().position(|it| it.store.jobs.contains_key(&id.job))?, id));
        std::iter::successors(home(attempt), move |&(federation, attempt)| {
            home(
                self.federations[federation].store.guests.values().find(|guest| guest.job == Some(attempt.job))?.origin,
            )
        })
    }

    /// Whether a user or a meta-broker has had cause to stop the attempt.
    fn is_unwanted(&self, attempt: AttemptId, command: Command) -> bool {
        self.ledger.cancelled.contains(&self.plan.submission_of(command.task))
            || self.lineage(attempt).any(|attempt| self.ledger.given_up.contains(&attempt))
    }
}
