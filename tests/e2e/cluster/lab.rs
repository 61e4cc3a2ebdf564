//! A site with four agents, on a network of its own that leads nowhere else.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::job::LogStream;
use gridmoot_api::spec::JobSpec;
use nix::sched::{CloneFlags, setns};
use serde_json::Value;

use crate::support::{self, Federation, Process, Ran, Testbed, eventually, gridmoot, is_root, run, shell, submit};

pub const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];
const ADDRESS: &str = "10.77.0.254";

/// Its fields are in the order in which they must stop.
pub struct Lab {
    pub agents: Vec<Process>,
    pub site: Process,
    pub federation: Federation,
    _on_hub: OnHub,
    pub testbed: Testbed,
}

/// While it lasts, this thread and all that it starts are on the hub.
struct OnHub(File);

impl OnHub {
    fn enter(testbed: &Testbed) -> Self {
        let home = File::open("/proc/thread-self/ns/net").unwrap();
        let holder = std::fs::read_to_string(testbed.path().join("hub.proc")).unwrap();
        let hub = File::open(format!("/proc/{}/ns/net", holder.split(' ').next().unwrap())).unwrap();
        setns(hub, CloneFlags::CLONE_NEWNET).unwrap();
        Self(home)
    }
}

impl Drop for OnHub {
    fn drop(&mut self) {
        setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
    }
}

impl Lab {
    /// Each node offers two CPUs and three GPUs, and has its own name as a feature. All but the last allow `exec`.
    pub async fn up(lost_after: &str, options: &[&str]) -> Option<Self> {
        if !is_root("a cluster in network namespaces") {
            return None;
        }
        let testbed = Testbed::up("nodes", options);
        let on_hub = OnHub::enter(&testbed);
        let federation = Federation::up(0, 1).await;
        let identity = rcgen::generate_simple_self_signed([ADDRESS.into()]).unwrap();
        let [cert, key, config] = ["cert.pem", "key.pem", "lab.toml"].map(|name| federation.private(name));
        std::fs::write(&cert, identity.cert.pem()).unwrap();
        std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
        std::fs::write(&config, format!("cluster.lost_after = '{lost_after}'")).unwrap();
        let site = federation.add_site("lab", |site| {
            site.args(["--vo", "demo", "--nodes-listen", &format!("{ADDRESS}:7471")]);
            site.arg("--tls-cert").arg(&cert).arg("--tls-key").arg(&key).arg("--config").arg(&config);
        });
        let mut lab = Self { agents: Vec::new(), site: site.await, federation, _on_hub: on_hub, testbed };
        for node in NODES {
            std::fs::write(lab.token_file(node), lab.cluster(&["add", node]).ok()).unwrap();
            lab.agents.push(Process::start(lab.agent(node), &lab.federation.private(&format!("{node}.log"))));
        }
        lab.until_all_are_up().await;
        Some(lab)
    }

    pub fn agent(&self, node: &str) -> Command {
        let mut agent = Command::new(self.testbed.path().join("bin").join(node));
        agent.args([env!("CARGO_BIN_EXE_gridmoot"), "node", "--site", &url(), "--cpus", "2", "--feature", node]);
        agent.arg("--token-file").arg(self.token_file(node)).arg("--ca-file").arg(self.federation.private("cert.pem"));
        agent.arg("--dir").arg(self.testbed.path().join(node)).args((node != "n4").then_some("--allow-exec"));
        agent.args(["--gpus", "3"]).env("NO_PROXY", "*");
        agent
    }

    pub fn token_file(&self, node: &str) -> PathBuf {
        self.federation.private(&format!("{node}.token"))
    }

    /// A client of the site's listener.
    pub fn client(&self, token: &str) -> Client {
        Client::new(url().parse().unwrap(), token, Some(&std::fs::read(self.federation.private("cert.pem")).unwrap()))
            .unwrap()
    }

    /// `gridmoot cluster`, as the site's first operator.
    pub fn cluster(&self, arguments: &[&str]) -> Ran {
        let mut command = gridmoot(&[&["cluster"], arguments].concat());
        command.env("GRIDMOOT_SITE_URL", url()).env("GRIDMOOT_SITE_CA_FILE", self.federation.private("cert.pem"));
        run(command
            .env("GRIDMOOT_OPERATOR_TOKEN_FILE", self.federation.private("lab/operator.token"))
            .env("NO_PROXY", "*"))
    }

    /// Waits until `gridmoot cluster COMMAND --json` answers something that `holds` for.
    pub async fn until(&self, what: &str, command: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || serde_json::from_str(&self.cluster(&[command, "--json"]).stdout).ok().filter(&holds))
            .await
    }

    pub async fn until_state(&self, node: &str, state: &str) {
        let is_so =
            |status: &Value| list(status, "nodes").any(|found| found["name"] == node && found["state"] == state);
        self.until(&format!("{node} is {state}"), "status", is_so).await;
    }

    /// As the meta-broker sees it too.
    pub async fn until_all_are_up(&self) {
        self.until("all nodes are up", "status", |status| list(status, "nodes").all(|node| node["state"] == "up"))
            .await;
        eventually("the meta-broker knows the nodes", async || {
            (self.federation.admin.sites().await.ok()?.sites[0].summary.as_ref()?.load.cpus == 8).then_some(())
        })
        .await;
    }

    /// Submits a script that only `node` can run, and waits until it has printed something.
    pub async fn start_on(&self, node: &str, script: &str) -> JobId {
        let mut spec = shell(script);
        spec.requires.features.push(node.into());
        self.start(&spec).await
    }

    pub async fn start(&self, spec: &JobSpec) -> JobId {
        let id = submit(&self.federation.member, spec).await;
        let has_printed =
            async || (!support::log(&self.federation.member, id, LogStream::Stdout).await.is_empty()).then_some(());
        eventually("the job has printed", has_printed).await;
        id
    }

    pub fn set_link(&self, node: &str, is_joined: bool) {
        self.testbed.shell(&format!("ip link set {node} {}", if is_joined { "master switch" } else { "nomaster" }));
    }

    /// Kills every process on the node.
    pub fn crash(&self, node: &str) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/testbeds/nodes.sh");
        run(Command::new(script).arg("crash").arg(self.testbed.path()).arg(format!("node={node}"))).ok();
    }
}

fn url() -> String {
    format!("https://{ADDRESS}:7471")
}

pub fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().into_iter().flatten()
}
