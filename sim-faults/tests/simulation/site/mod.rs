//! A site broker's process: the real engine and scheduler driver, over a modelled store, spool and batch system.

mod batch;
mod runner;
mod spool;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_broker::parts::{Engine, Signs, SpoolFiles, Surroundings};
use gridmoot_broker::{Config, VoConfig};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use self::batch::Queue;
use self::spool::{Files, Watcher};
use self::store::Store;
use crate::checks::Guarantee;
use crate::network::Wire;
use crate::plan::{Fault, Machine, Outage};
use crate::process::Process;
use crate::world::{Condition, State, World, vo};

const FILE_LAG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Site {
    pub condition: Condition,
    pub store: Store,
    pub queue: Queue,
    spool: BTreeMap<AttemptId, Files>,
    watcher: Option<mpsc::UnboundedSender<Signs>>,
}

/// One process's way to its site's store, spool and batch system.
#[derive(Clone)]
struct Access {
    process: Process,
    site: usize,
}

impl Site {
    pub fn new(store: Uuid) -> Self {
        Self { store: Store::new(store), ..Self::default() }
    }

    /// What it has yet to finish or clear away.
    pub fn loose_end(&self) -> Option<String> {
        let open = self.store.attempts.keys().next().map(|id| format!("{id} is open in its store"));
        let queued = || self.queue.first().map(|id| format!("{id} is in its batch system"));
        // What a lost store knew of is removed only at the next start.
        let files = self.spool.keys().find(|id| self.store.knows(**id));
        open.or_else(queued).or_else(|| files.map(|id| format!("{id} has files in its spool")))
    }
}

impl State {
    /// Only a store that the meta-broker knows of is lost. It could not tell which of two strangers came first.
    pub fn lose_site_store(&mut self, site: usize) {
        let known = &self.federations[self.plan.sites[site].federation].store.sites[&Machine::Site(site).name()];
        if known.stores.contains(&self.sites[site].store.id) {
            self.strike(Machine::Site(site), Fault::Out(Outage::Killed, Duration::ZERO));
            self.sites[site].store = Store::new(self.new_id());
            self.ledger.has_lost_a_store = true;
        }
    }
}

/// Runs the site broker, and starts it again whenever it dies or cannot start.
pub async fn keep_running(world: World, site: usize) {
    let (plan, machine) = (&world.plan.sites[site], Machine::Site(site));
    let config = Config { vos: [(vo(), VoConfig::default())].into(), policy: plan.policy.clone(), ..Config::default() };
    loop {
        let process = Process::start(&world, machine).await;
        let access = Access { process: process.clone(), site };
        let surroundings = Surroundings {
            clock: Arc::new(process.clone()),
            store: Box::new(access.clone()),
            meta: Arc::new(Wire { process: process.clone(), federation: plan.federation }),
            meta_url: "http://localhost".parse().unwrap(),
            scheduler: Arc::new(access.clone()),
            workplaces: [(vo(), Arc::new(access.clone()) as Arc<dyn SpoolFiles>)].into(),
            caretaker: Box::new(Watcher::new(access)),
            courier: Default::default(),
            file_lag: FILE_LAG,
        };
        let work = async {
            let engine = Engine::recover(machine.name(), &config, surroundings, oneshot::channel().0).await.ok()?;
            engine.run().await.err()
        };
        if let Some(error) = process.run(work).await.flatten() {
            world.lock().violate(Guarantee::NoBrokerFails, format!("{} stops: {error:#}", machine.name()));
        }
    }
}
