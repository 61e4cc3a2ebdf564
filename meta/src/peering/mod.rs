//! Joins other federations as one of their sites. A link to each speaks the site's side of the sync protocol; the
//! engine does what the orders ask, and stores the events that the link takes back.

mod link;
mod logs;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use gridmoot_api::client::Client;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::SiteName;
use gridmoot_platform::config::{read_secret, read_text};
use gridmoot_platform::outside::Upstream;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::config::PeerConfig;
use crate::engine::Host;
use crate::store::records::PeerPost;

/// The configured peers, by name.
pub struct Peers(BTreeMap<SiteName, Peer>);

struct Peer {
    upstream: Box<dyn Upstream>,
    /// This federation's name there.
    site: SiteName,
    has_news: Notify,
    /// The peer's attempts that have new output, each with the attempt that runs it here.
    printed: Mutex<BTreeMap<AttemptId, AttemptId>>,
}

impl Peers {
    pub fn new(configured: &BTreeMap<SiteName, PeerConfig>) -> Result<Self> {
        Self::reached_by(configured, |config| Ok(Box::new(client(config)?)))
    }

    pub fn reached_by(
        configured: &BTreeMap<SiteName, PeerConfig>,
        reach: impl Fn(&PeerConfig) -> Result<Box<dyn Upstream>>,
    ) -> Result<Self> {
        let peer = |(name, config): (&SiteName, &PeerConfig)| {
            let (upstream, site) = (reach(config).context(format!("peers.{name}"))?, config.site.clone());
            Ok((name.clone(), Peer { upstream, site, has_news: Notify::new(), printed: Mutex::default() }))
        };
        configured.iter().map(peer).collect::<Result<_>>().map(Self)
    }

    /// Call once events for the peer are committed.
    pub fn wake(&self, peer: &SiteName) {
        self.0.get(peer).inspect(|peer| peer.has_news.notify_one());
    }

    pub fn printed(&self, peer: &SiteName, origin: AttemptId, local: AttemptId) {
        if let Some(peer) = self.0.get(peer) {
            peer.printed.lock().expect("no holder panics").insert(origin, local);
            peer.has_news.notify_one();
        }
    }
}

fn client(config: &PeerConfig) -> Result<Client> {
    ensure!(!config.vos.is_empty(), "`vos` must name a VO whose jobs the peer may send");
    let ca = config.ca_file.as_deref().map(read_text).transpose()?;
    Ok(Client::new(config.url.clone(), &read_secret(&config.token_file)?, ca.as_ref().map(String::as_bytes))?)
}

/// Runs every link, for one term of the deciding process.
pub async fn run(host: &Arc<Host>, post: &Arc<dyn PeerPost>) -> Result<Infallible> {
    let mut links: JoinSet<_> =
        host.peers.0.keys().map(|name| link::run(host.clone(), post.clone(), name.clone())).collect();
    match links.join_next().await {
        Some(ended) => ended.context("the link to a peer failed"),
        None => std::future::pending().await,
    }
}
