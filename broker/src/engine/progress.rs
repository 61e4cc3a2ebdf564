//! Learns from the spools how attempts are doing: start markers, growing logs and exit records.

use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::Report;
use gridmoot_node::spool::{ExitRecord, Part, TicketState};
use gridmoot_policy::site::SiteEvent;
use rustc_hash::FxHashSet;

use super::Engine;
use super::attempt::End;
use super::watch::Signs;
use crate::scheduler::driver::Request;

impl Engine {
    pub(super) fn take_signs(&mut self, signs: Signs) {
        match signs {
            Signs::Files(mut files) => {
                // An exit record tells all that the signs before it would.
                files.sort_by_key(|(_, part)| *part != Part::Exit);
                files.into_iter().for_each(|(id, part)| self.take_sign(id, part));
            }
            Signs::Overflow => self.list_spools(),
        }
    }

    fn take_sign(&mut self, id: AttemptId, part: Part) {
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| attempt.is_with_scheduler()) else { return };
        match part {
            Part::Started if attempt.started_at.is_none() => self.look_for_start(id),
            Part::Progress if attempt.started_at.is_some() => self.look_for_headway(id),
            Part::Exit => self.look_for_end(id),
            Part::Stdout | Part::Stderr if attempt.started_at.is_some() => self.shipping.has_grown(id),
            _ => {}
        }
    }

    /// The safety net under the call-backs: one listing for each VO.
    pub(super) fn list_spools(&mut self) {
        for (vo, workplace) in self.workplaces.clone() {
            let files = match workplace.list().or_else(|_| workplace.prepare().and_then(|()| workplace.list())) {
                Ok(files) => files,
                Err(error) => {
                    tracing::error!(%error, "cannot list {}", workplace.place().spool.control().display());
                    continue;
                }
            };
            self.caretaker.watch(&workplace.place().spool);
            let ticketed: FxHashSet<AttemptId> =
                files.iter().filter(|(_, part)| *part == Part::Ticket).map(|&(id, _)| id).collect();
            let waiting = self.attempts.iter().filter(|(_, attempt)| {
                attempt.offer.vo == vo && attempt.is_with_scheduler() && attempt.started_at.is_none()
            });
            let taken: Vec<AttemptId> = waiting.map(|(&id, _)| id).filter(|id| !ticketed.contains(id)).collect();
            taken.into_iter().for_each(|id| self.look_for_start(id));

            // A runner that lost the race for its ticket, or was given up for lost, writes after the clean-up.
            let present = files.iter().map(|&(id, _)| id).chain(workplace.list_job_folders().unwrap_or_default());
            let mut late: FxHashSet<AttemptId> = present.filter(|&id| self.finished.contains(id)).collect();
            self.changes.closed.iter().for_each(|uncommitted| _ = late.remove(&uncommitted.attempt));
            self.caretaker.sweep(late.into_iter().map(|id| (vo.clone(), id)).collect());
            files.into_iter().for_each(|(id, part)| self.take_sign(id, part));
        }
    }

    pub(super) fn inspect(&mut self, id: AttemptId) {
        self.look_for_end(id);
        self.look_for_start(id);
    }

    fn look_for_start(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| attempt.started_at.is_none()) else { return };
        match attempt.workplace.ticket_state(id) {
            Ok(TicketState::Waiting) => {}
            Ok(TicketState::Started(Some(at))) => self.mark_started(id, at),
            Ok(TicketState::Started(None)) => {
                self.look_for_end(id);
                self.mark_started(id, self.clock.now());
            }
            // The broker took the ticket, and was killed before it could commit that.
            Ok(TicketState::Withdrawn) => {
                self.tell_core(SiteEvent::Gone { attempt: id });
                self.close(id, self.clock.now(), Report::Withdrawn);
            }
            Err(error) => tracing::warn!(attempt = %id, %error, "cannot look for a start marker"),
        }
    }

    fn look_for_headway(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Some(headway) = attempt.workplace.headway(id).filter(|&news| attempt.headway != Some(news)) else { return };
        attempt.headway = Some(headway);
        self.requests.push(Request::Hear(id, headway));
        self.tell_core(SiteEvent::Progress { attempt: id, done: headway.done });
    }

    fn look_for_end(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| attempt.is_with_scheduler()) else { return };
        if let Some(record) = attempt.workplace.exit_record(id, attempt.seal) {
            let ExitRecord { started_at, ended_at: at, ending, usage, is_silent, .. } = record;
            self.mark_started(id, started_at);
            self.mark_ended(id, End { at, ending, usage, is_silent });
        }
    }

    /// Times from compute nodes are held to what is possible: their clocks drift, and jobs can touch their files.
    fn mark_started(&mut self, id: AttemptId, at: Timestamp) {
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| attempt.started_at.is_none()) else { return };
        let at = at.max(attempt.offer.submitted_at).min(self.clock.now());
        attempt.start(at);
        self.unsaved.insert(id);
        self.report(id, at, Report::Started);
        self.tell_core(SiteEvent::Started { attempt: id, at: at.timestamp() });
    }

    pub(super) fn mark_ended(&mut self, id: AttemptId, mut end: End) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        end.at = end.at.min(self.clock.now()).max(attempt.started_at.unwrap_or_default());
        let event = SiteEvent::Ended { attempt: id, at: end.at.timestamp(), ending: end.ending.clone() };
        attempt.end = Some(end);
        self.tell_core(event);
        self.deliver_outputs(id);
        self.close_if_shipped(id);
    }
}
