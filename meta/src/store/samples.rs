//! Sites' load and health over time, summed into steps so that no span has more than a few hundred rows a site.

use diesel::prelude::*;
use diesel::sql_types::{Array, BigInt, Double, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::name::SiteName;
use gridmoot_api::{Seconds, Time};
use gridmoot_platform::database::{Parsed, json, query, statement};
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::{Connection, Stored};

/// How far back to look.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Span {
    #[default]
    Hour,
    Day,
    Month,
}

impl Span {
    pub fn length_s(self) -> Seconds {
        match self {
            Self::Hour => 3_600,
            Self::Day => 86_400,
            Self::Month => 30 * 86_400,
        }
    }

    pub fn step_s(self) -> Seconds {
        self.length_s() / 120
    }
}

/// A site at one moment, or its means over one step.
#[derive(Default, Serialize, Queryable)]
pub struct Figures {
    /// The part of the time that it was draining.
    pub draining: f64,
    /// The part of the time that it was offline or avoided.
    pub unwell: f64,
    pub cpus: f64,
    pub busy_cpus: f64,
    pub open_cpus: f64,
    pub queued_jobs: f64,
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        self.draining += other.draining;
        self.unwell += other.unwell;
        self.cpus += other.cpus;
        self.busy_cpus += other.busy_cpus;
        self.open_cpus += other.open_cpus;
        self.queued_jobs += other.queued_jobs;
    }
}

#[derive(Serialize)]
pub struct Sample<'a> {
    pub site: &'a SiteName,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Adds the samples to their step, and deletes the steps that have left the span.
pub async fn record(db: &mut Connection, span: Span, now: Time, samples: &[Sample<'_>]) -> Stored<()> {
    statement(
        "WITH old AS (DELETE FROM site_samples WHERE step_s = $1 AND at < $3)
         INSERT INTO site_samples AS sums
         SELECT $1, $2, site, 1, draining, unwell, cpus, busy_cpus, open_cpus, queued_jobs
         FROM json_populate_recordset(NULL::site_samples, $4::json)
         ON CONFLICT (step_s, at, site) DO UPDATE SET
             samples = sums.samples + 1, draining = sums.draining + excluded.draining,
             unwell = sums.unwell + excluded.unwell, cpus = sums.cpus + excluded.cpus,
             busy_cpus = sums.busy_cpus + excluded.busy_cpus, open_cpus = sums.open_cpus + excluded.open_cpus,
             queued_jobs = sums.queued_jobs + excluded.queued_jobs",
    )
    .bind::<BigInt>(span.step_s())
    .bind::<BigInt>(now - now % span.step_s())
    .bind::<BigInt>(now - span.length_s())
    .bind::<Text>(json(&samples))
    .execute(db)
    .await?;
    Ok(())
}

/// The means of `sites` in each step of the span that ends at `end`, with the time that the step began, oldest first.
/// Those that are not among `apart` are summed, and have no name.
pub async fn means(
    db: &mut Connection,
    span: Span,
    end: Time,
    sites: &[&str],
    apart: &[&str],
) -> Stored<Vec<(Time, Option<Parsed<SiteName>>, Figures)>> {
    let rows = query::<(BigInt, Nullable<Text>, (Double, Double, Double, Double, Double, Double))>(
        "SELECT at, CASE WHEN site IN (SELECT unnest($5)) THEN site END, sum(draining / samples), sum(unwell / samples),
                sum(cpus / samples), sum(busy_cpus / samples), sum(open_cpus / samples), sum(queued_jobs / samples)
         FROM site_samples WHERE step_s = $1 AND at >= $2 AND at < $3 AND site IN (SELECT unnest($4))
         GROUP BY 1, 2 ORDER BY 1",
    );
    let rows = rows.bind::<BigInt>(span.step_s()).bind::<BigInt>(end - span.length_s()).bind::<BigInt>(end);
    Ok(rows.bind::<Array<Text>>(sites).bind::<Array<Text>>(apart).load(db).await?)
}
