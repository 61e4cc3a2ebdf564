//! The sync protocol: the one call that a site makes to its meta-broker, over and over.
//!
//! A call carries the site's summary, numbered events and log chunks up, and brings orders down. It is a long
//! poll: a site with news drops its waiting call and makes another. Any message may be lost or repeated.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::ending::{Ending, Usage};
use crate::id::{AttemptId, FederationId};
use crate::job::LogStream;
use crate::name::{SiteName, UserName, VoName};
use crate::spec::JobSpec;
use crate::summary::Summary;
use crate::{Seconds, Timestamp};

/// The protocol versions that this build speaks.
pub const VERSIONS: Versions = Versions { oldest: 1, newest: 1 };
/// Events in one call, and orders in one answer.
pub const MAX_MESSAGES: usize = 2_000;
/// Log bytes in one call.
pub const MAX_LOG_BYTES: usize = 4 << 20;
/// Bytes in one call's body.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// The longest that a meta-broker holds a call.
pub const MAX_WAIT_MS: u32 = 20_000;

/// A range of protocol versions, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Versions {
    pub oldest: u32,
    pub newest: u32,
}

impl Versions {
    /// The newest version that both ends speak.
    pub fn agree(self, other: Self) -> Option<u32> {
        Some(self.newest.min(other.newest)).filter(|&version| version >= self.oldest.max(other.oldest))
    }
}

/// The body of `POST /v1/sync`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SyncRequest {
    pub versions: Versions,
    /// Must be the site that the token was issued for.
    pub site: SiteName,
    /// Made once, with the site's store. A new one means that the site has forgotten its attempts, and that
    /// its events count from 1 again.
    pub store: Uuid,
    /// The `cursor` of the last answer whose orders the site has stored. Without it, all open orders come again.
    pub cursor: Option<Cursor>,
    /// Unacknowledged events, oldest first and without gaps. They are applied after `logs`.
    pub events: Vec<Event>,
    /// A log's last chunk comes before its attempt's `ended` event, or in the same call.
    pub logs: Vec<LogChunk>,
    /// Left out when nothing has changed, and while more events wait than fit in one call.
    pub summary: Option<Summary>,
    /// The number of the site's newest event. The summary reflects every attempt accepted up to it.
    pub last_event: u64,
    /// How long to hold the call if there is no order. A call with events or logs is answered once they are stored.
    pub wait_ms: u32,
}

/// The answer to a [`SyncRequest`], all of which is stored by now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SyncResponse {
    pub version: u32,
    /// The site may forget its events up to this number.
    pub acknowledged: u64,
    pub orders: Vec<Order>,
    pub cursor: Cursor,
}

/// A place in the orders for one site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cursor {
    /// Changes whenever the meta-broker rebuilds its memory; the site then sends its summary again.
    pub session: Uuid,
    pub position: u64,
}

/// Something that happened to an attempt at a site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Counts from 1 over all of the site's events.
    pub number: u64,
    pub attempt: AttemptId,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub report: Report,
}

/// What a site says of an attempt. `refused`, `withdrawn` and `ended` are final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Report {
    /// The site has stored the attempt, and its summaries count it from now on.
    Accepted {
        /// The site's forecast of the time until it starts.
        #[schema(value_type = Option<i64>)]
        expected_wait_s: Option<Seconds>,
    },
    /// The command has not started and never will, so the job may go elsewhere at no cost in retries.
    Refused { cause: Refusal, message: String },
    /// The runner won the start marker.
    Started,
    /// The job has said how far it has come.
    Progress {
        /// From its start to its end, at its pace so far.
        #[schema(value_type = i64)]
        expected_run_s: Seconds,
    },
    /// The broker won the start marker, after a `withdraw` or a `cancel`.
    Withdrawn,
    /// The attempt had started, and is over.
    Ended { ending: Ending, usage: Usage },
}

impl Report {
    /// Whether the attempt is over.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Withdrawn | Self::Ended { .. })
    }
}

/// Why a site hands an attempt back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// It can never run this job: a false match.
    Unfit,
    /// It cannot take the job now: the opening is gone, a quota is full, or it is draining.
    Busy,
    /// Its batch system or file system failed.
    Fault,
}

/// Part of an attempt's log. Chunks may repeat or overlap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LogChunk {
    pub attempt: AttemptId,
    pub stream: LogStream,
    pub offset: u64,
    #[serde(with = "base64_bytes")]
    #[schema(value_type = String, format = Byte)]
    pub bytes: Vec<u8>,
}

/// What a meta-broker tells a site. A site answers `withdraw` or `cancel` of an attempt that it never saw with
/// `withdrawn`, and ignores a later offer of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Order {
    Offer(Arc<Offer>),
    /// Hand the attempt back if it has not started; leave it alone if it has.
    Withdraw {
        attempt: AttemptId,
    },
    /// Stop the attempt, whether it has started or not.
    Cancel {
        attempt: AttemptId,
    },
}

/// A job, given to one site to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub attempt: AttemptId,
    pub vo: VoName,
    pub user: UserName,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    pub spec: JobSpec,
    pub terms: Terms,
    /// The W3C `traceparent` of the job's trace.
    pub traceparent: Option<String>,
}

/// What the meta-broker's policy tells the site's policy about an offer. It is stored with the attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Terms {
    /// The run time that the meta-broker expects.
    #[schema(value_type = Option<i64>)]
    pub predicted_run_s: Option<Seconds>,
    /// The offer is for an opening: if that is gone, the site refuses the job instead of queueing it.
    pub start_now: bool,
    /// The federations that the job has been through, the offering one last. Only peers are sent it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub route: Vec<FederationId>,
}

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_ends_agree_on_the_newest_version_they_share() {
        let range = |oldest, newest| Versions { oldest, newest };
        assert_eq!(range(1, 3).agree(range(2, 5)), Some(3));
        assert_eq!(range(1, 1).agree(range(2, 5)), None);
    }
}
