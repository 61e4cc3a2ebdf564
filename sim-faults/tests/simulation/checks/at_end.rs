//! The checks that are made once faults have stopped: that all comes to rest, and that the records tell the truth.

use gridmoot_api::ending::Ending;
use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;
use gridmoot_meta::parts::Attempt;

use super::{Command, GIVEN_UP, Guarantee, SILENT};
use crate::meta::{Row, Store};
use crate::plan::Machine;
use crate::world::State;

type Checked = Result<(), (Guarantee, String)>;

fn require(holds: bool, guarantee: Guarantee, detail: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err((guarantee, detail())) }
}

impl State {
    /// Something that has yet to end, be told or be cleared away.
    pub fn loose_end(&self) -> Option<String> {
        let at_meta = self.federations.iter().enumerate().find_map(|(place, federation)| {
            let Store { jobs, workflows, guests, letters, .. } = &federation.store;
            let job = jobs
                .values()
                .find(|row| row.ending.is_none())
                .map(|row| format!("{} is {}", row.job.id, row.job.state));
            let workflow =
                || workflows.values().find(|(head, ..)| head.ended_at.is_none()).map(|it| format!("{:?}", it.0));
            let guest = || guests.values().find(|guest| guest.closed_at.is_none()).map(|guest| format!("{guest:?}"));
            let letter = || letters.values().next().map(|letter| format!("{letter:?}"));
            Some((Machine::Meta(place), job.or_else(workflow).or_else(guest).or_else(letter)?))
        });
        let at_site = || {
            self.sites.iter().enumerate().find_map(|(place, site)| {
                let known =
                    &self.federations[self.plan.sites[place].federation].store.sites[&Machine::Site(place).name()];
                let unsent = || (known.acknowledged != site.store.last_event()).then(|| "events are unsent".into());
                Some((Machine::Site(place), site.loose_end().or_else(unsent)?))
            })
        };
        at_meta.or_else(at_site).map(|(machine, what)| format!("at {}, {what}", machine.name()))
    }

    pub fn check_records(&mut self) {
        self.check_acknowledged();
        let checked = self.federations.iter().enumerate().try_for_each(|(place, federation)| {
            let store = &federation.store;
            store.attempts.values().try_for_each(|attempt| self.check_attempt(place, attempt))?;
            store.jobs.values().try_for_each(|row| self.check_job(store, row))
        });
        if let Err((guarantee, detail)) = checked {
            self.violate(guarantee, detail);
        }
    }

    fn check_attempt(&self, federation: usize, attempt: &Attempt) -> Checked {
        let (store, outcome) = (&self.federations[federation].store, attempt.outcome.as_deref().unwrap_or_default());
        let mut runs =
            self.ledger.runs.iter().filter(|run| self.lineage(run.attempt).any(|it| it == (federation, attempt.id)));
        let run = runs.next();
        let detail = || format!("{attempt:?} was really {run:?}");
        require(runs.next().is_none(), Guarantee::AtMostOnce, detail)?;
        let ending = run.and_then(|run| run.ending.as_ref());
        let is_unwanted = self.is_unwanted(attempt.id, Command::of(&store.jobs[&attempt.id.job].job.spec));
        if is_handed_back(attempt) {
            require(run.is_none(), Guarantee::AtMostOnce, detail)
        } else if outcome == Ending::Cancelled.to_string() {
            require(is_unwanted || run.is_none(), Guarantee::RunsOutliveFaults, detail)
        } else if outcome.starts_with(GIVEN_UP) {
            require(outcome == SILENT || self.ledger.has_lost_a_store, Guarantee::RunsOutliveFaults, detail)
        } else if outcome.starts_with("lost") {
            require(matches!(ending, Some(Ending::Lost { .. })), Guarantee::RunsOutliveFaults, detail)
        } else {
            let has_log = store.logs.get(&attempt.id) == run.map(|run| &run.log);
            require(
                ending.is_some_and(|ending| ending.to_string() == outcome) && has_log,
                Guarantee::TrueEnding,
                detail,
            )
        }
    }

    fn check_job(&self, store: &Store, row @ Row { job, .. }: &Row) -> Checked {
        let detail = || format!("{row:?}");
        if let Some(tally) = job.elements {
            let elements = store.jobs.range(job.id.element(0)..=job.id.last_element());
            let mut counted: Tally = elements.map(|(_, element)| element.job.state).collect();
            // Elements that were cancelled before their release have no rows.
            counted.cancelled += tally.total() - counted.total();
            return require(counted == tally, Guarantee::TrueEnding, detail);
        }
        let attempts = store.attempts.values().filter(|attempt| attempt.id.job == job.id);
        let tries = attempts.filter(|attempt| !is_handed_back(attempt)).count();
        require(tries <= 1 + job.spec.retries as usize, Guarantee::AtMostOnce, detail)?;
        let latest = store.attempts.get(&row.latest_attempt()).and_then(|attempt| attempt.outcome.clone());
        let is_guest = store.guests.values().any(|guest| guest.job == Some(job.id));
        match &row.ending {
            Some(Ending::Cancelled) => {
                let is_unwanted = self.is_unwanted(row.latest_attempt(), Command::of(&job.spec));
                require(is_unwanted || is_guest, Guarantee::NeverLost, detail)
            }
            Some(Ending::DependencyFailed { .. }) => require(tries == 0, Guarantee::TrueEnding, detail),
            // Every job fits every site. A guest may have come by a way that leads no further, and then goes home.
            Some(Ending::Unschedulable { .. }) => require(is_guest, Guarantee::NeverLost, detail),
            ending => {
                let has_had_its_tries = job.state == JobState::Succeeded
                    || job.cancel_requested
                    || tries == 1 + job.spec.retries as usize
                    || self.ledger.cancelled.contains(&self.plan.submission_of(Command::of(&job.spec).task));
                require(
                    ending.as_ref().map(Ending::to_string) == latest && has_had_its_tries,
                    Guarantee::TrueEnding,
                    detail,
                )
            }
        }
    }
}

fn is_handed_back(attempt: &Attempt) -> bool {
    attempt.outcome.as_ref().is_some_and(|outcome| outcome.starts_with("refused") || outcome.starts_with("withdrawn"))
}
