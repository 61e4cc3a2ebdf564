//! A site as the meta-broker reports it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::Timestamp;
use crate::name::SiteName;
use crate::summary::Summary;

/// Whether a site is given jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SiteState {
    /// Registered, and never heard from.
    New,
    Online,
    /// It has stopped calling. Its running jobs are left alone.
    Offline,
    /// It finishes what it has and takes no more.
    Draining,
    /// It has been failing jobs, and gets only a probe now and then.
    Avoided,
}

/// A registered site, with its latest summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Site {
    pub name: SiteName,
    pub state: SiteState,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_seen_at: Option<Timestamp>,
    pub summary: Option<Arc<Summary>>,
}

/// The sites that the caller may see, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteList {
    pub sites: Vec<Site>,
}
