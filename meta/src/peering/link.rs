//! The sync loop with one peer.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Cursor, MAX_WAIT_MS, SyncRequest, SyncResponse, VERSIONS, Versions};
use tokio::time::{sleep, timeout};

use super::Peer;
use super::logs::{Parcel, Sent};
use crate::engine::Host;
use crate::engine::calls::{Obey, PeerOrders, ShowTo};
use crate::store::peering::Letter;
use crate::store::records::PeerPost;

/// How often an idle link looks for a change in the federation's summary.
const SUMMARY_PERIOD: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

struct Link<'a> {
    host: &'a Host,
    post: &'a dyn PeerPost,
    name: &'a SiteName,
    peer: &'a Peer,
    cursor: Option<Cursor>,
    /// The last summary that the peer is known to have, or is being sent.
    summary: Option<Summary>,
    sent: Sent,
    /// Attempts with output that the peer lacks.
    printed: BTreeMap<AttemptId, AttemptId>,
}

pub async fn run(host: Arc<Host>, post: Arc<dyn PeerPost>, name: SiteName) -> Infallible {
    let (host, post, name, peer) = (&*host, &*post, &name, &host.peers.0[&name]);
    let mut link =
        Link { host, post, name, peer, cursor: None, summary: None, sent: Sent::default(), printed: BTreeMap::new() };
    let mut pause = FIRST_PAUSE;
    loop {
        match link.exchange().await {
            Ok(()) => pause = FIRST_PAUSE,
            Err(error) => {
                if pause == FIRST_PAUSE {
                    tracing::warn!(peer = %name, "cannot sync, and will keep trying: {error:#}");
                }
                link.summary = None;
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

impl Link<'_> {
    #[tracing::instrument(level = "debug", skip_all, fields(peer = %self.name))]
    async fn exchange(&mut self) -> Result<()> {
        let (request, flushed) = self.compose().await?;
        // A call that carries anything is answered at once, so only an empty one is ever given up.
        let response = tokio::select! {
            biased;
            response = self.peer.upstream.sync(&request) => response?,
            news = self.news(), if request.wait_ms > 0 => return news,
        };
        self.sent.note(&request.logs);
        self.printed.retain(|origin, _| !flushed.contains(origin));
        for event in request.events.iter().filter(|event| event.report.is_final()) {
            self.sent.forget(event.attempt);
            self.printed.remove(&event.attempt);
        }
        self.take(&request, response).await
    }

    /// The next call, and the attempts whose output so far is all in it.
    async fn compose(&mut self) -> Result<(SyncRequest, Vec<AttemptId>)> {
        let (position, summary) = self.host.engine.call(ShowTo(self.name.clone())).await?;
        let summary = *summary;
        self.printed.append(&mut self.peer.printed.lock().expect("no holder panics"));
        let (mut parcel, mut events, mut flushed) = (Parcel::default(), Vec::new(), Vec::new());
        let letters = self.post.letters(self.name, position.last_event).await?;
        let is_idle = letters.is_empty();
        for Letter { event, after_logs_of } in letters {
            if let Some(local) = after_logs_of {
                self.printed.remove(&event.attempt);
                if !parcel.add(self.post, &self.sent, event.attempt, local).await? {
                    break;
                }
            }
            events.push(event);
        }
        for (&origin, &local) in &self.printed {
            if parcel.add(self.post, &self.sent, origin, local).await? {
                flushed.push(origin);
            }
        }
        let is_up_to_date = is_idle || events.last().is_some_and(|event| event.number == position.last_event);
        // Accepted attempts count against the peer's last summary until another comes, even one that is the same.
        let summary = Some(summary).filter(|new| is_up_to_date && (!is_idle || self.summary.as_ref() != Some(new)));
        self.summary = summary.clone().or(self.summary.take());
        let is_empty = is_idle && parcel.chunks.is_empty() && summary.is_none();
        let request = SyncRequest {
            versions: VERSIONS,
            site: self.peer.site.clone(),
            store: position.store,
            cursor: self.cursor,
            events,
            logs: parcel.chunks,
            summary,
            last_event: position.last_event,
            wait_ms: if is_empty { MAX_WAIT_MS } else { 0 },
        };
        Ok((request, flushed))
    }

    /// Resolves when there is something to tell the peer.
    async fn news(&self) -> Result<()> {
        while timeout(SUMMARY_PERIOD, self.peer.has_news.notified()).await.is_err() {
            let (_, summary) = self.host.engine.call(ShowTo(self.name.clone())).await?;
            if self.summary.as_ref() != Some(&*summary) {
                break;
            }
        }
        Ok(())
    }

    async fn take(&mut self, request: &SyncRequest, response: SyncResponse) -> Result<()> {
        let SyncResponse { version, acknowledged, orders, cursor } = response;
        let is_spoken = VERSIONS.agree(Versions { oldest: version, newest: version }).is_some();
        ensure!(is_spoken, "the peer answered in version {version} of the protocol, which is not spoken here");
        if let Some(last) = request.events.last() {
            self.post.forget_letters(self.name, acknowledged.min(last.number)).await?;
        }
        if !orders.is_empty() {
            self.host.engine.call(Obey(Arc::new(PeerOrders { peer: self.name.clone(), orders }))).await?;
        } else if request.wait_ms > 0 {
            // A late copy of an earlier call may have put an old summary in place of the last.
            self.summary = None;
        }
        if self.cursor.replace(cursor).is_none_or(|earlier| earlier.session != cursor.session) {
            tracing::info!(peer = %self.name, "joined as the site {}", self.peer.site);
            self.summary = None;
        }
        Ok(())
    }
}
