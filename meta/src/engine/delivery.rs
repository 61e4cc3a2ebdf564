//! The downward half of a site's call: it is held until there are orders for it, or its time is up.

use std::sync::Arc;
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Offer, Order, SyncResponse, VERSIONS};
use gridmoot_platform::telemetry;
use rustc_hash::FxHashMap;
use tokio::time::Instant;
use uuid::Uuid;

use super::calls::Answer;
use super::outbox::Kind;
use super::{Engine, Reply};
use crate::store::Stored;
use crate::store::jobs::Description;

/// Bytes of job descriptions that are read at a time, which also bounds an answer's size.
const DESCRIPTION_BYTES: i64 = 16 << 20;

pub struct HeldCall {
    pub reply: Reply,
    /// The site has stored the orders up to here.
    position: u64,
    deadline: Instant,
}

impl HeldCall {
    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }
}

impl Engine {
    pub(super) fn hold(&mut self, site: &SiteName, reply: Reply, position: u64, hold: Duration) {
        // The earlier call is most often one that the site has dropped.
        if let Some(earlier) = self.release(site) {
            let answer = self.answer(site, earlier.position, Vec::new());
            self.answers.extend(answer.map(|answer| (earlier.reply, Ok(answer))));
        }
        let deadline = Instant::now() + hold;
        if let Some(link) = self.links.get_mut(site) {
            link.held = Some(HeldCall { reply, position, deadline });
            self.deadlines.insert((deadline, site.clone()));
            self.due.insert(site.clone());
        }
    }

    pub(super) fn release(&mut self, site: &SiteName) -> Option<HeldCall> {
        let call = self.links.get_mut(site)?.held.take()?;
        self.deadlines.remove(&(call.deadline, site.clone()));
        Some(call)
    }

    /// Answers every held call that has orders waiting or is out of time. Call it only with nothing uncommitted.
    pub(super) async fn deliver(&mut self) -> Stored<()> {
        let now = Instant::now();
        while self.deadlines.first().is_some_and(|(deadline, _)| *deadline <= now) {
            self.due.extend(self.deadlines.pop_first().map(|(_, site)| site));
        }
        while !self.due.is_empty() {
            let offers = self.due.iter().flat_map(|site| self.waiting(site)).filter(|(.., kind)| *kind == Kind::Offer);
            let wanted: Vec<Uuid> = offers.map(|(_, attempt, _)| attempt.job.0).collect();
            let mut found = FxHashMap::default();
            if !wanted.is_empty() {
                let read = self.records.descriptions(&wanted, DESCRIPTION_BYTES).await?;
                found.extend(read.into_iter().map(|job| (job.id, job)));
                if found.is_empty() {
                    return Err(diesel::result::Error::NotFound.into());
                }
            }
            for site in std::mem::take(&mut self.due) {
                self.deliver_to(site, &mut found, now);
            }
        }
        Ok(())
    }

    /// The orders that the site's held call has not seen.
    fn waiting(&self, site: &SiteName) -> impl Iterator<Item = (u64, AttemptId, Kind)> {
        let link = self.links.get(site);
        let held = link.and_then(|link| link.held.as_ref()).filter(|call| !call.is_abandoned());
        link.zip(held).into_iter().flat_map(|(link, call)| link.outbox.after(call.position))
    }

    fn deliver_to(&mut self, site: SiteName, found: &mut FxHashMap<Uuid, Description>, now: Instant) {
        let (mut orders, mut last) = (Vec::new(), None);
        for (position, attempt, kind) in self.waiting(&site) {
            orders.push(match kind {
                Kind::Withdraw => Order::Withdraw { attempt },
                Kind::Cancel => Order::Cancel { attempt },
                Kind::Offer => match found.remove(&attempt.job.0) {
                    Some(job) => Order::Offer(Arc::new(self.offer(&site, attempt, job))),
                    None => break,
                },
            });
            last = Some(position);
        }
        if last.is_none() && self.waiting(&site).next().is_some() {
            // Other sites' descriptions filled this round.
            self.due.insert(site);
            return;
        }
        let is_late =
            self.links.get(&site).and_then(|link| link.held.as_ref()).is_some_and(|call| call.deadline <= now);
        if (last.is_some() || is_late)
            && let Some(call) = self.release(&site)
            && let Some(answer) = self.answer(&site, last.unwrap_or(call.position), orders)
        {
            call.reply.send(Ok(answer)).ok();
        }
    }

    fn offer(&self, site: &SiteName, attempt: AttemptId, job: Description) -> Offer {
        // The site's spans hang from this one, which hangs from the request that submitted the job.
        let traceparent = job.traceparent.map(|submission| {
            let span = tracing::info_span!(parent: None, "offer", %attempt, %site);
            telemetry::set_parent(&span, &submission);
            telemetry::traceparent(&span).unwrap_or(submission)
        });
        Offer {
            attempt,
            vo: job.vo.0,
            user: job.user.0,
            submitted_at: job.submitted_at,
            spec: job.spec.0,
            terms: self.open.get(&attempt.job).map(|open| open.terms.clone()).unwrap_or_default(),
            traceparent,
        }
    }

    fn answer(&mut self, site: &SiteName, position: u64, orders: Vec<Order>) -> Option<Answer> {
        let link = self.links.get_mut(site)?;
        let (acknowledged, cursor) = (link.acknowledged, link.outbox.send(position));
        Some(Answer::Exchange(SyncResponse { version: VERSIONS.newest, acknowledged, orders, cursor }))
    }
}
