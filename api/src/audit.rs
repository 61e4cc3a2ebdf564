//! The audit log: who changed the federation, and how.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::Timestamp;
use crate::admin::Role;

/// What was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditAction {
    AddSite,
    RemoveSite,
    DrainSite,
    ResumeSite,
    AddVo,
    SetShare,
    IssueToken,
    RotateToken,
    RevokeToken,
    /// An admin cancelled a member's job.
    CancelJob,
    /// An admin cancelled a member's workflow.
    CancelWorkflow,
}

/// One change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Later entries have higher numbers.
    pub number: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub actor: Role,
    /// The id of the actor's token.
    pub token: Option<Uuid>,
    pub action: AuditAction,
    /// What it was done to.
    pub subject: String,
}

/// Which entries to list. They come newest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Entries whose number is below this.
    pub before: Option<i64>,
    /// At most this many, up to 1000. The default is 100.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditLog {
    pub entries: Vec<AuditEntry>,
}
