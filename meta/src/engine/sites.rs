//! What the engine remembers of each site, and how it follows admins' changes to sites and VOs.

use std::sync::Arc;

use chrono::TimeDelta;
use gridmoot_api::Timestamp;
use gridmoot_api::name::SiteName;
use gridmoot_api::site::{Site, SiteState};
use gridmoot_api::summary::Summary;
use gridmoot_platform::database::json;
use gridmoot_policy::meta::MetaEvent;
use uuid::Uuid;

use super::Engine;
use super::delivery::HeldCall;
use super::outbox::Outbox;

/// A stored summary serves only to admit jobs after a restart, so it may lag by this much.
const STORE_EVERY: TimeDelta = TimeDelta::seconds(10);

/// One site's side of the engine.
#[derive(Default)]
pub struct Link {
    pub id: Uuid,
    pub draining: bool,
    /// Every store that has synced under this name. Only the last still may.
    pub stores: Vec<Uuid>,
    pub acknowledged: u64,
    /// The `last_event` of the latest summary.
    pub summarised: u64,
    pub summary: Option<Arc<Summary>>,
    pub last_seen_at: Option<Timestamp>,
    /// When the summary was last stored in this term.
    pub stored_at: Option<Timestamp>,
    pub outbox: Outbox,
    pub held: Option<HeldCall>,
}

impl Engine {
    /// Brings memory into line with the sites and VOs that are registered.
    pub(super) async fn refresh(&mut self) -> anyhow::Result<()> {
        let registered = self.records.registrations().await?;
        let vos = self.records.vos().await?;
        self.read_clock()?;

        let is_registered = |name: &SiteName, link: &Link| {
            registered.binary_search_by(|site| site.name.0.cmp(name)).is_ok_and(|at| registered[at].id == link.id)
        };
        let removed: Vec<_> = self.links.extract_if(.., |name, link| !is_registered(name, link)).collect();
        for (site, _) in removed {
            self.tell(MetaEvent::SiteRemoved { site });
        }
        for registration in registered {
            let (site, draining) = (registration.name.0, registration.draining);
            if !self.links.contains_key(&site) {
                self.add_link(site.clone(), Link { id: registration.id, ..Link::default() });
            }
            if self.links.get_mut(&site).is_some_and(|link| std::mem::replace(&mut link.draining, draining) != draining)
            {
                self.tell(MetaEvent::SiteDraining { site, draining });
            }
        }
        for vo in vos {
            if self.shares.insert(vo.name.clone(), vo.share) != Some(vo.share) {
                self.tell(MetaEvent::VoShare { vo: vo.name, share: vo.share });
            }
        }
        Ok(())
    }

    pub(super) fn add_link(&mut self, site: SiteName, link: Link) {
        self.tell(MetaEvent::SiteRegistered { site: site.clone(), last_summary: link.summary.clone() });
        self.links.insert(site, link);
    }

    /// Puts the site's place in the protocol into the batch, and its summary too if that is due.
    pub(super) fn save_site(&mut self, site: &SiteName) {
        let Some(link) = self.links.get_mut(site) else { return };
        let change = self.batch.sites.entry(site.clone()).or_default();
        change.id = link.id;
        change.stores.clone_from(&link.stores);
        change.acknowledged = link.acknowledged;
        change.last_seen_at = link.last_seen_at;
        if link.is_due_for_storing(self.now) {
            change.summary = link.summary.as_ref().map(json);
            link.stored_at = Some(self.now);
        }
    }

    /// Stores summaries that are due, and notices sites that have hung up.
    pub(super) fn tend_sites(&mut self) {
        let named = |wanted: &dyn Fn(&Link) -> bool| -> Vec<SiteName> {
            self.links.iter().filter(|(_, link)| wanted(link)).map(|(name, _)| name.clone()).collect()
        };
        let unstored = named(&|link| link.stored_at.is_some() && link.is_due_for_storing(self.now));
        let hung_up = named(&|link| link.held.as_ref().is_some_and(HeldCall::is_abandoned));
        for site in unstored {
            self.save_site(&site);
        }
        for site in hung_up {
            self.release(&site);
            self.tell(MetaEvent::SiteHeard { site, held_s: 0 });
        }
    }

    pub(super) fn sites(&self) -> Vec<Site> {
        let site = |(name, link): (&SiteName, &Link)| Site {
            name: name.clone(),
            state: self.core.site_state(name).unwrap_or(SiteState::New),
            last_seen_at: link.last_seen_at,
            summary: link.summary.clone(),
        };
        self.links.iter().map(site).collect()
    }
}

impl Link {
    pub fn is_due_for_storing(&self, now: Timestamp) -> bool {
        let is_stale = |stored_at| self.last_seen_at > Some(stored_at) && now - stored_at >= STORE_EVERY;
        self.summary.is_some() && self.stored_at.is_none_or(is_stale)
    }
}
