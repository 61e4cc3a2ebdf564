//! Why a job waits, or went where it did. The text form of each reason is the sentence shown to the job's owner.

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::name::SiteName;
use crate::tally::Tally;
use crate::{Seconds, Time};

/// A job's prospects, overall and site by site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub standing: Standing,
    /// `standing` in plain words.
    pub message: String,
    /// In Unix seconds. For a job that has started, when it did.
    #[schema(value_type = Option<i64>)]
    pub expected_start: Option<Time>,
    #[schema(value_type = Option<i64>)]
    pub expected_finish: Option<Time>,
    /// The least and the most that it is likely to run for.
    #[schema(value_type = Option<Vec<i64>>)]
    pub run_range_s: Option<[Seconds; 2]>,
    /// 95% of jobs like it wait no longer than this in all. Null until enough jobs have started.
    #[schema(value_type = Option<i64>)]
    pub wait_bound_s: Option<Seconds>,
    /// The sites open to its VO, most promising first.
    pub sites: Vec<SiteProspect>,
}

/// Where a job stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Standing {
    #[strum(to_string = "it can start now at {site}")]
    CanStart { site: SiteName },
    #[strum(to_string = "no site has room for it now; it goes to the first that has, probably {site}")]
    NoOpening { site: SiteName },
    #[strum(to_string = "the sites that could run it are not taking jobs now")]
    NoSiteAvailable,
    #[strum(to_string = "it waits for a site to report for the first time")]
    NoSiteYet,
    #[strum(to_string = "its VO is at its quota of {limit} {unit}")]
    Quota { limit: u64, unit: String },
    #[strum(to_string = "no site can run it: {misfit}")]
    Impossible { misfit: Misfit },
    #[strum(to_string = "it waits for the task {task}")]
    Waiting { task: String },
    #[strum(to_string = "it has failed, and its workflow pauses before it tries again")]
    BackingOff,
    #[strum(to_string = "it is ready, behind other tasks of its workflow")]
    BehindOtherTasks,
    #[strum(to_string = "it is an array, whose elements are placed one by one: {elements}")]
    Array { elements: Tally },
    #[strum(to_string = "it is queued at {site}, {placement}")]
    Queued { site: SiteName, placement: Placement },
    #[strum(to_string = "it is running at {site}, {placement}")]
    Running { site: SiteName, placement: Placement },
    #[strum(to_string = "it ran at {site}, {placement}")]
    Ran { site: SiteName, placement: Placement },
    #[strum(to_string = "it never ran: {ending}")]
    NeverRan { ending: String },
}

/// Why a job was offered to a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    #[strum(to_string = "which had the best opening for it")]
    Opening,
    #[strum(to_string = "which promised the earliest start")]
    EarliestStart,
    #[strum(to_string = "where it took a place in the queue because no site had an opening")]
    QueuePlace,
    #[strum(to_string = "which is getting through short jobs quickly")]
    Pipeline,
    #[strum(to_string = "which is its home site")]
    Home,
    #[strum(to_string = "which was drawn by lot")]
    Lot,
    #[strum(to_string = "whose turn it was")]
    Turn,
    #[strum(to_string = "which had the least load")]
    LeastLoad,
    #[strum(to_string = "which had the best rank")]
    Rank,
}

/// What one site could do for a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SiteProspect {
    pub site: SiteName,
    pub verdict: Verdict,
    /// `verdict` in plain words.
    pub message: String,
    /// In Unix seconds. Null if the site cannot take the job.
    #[schema(value_type = Option<i64>)]
    pub expected_start: Option<Time>,
    #[schema(value_type = Option<i64>)]
    pub expected_run_s: Option<Seconds>,
}

/// Whether a site can take a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Verdict {
    #[strum(to_string = "has the job")]
    Chosen,
    #[strum(to_string = "has room for it now")]
    Open,
    #[strum(to_string = "has no room for it now: {busy_cpus} of {cpus} CPUs busy, {queued_jobs} queued")]
    Busy { cpus: u64, busy_cpus: u64, queued_jobs: u64 },
    #[strum(to_string = "cannot run it: {misfit}")]
    Unfit { misfit: Misfit },
    #[strum(to_string = "has refused it as a job that it cannot run")]
    Refused,
    #[strum(to_string = "lets its VO hold {max_cpus} CPUs, and it holds {held_cpus}")]
    Quota { max_cpus: u64, held_cpus: u64 },
    #[strum(to_string = "is draining")]
    Draining,
    #[strum(to_string = "is not answering")]
    Offline,
    #[strum(to_string = "is avoided for now, as jobs have been failing there")]
    Avoided,
}

/// A need that cannot be met.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{field}: asked for {asked}, on offer {on_offer}")]
pub struct Misfit {
    /// The path of the job's field, such as `resources.cpus`, or `vo`.
    pub field: String,
    pub asked: String,
    pub on_offer: String,
}
