//! All that outlives a process: machines, stores, spools, batch systems, and the dice that decide their mishaps.

use std::fmt::Arguments;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::TimeDelta;
use gridmoot_api::Timestamp;
use gridmoot_api::name::VoName;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use strum::VariantArray;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::checks::{Ledger, Violation};
use crate::meta::Federation;
use crate::plan::{Fault, Machine, Outage, Plan};
use crate::site::Site;

const EPOCH_S: i64 = 1_800_000_000;

/// It is locked only because the engines' traits ask for `Send`: one thread runs a whole seed.
#[derive(Clone)]
pub struct World {
    pub plan: Arc<Plan>,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub plan: Arc<Plan>,
    pub began: Instant,
    pub dice: Pcg64,
    pub federations: Vec<Federation>,
    pub sites: Vec<Site>,
    pub ledger: Ledger,
    /// The first one.
    pub violation: Option<Violation>,
    ids: u64,
    /// How often clocks have been read at this moment.
    readings: (Duration, u32),
}

/// How one machine is doing.
#[derive(Default)]
pub struct Condition {
    /// Cancelling it kills the process that runs there.
    pub life: CancellationToken,
    skew_s: i64,
    /// When each kind of outage ends, from the beginning of the run.
    outages: [Duration; Outage::VARIANTS.len()],
    /// The spells in which its broker could not work.
    pub downtime: Vec<Range<Duration>>,
}

pub fn vo() -> VoName {
    "demo".parse().unwrap()
}

impl World {
    pub fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        let mut state = State {
            plan: plan.clone(),
            began: Instant::now(),
            dice: Pcg64::seed_from_u64(!plan.seed),
            federations: Vec::new(),
            sites: Vec::new(),
            ledger: Ledger::default(),
            violation: None,
            ids: 0,
            readings: Default::default(),
        };
        state.federations = (0..plan.federations.len()).map(|place| Federation::new(&mut state, place)).collect();
        state.sites = plan.sites.iter().map(|_| Site::new(state.new_id())).collect();
        Self { plan, state: Arc::new(Mutex::new(state)) }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps for a time that the dice choose.
    pub async fn pause(&self, ms: Range<u64>) {
        let pause = self.lock().ms(ms);
        tokio::time::sleep(pause).await
    }

    pub async fn outlast(&self, machine: Machine, outage: Outage) {
        loop {
            let Some(left) = self.lock().left_of(machine, outage) else { return };
            tokio::time::sleep(left).await;
        }
    }
}

impl State {
    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// The time of day by a clock that is `skew_s` ahead.
    pub fn time(&self, skew_s: i64) -> Timestamp {
        Timestamp::from_timestamp_secs(EPOCH_S).unwrap() + self.elapsed() + TimeDelta::seconds(skew_s)
    }

    pub fn time_at(&mut self, machine: Machine) -> Timestamp {
        // Virtual time stands still while anything has work to do, so a busy loop would hang the run.
        let now = self.elapsed();
        self.readings = (now, if self.readings.0 == now { self.readings.1 + 1 } else { 0 });
        assert!(self.readings.1 < 10_000, "{machine:?} is in a busy loop");
        let skew_s = self.condition(machine).skew_s;
        self.time(skew_s)
    }

    /// The low bits are left for the elements of arrays.
    pub fn new_id(&mut self) -> Uuid {
        self.ids += 1;
        Uuid::from_u64_pair(self.ids << 32, 0)
    }

    /// Never true once the storm is over.
    pub fn mishap(&mut self, rate: f64) -> bool {
        rate > 0.0 && self.elapsed() < self.plan.storm && self.dice.random_bool(rate)
    }

    pub fn ms(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.dice.random_range(range))
    }

    pub fn condition(&mut self, machine: Machine) -> &mut Condition {
        match machine {
            Machine::Meta(place) => &mut self.federations[place].condition,
            Machine::Site(place) => &mut self.sites[place].condition,
        }
    }

    pub fn left_of(&mut self, machine: Machine, outage: Outage) -> Option<Duration> {
        let until = self.condition(machine).outages[outage as usize];
        if until.is_zero() { None } else { until.checked_sub(self.elapsed()).filter(|left| !left.is_zero()) }
    }

    pub fn is_out(&mut self, machine: Machine, outage: Outage) -> bool {
        self.left_of(machine, outage).is_some()
    }

    pub fn strike(&mut self, machine: Machine, fault: Fault) {
        self.note(machine, format_args!("FAULT {fault:?}"));
        let now = self.elapsed();
        match (fault, machine) {
            (Fault::Out(outage, lasting), _) => {
                let condition = self.condition(machine);
                let until = &mut condition.outages[outage as usize];
                *until = (now + lasting).max(*until);
                condition
                    .downtime
                    .extend(matches!(outage, Outage::Killed | Outage::Frozen).then_some(now..now + lasting));
                if outage == Outage::Killed {
                    condition.life.cancel();
                    self.ledger.crashes += 1;
                }
                if let (Outage::Killed, Machine::Meta(place)) = (outage, machine) {
                    self.federations[place].lose_unsynced_commit();
                }
            }
            (Fault::ClockJump { seconds }, _) => self.condition(machine).skew_s += seconds,
            (Fault::NodeDies, Machine::Site(site)) => self.sites[site].queue.kill_a_node(),
            (Fault::Amnesia, Machine::Site(site)) => self.sites[site].queue.forget_waiting(),
            (Fault::StoreLost, Machine::Site(site)) => self.lose_site_store(site),
            (_, Machine::Meta(_)) => panic!("{fault:?} strikes only sites"),
        }
    }

    pub fn note(&self, machine: Machine, what: Arguments) {
        if self.plan.is_traced {
            eprintln!("{:9.3} {}: {what}", self.elapsed().as_secs_f64(), machine.name());
        }
    }
}
