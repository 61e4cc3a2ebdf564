//! What one seed stands for: the federations, their users' jobs, and the faults.

use std::ops::Range;
use std::time::Duration;

use gridmoot_api::name::SiteName;
use gridmoot_api::workflow::WorkflowPolicy;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::meta::MetaSettings;
use gridmoot_policy::selection::Selection;
use gridmoot_policy::site::SiteSettings;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use strum::VariantArray;

/// Short, so that a minute of faults is enough for sites to be given up.
pub const LOST_AFTER_S: u32 = 20;
pub const SILENCE_S: u32 = 5;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub seed: u64,
    pub federations: Vec<MetaSettings>,
    /// The first of each pair is a site of the second.
    pub peerings: Vec<(usize, usize)>,
    pub sites: Vec<SitePlan>,
    pub tasks: Vec<TaskPlan>,
    pub submissions: Vec<Submission>,
    /// In order of time.
    pub faults: Vec<(Duration, Machine, Fault)>,
    /// The rates hold for this long.
    pub storm: Duration,
    pub rates: Rates,
    /// Breaks the model: a runner leaves the ticket for others to take.
    pub has_shared_tickets: bool,
    /// Breaks the model: a meta-broker's store loses its last commit in a crash.
    pub has_lying_disk: bool,
    /// Prints what happens.
    pub is_traced: bool,
}

/// A meta-broker's or a site broker's, by its place in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Machine {
    Meta(usize),
    Site(usize),
}

#[derive(Clone, Debug, Default)]
pub struct SitePlan {
    pub federation: usize,
    pub cpus: u32,
    pub policy: SiteSettings,
    /// Without them, only listings show what runners do.
    pub has_call_backs: bool,
    /// How far its compute nodes' clocks are ahead.
    pub node_skew_s: i64,
}

/// A job, an array, or one task of a workflow.
#[derive(Clone, Debug, Default)]
pub struct TaskPlan {
    pub cpus: u32,
    pub run: Duration,
    pub retries: u32,
    /// Its command fails this many times, and then succeeds.
    pub failures: usize,
    pub elements: Option<u32>,
    /// Positions in its workflow.
    pub parents: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub at: Duration,
    pub federation: usize,
    /// Several make a workflow.
    pub tasks: Range<usize>,
    pub policy: WorkflowPolicy,
    /// With an idempotency key, the user tries until there is an answer.
    pub has_key: bool,
    pub cancel_after: Option<Duration>,
}

/// The chance of each kind of mishap at each occasion for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub crash: f64,
    pub network: f64,
    pub store: f64,
    pub batch_system: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Out(Outage, Duration),
    ClockJump {
        seconds: i64,
    },
    /// A running job vanishes.
    NodeDies,
    /// The batch system forgets its queue.
    Amnesia,
    /// The site broker starts again with an empty store.
    StoreLost,
}

/// The last three strike only sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Outage {
    Killed,
    Frozen,
    Cut,
    StoreDown,
    StoreHangs,
    SpoolFails,
    BatchSystemDown,
    /// The batch system starts nothing, whatever it seemed to promise.
    QueueStalls,
}

impl Machine {
    pub fn name(self) -> SiteName {
        match self {
            Self::Meta(place) => format!("meta{place}"),
            Self::Site(place) => format!("site{place}"),
        }
        .parse()
        .unwrap()
    }
}

impl Plan {
    pub fn from_seed(seed: u64) -> Self {
        let dice = &mut Pcg64::seed_from_u64(seed);
        let layouts: [(usize, &[_]); 6] =
            [(1, &[]), (1, &[]), (1, &[]), (2, &[(1, 0)]), (2, &[(1, 0), (0, 1)]), (3, &[(1, 0), (2, 1), (0, 2)])];
        let (federations, peerings) = pick(dice, &layouts);
        let mut rate = |rates: &[f64]| pick(dice, rates);
        let rates = Rates {
            crash: rate(&[0.0, 0.002, 0.01, 0.04]),
            network: rate(&[0.0, 0.02, 0.1, 0.3]),
            store: rate(&[0.0, 0.02, 0.1]),
            batch_system: rate(&[0.0, 0.05, 0.2]),
        };
        let mut plan = Self { seed, rates, peerings: peerings.into(), storm: within(dice, 15, 60), ..Self::default() };
        plan.federations = (0..federations).map(|_| federation(dice)).collect();
        // The last federation always has a site, and every other can reach it.
        let homes = [federations - 1, dice.random_range(0..federations), dice.random_range(0..federations)];
        plan.sites = homes[..dice.random_range(1..=3)].iter().map(|&home| site(dice, home)).collect();
        for _ in 0..dice.random_range(2..10) {
            plan.add_submission(dice);
        }
        for _ in 0..dice.random_range(0..8) {
            plan.add_fault(dice);
        }
        plan.faults.sort_by_key(|(at, ..)| *at);
        plan
    }

