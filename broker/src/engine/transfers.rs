//! When attempts' files move. An attempt's end is reported only once its outputs are where they belong.

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;

use super::Engine;
use crate::files::Delivered;

impl Engine {
    /// For an attempt that has a ticket.
    pub(super) fn fetch_inputs(&mut self, id: AttemptId) -> std::io::Result<()> {
        if let Some(attempt) = self.attempts.get_mut(&id) {
            attempt.transfer = self.courier.fetch(&attempt.offer)?;
        }
        Ok(())
    }

    /// For an attempt that has ended. Inputs that are still on their way are given up.
    pub(super) fn deliver_outputs(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.transfer =
            attempt.end.as_ref().and_then(|end| self.courier.deliver(&attempt.offer, &end.ending, end.usage));
    }

    pub(super) fn take_delivery(&mut self, (id, ending, usage): Delivered) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        if let (Some(_), Some(end)) = (attempt.transfer.take(), &mut attempt.end) {
            (end.ending, end.usage) = (ending, usage);
            self.close_if_shipped(id);
        }
    }

    /// A cancel reaches a job whose command has ended while its outputs are still on their way.
    pub(super) fn cancel_delivery(&mut self, id: AttemptId) {
        if let Some(end) = self.attempts.get(&id).and_then(|attempt| attempt.end.as_ref()) {
            self.take_delivery((id, Ending::Cancelled, end.usage));
        }
    }
}
