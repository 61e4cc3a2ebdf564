//! Runs one plan on virtual time: faults strike until the storm is over, and then all must come to rest.

use std::time::Duration;

use gridmoot_api::site::{Site, SiteState};
use gridmoot_meta::parts::calls::ListSites;
use rand::RngExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use crate::checks::{Guarantee, Run, Violation};
use crate::plan::Plan;
use crate::world::World;
use crate::{meta, site, users};

/// From the storm's end or the last start of a command. It is more than the longest back-off, and less than a large
/// jump of a clock.
const PATIENCE: Duration = Duration::from_secs(1_800);

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub violation: Option<Violation>,
    pub runs: Vec<Run>,
    pub took: Duration,
    pub crashes: usize,
    /// The next throw of the dice, which differs if anything at all has gone differently.
    fingerprint: u64,
}

pub fn run(plan: Plan) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::new(plan);
        let (plan, mut brokers, mut people) = (&world.plan, JoinSet::new(), JoinSet::new());
        (0..plan.federations.len()).for_each(|place| _ = brokers.spawn(meta::keep_running(world.clone(), place)));
        (0..plan.sites.len()).for_each(|place| _ = brokers.spawn(site::keep_running(world.clone(), place)));
        (0..plan.submissions.len()).for_each(|number| _ = people.spawn(users::act(world.clone(), number)));
        people.spawn(strike(world.clone()));
        tokio::select! {
            biased;
            Some(Err(panic)) = brokers.join_next() => world.lock().violate(Guarantee::NoBrokerFails, panic.to_string()),
            () = watch(&world, people) => {}
        }
        let mut state = world.lock();
        Outcome {
            violation: state.violation.take(),
            runs: std::mem::take(&mut state.ledger.runs),
            took: state.elapsed(),
            crashes: state.ledger.crashes,
            fingerprint: state.dice.random(),
        }
    })
}

async fn strike(world: World) {
    let began = world.lock().began;
    for &(at, machine, fault) in &world.plan.faults {
        sleep_until(began + at).await;
        world.lock().strike(machine, fault);
    }
}

/// Returns at the first violation, or once all is at rest.
async fn watch(world: &World, mut people: JoinSet<()>) {
    while world.lock().violation.is_none() {
        sleep(Duration::from_secs(2)).await;
        while let Some(done) = people.try_join_next() {
            done.unwrap();
        }
        let loose_end = {
            let mut state = world.lock();
            if state.mishap(0.2) {
                (0..state.federations.len()).for_each(|federation| meta::audit(&state, federation));
            }
            if people.is_empty() { state.loose_end() } else { Some("a user has had no answer".into()) }
        };
        let loose_end = match loose_end {
            None => phantom_load(world).await.or_else(|| world.lock().loose_end()),
            some => some,
        };
        let mut state = world.lock();
        match loose_end {
            None => return state.check_records(),
            Some(what) if state.elapsed() > world.plan.storm.max(state.ledger.last_start) + PATIENCE => {
                state.violate(Guarantee::EveryJobEnds, what)
            }
            Some(_) => {}
        }
    }
}

/// A site that its meta-broker takes for absent or busy although nothing is left to do.
async fn phantom_load(world: &World) -> Option<String> {
    for federation in 0..world.plan.federations.len() {
        let Ok(sites) = meta::ask(world, federation, ListSites).await else { return Some("no engine runs".into()) };
        let is_idle = |site: &&Site| {
            let load = site.summary.as_ref().map(|summary| summary.load);
            !matches!(site.state, SiteState::New | SiteState::Offline)
                && load.is_some_and(|load| load.busy_cpus + load.queued_cpus == 0)
        };
        if let Some(site) = sites.iter().find(|site| !is_idle(site)) {
            return Some(format!("a meta-broker still sees {site:?}"));
        }
    }
    None
}