    /// One federation with one site and one job, and nothing that goes wrong.
    pub fn one_job(task: TaskPlan) -> Self {
        Self {
            federations: vec![impatient()],
            sites: vec![SitePlan { cpus: 2, has_call_backs: true, ..SitePlan::default() }],
            tasks: vec![TaskPlan { cpus: 1, ..task }],
            submissions: vec![Submission {
                at: Duration::from_secs(1),
                tasks: 0..1,
                has_key: true,
                ..Default::default()
            }],
            ..Self::default()
        }
    }

    /// The sites and peers of a federation, in order of name.
    pub fn members(&self, federation: usize) -> impl Iterator<Item = Machine> {
        let peers = self.peerings.iter().filter(move |(_, host)| *host == federation);
        let sites = (0..self.sites.len()).filter(move |&site| self.sites[site].federation == federation);
        peers.map(|&(peer, _)| Machine::Meta(peer)).chain(sites.map(Machine::Site))
    }

    pub fn submission_of(&self, task: usize) -> usize {
        self.submissions.iter().position(|submission| submission.tasks.contains(&task)).unwrap()
    }

    fn add_submission(&mut self, dice: &mut Pcg64) {
        let first = self.tasks.len();
        for position in 0..pick(dice, &[1, 1, 1, 1, 1, 1, 2, 4]) {
            let longest_s = pick(dice, &[1, 1, 5, 5, 40]);
            self.tasks.push(TaskPlan {
                cpus: dice.random_range(1..=2),
                run: within(dice, 0, longest_s),
                retries: pick(dice, &[0, 0, 1, 2]),
                failures: pick(dice, &[0, 0, 0, 1, 2]),
                elements: dice.random_bool(0.1).then(|| dice.random_range(2..6)),
                parents: (0..position).filter(|_| dice.random_bool(0.6)).collect(),
            });
        }
        self.submissions.push(Submission {
            at: self.storm.mul_f64(dice.random::<f64>().powi(2)),
            federation: dice.random_range(0..self.federations.len()),
            tasks: first..self.tasks.len(),
            policy: pick(dice, WorkflowPolicy::VARIANTS),
            has_key: dice.random_bool(0.7),
            cancel_after: dice.random_bool(0.2).then(|| within(dice, 0, 10).mul_f64(dice.random::<f64>().powi(3))),
        });
    }

    fn add_fault(&mut self, dice: &mut Pcg64) {
        let longest_s = pick(dice, &[3, 15, 70]);
        let lasting = within(dice, 0, longest_s);
        let jump = Fault::ClockJump { seconds: pick(dice, &[-86_400, -3_600, -40, 40, 3_600, 86_400]) };
        let (machine, outages, others) = match dice.random_bool(0.4) {
            true => (Machine::Meta(dice.random_range(0..self.federations.len())), &Outage::VARIANTS[..5], vec![jump]),
            false => (
                Machine::Site(dice.random_range(0..self.sites.len())),
                Outage::VARIANTS,
                vec![jump, jump, Fault::NodeDies, Fault::NodeDies, Fault::Amnesia, Fault::StoreLost],
            ),
        };
        let fault = if dice.random_bool(0.7) { Fault::Out(pick(dice, outages), lasting) } else { pick(dice, &others) };
        self.faults.push((self.storm.mul_f64(dice.random()), machine, fault));
    }
}

fn impatient() -> MetaSettings {
    MetaSettings {
        silence_s: SILENCE_S,
        lost_after_s: LOST_AFTER_S,
        overdue_s: 3,
        backoff_s: 2,
        ..MetaSettings::default()
    }
}

fn federation(dice: &mut Pcg64) -> MetaSettings {
    let others = [Selection::Random, Selection::RoundRobin, Selection::LeastLoaded, Selection::EarliestStart];
    let selection = if dice.random_bool(0.7) { Selection::default() } else { pick(dice, &others) };
    MetaSettings { selection, seed: dice.random(), ..impatient() }
}

fn site(dice: &mut Pcg64, federation: usize) -> SitePlan {
    let aggregation = if dice.random_bool(0.7) { Aggregation::default() } else { pick(dice, Aggregation::VARIANTS) };
    let max_queued = pick(dice, &[1, 2, 1_000]).try_into().unwrap();
    SitePlan {
        federation,
        cpus: dice.random_range(2..=4),
        policy: SiteSettings { aggregation, max_queued, ..SiteSettings::default() },
        has_call_backs: dice.random_bool(0.6),
        node_skew_s: pick(dice, &[0, 0, 0, -3_600, 3_600]),
    }
}

fn pick<T: Copy>(dice: &mut Pcg64, choices: &[T]) -> T {
    *choices.choose(dice).unwrap()
}

fn within(dice: &mut Pcg64, least_s: u64, most_s: u64) -> Duration {
    Duration::from_millis(dice.random_range(least_s * 1_000..most_s * 1_000))
}
