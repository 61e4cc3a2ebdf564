//! The upward half of a site's call: its events and its summary. [`super::delivery`] answers it.

use std::sync::Arc;
use std::time::Duration;

use chrono::SubsecRound;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Event, MAX_WAIT_MS, Report, SyncRequest};
use gridmoot_policy::meta::MetaEvent;
use uuid::Uuid;

use super::calls::Rejection;
use super::outbox::{Kind, Outbox};
use super::{Engine, Reply};

impl Engine {
    pub(super) fn exchange(&mut self, request: &SyncRequest, reply: Reply) {
        let site = &request.site;
        if let Err(rejection) = self.check_store(site, request.store) {
            return self.answers.push((reply, Err(rejection)));
        }
        let Some(link) = self.links.get_mut(site) else { return };
        link.last_seen_at = Some(self.now);

        let acknowledged = link.acknowledged;
        link.acknowledged = request.events.last().map_or(acknowledged, |event| event.number.max(acknowledged));
        let has_news = link.acknowledged > acknowledged;
        // A call that the site gave up on can arrive after its successor.
        let summary = request.summary.clone().filter(|_| request.last_event >= link.summarised).map(Arc::new);
        if summary.is_some() {
            (link.summary, link.summarised) = (summary.clone(), request.last_event);
        }
        let must_save = has_news || (summary.is_some() && link.is_due_for_storing(self.now));

        let position = link.outbox.position(request.cursor);
        let may_hold = position.is_some() && request.events.is_empty() && request.logs.is_empty();
        let hold = Duration::from_millis(if may_hold { request.wait_ms.min(MAX_WAIT_MS).into() } else { 0 });
        self.tell(MetaEvent::SiteHeard { site: site.clone(), held_s: hold.as_secs_f64().ceil() as i64 });
        self.host.watchers.wake(request.logs.iter().map(|chunk| chunk.attempt.job));
        request.logs.iter().for_each(|chunk| self.guest_printed(chunk.attempt));
        for event in request.events.iter().filter(|event| event.number > acknowledged) {
            self.apply(site, event);
        }
        if let Some(summary) = summary {
            self.tell(MetaEvent::Summary { site: site.clone(), summary });
        }
        if must_save {
            self.save_site(site);
        }
        self.hold(site, reply, position.unwrap_or(0), hold);
    }

    /// A site with a new store has forgotten its attempts. Its earlier stores are shut out, so that two brokers
    /// with one token cannot keep taking the name from each other.
    fn check_store(&mut self, site: &SiteName, store: Uuid) -> Result<(), Rejection> {
        let link = self.links.get_mut(site).ok_or_else(|| Rejection::NoSuchSite(site.clone()))?;
        if link.stores.last() == Some(&store) {
            return Ok(());
        }
        if link.stores.contains(&store) {
            return Err(Rejection::Replaced(site.clone()));
        }
        link.stores.push(store);
        (link.acknowledged, link.summarised, link.outbox) = (0, 0, Outbox::default());
        if let Some(call) = self.release(site) {
            self.answers.push((call.reply, Err(Rejection::Replaced(site.clone()))));
        }
        if self.open.values().any(|attempt| attempt.site == *site) {
            tracing::warn!(%site, "the site has a new store, so the jobs that it had are lost");
            self.tell(MetaEvent::SiteReset { site: site.clone() });
        }
        self.save_site(site);
        Ok(())
    }

    fn apply(&mut self, site: &SiteName, Event { attempt: id, at, report, .. }: &Event) {
        let is_final = report.is_final();
        match self.links.get_mut(site) {
            Some(link) if is_final => link.outbox.settle(*id),
            Some(link) => link.outbox.settle_offer(*id),
            None => {}
        }
        let Some(open) = self.open.get(&id.job).filter(|open| open.id == *id && open.site == *site) else {
            // The attempt has been given up, so the site must not go on with it.
            if !is_final {
                self.order(site, *id, Kind::Cancel);
            }
            return;
        };
        // The site's clock may be wrong; the order of things is not in doubt.
        let at = at.trunc_subsecs(6).min(self.now).max(open.started_at.unwrap_or(open.offered_at));
        self.change_attempt(*id, |attempt| {
            attempt.accepted = true;
            if matches!(report, Report::Started | Report::Ended { .. }) {
                attempt.started_at.get_or_insert(at);
            }
            // An attempt that has started cannot be handed back.
            if is_final && attempt.started_at.is_some() == matches!(report, Report::Ended { .. }) {
                attempt.closed_at.get_or_insert(at);
            }
        });
        self.tell(MetaEvent::Report { site: site.clone(), attempt: *id, at: at.timestamp(), report: report.clone() });
    }
}
