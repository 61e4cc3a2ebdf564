//! What VOs and their users have consumed at each site.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};
use utoipa::{IntoParams, ToSchema};

use crate::name::{SiteName, UserName, VoName};

/// Something that usage can be totalled by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Dimension {
    Day,
    Vo,
    User,
    Site,
}

/// Which usage to total. A run counts on the day, in UTC, on which it ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    /// Any of `day`, `vo`, `user` and `site`, with commas between them. The default is `vo,user,site`.
    pub by: Option<String>,
    /// The first day.
    pub since: Option<NaiveDate>,
    /// The last day.
    pub until: Option<NaiveDate>,
    pub vo: Option<VoName>,
    pub user: Option<UserName>,
    pub site: Option<SiteName>,
}

/// One total. The dimensions that were not asked for are null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub day: Option<NaiveDate>,
    pub vo: Option<VoName>,
    pub user: Option<UserName>,
    pub site: Option<SiteName>,
    /// Attempts that started and are over.
    pub runs: u64,
    pub failed_runs: u64,
    /// CPUs held, times the seconds that they were held.
    pub core_s: f64,
    /// Processor time really used.
    pub cpu_s: f64,
    /// GPUs held, times the seconds that they were held.
    pub gpu_s: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub rows: Vec<UsageRow>,
}
