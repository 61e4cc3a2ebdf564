//! `gridmoot explain`

use std::time::Duration;

use anyhow::{Result, ensure};
use gridmoot_api::client::Client;
use gridmoot_api::explain::{Explanation, SiteProspect, Standing};
use gridmoot_api::id::JobId;
use gridmoot_api::job::Attempt;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::{Seconds, Time};

use crate::connection::Connection;
use crate::output::{self, Format};

/// Say why a job waits, or why it went where it did
#[derive(clap::Args)]
pub struct Args {
    job: JobId,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let (explanation, history) = tokio::try_join!(client.explain(self.job), client.attempts(self.job))?;
        self.format.print(&explanation, |explanation| match &history.attempts[..] {
            [] => describe(explanation),
            attempts => {
                let header = ["ATTEMPT", "SITE", "OFFERED", "OUTCOME"];
                format!("{}\n\n{}", describe(explanation), output::table(&header, attempts.iter().map(attempt_row)))
            }
        })
    }
}

/// Fails, as submitting would, if no site could ever run the job.
pub async fn dry_run(client: &Client, spec: &JobSpec, format: Format) -> Result<()> {
    let explanation = client.dry_run(spec).await?;
    format.print(&explanation, describe)?;
    ensure!(!matches!(explanation.standing, Standing::Impossible { .. }), "{}", output::inert(&explanation.message));
    Ok(())
}

fn describe(explanation: &Explanation) -> String {
    let (start, finish) = match explanation.standing {
        Standing::Ran { .. } | Standing::NeverRan { .. } => ("Started", "Ended"),
        Standing::Array { elements } if elements.ended() == elements.total() => ("Started", "Ended"),
        Standing::Running { .. } => ("Started", "Expected to end"),
        _ => ("Expected to start", "Expected to end"),
    };
    let range = explanation.run_range_s.filter(|[low, high]| low < high);
    let facts = [
        ("Standing", Some(output::inert(&explanation.message))),
        (start, explanation.expected_start.map(when)),
        (finish, explanation.expected_finish.map(when)),
        ("Run", range.map(|[low, high]| format!("probably {} to {}", span(low), span(high)))),
        ("Wait", explanation.wait_bound_s.map(|bound| format!("at most {} in all, for 95% of such jobs", span(bound)))),
    ];
    let facts = output::table(&[], facts.into_iter().filter_map(|(name, fact)| Some([name.into(), fact?])));
    if explanation.sites.is_empty() {
        return facts;
    }
    let sites = output::table(&["SITE", "START", "RUN", "WHY"], explanation.sites.iter().map(site_row));
    format!("{facts}\n\n{sites}")
}

fn site_row(site: &SiteProspect) -> [String; 4] {
    let (start, run) = (site.expected_start.map(when), site.expected_run_s.map(span));
    [site.site.to_string(), output::or_dash(start), output::or_dash(run), output::inert(&site.message)]
}

fn attempt_row(attempt: &Attempt) -> [String; 4] {
    let outcome = output::or_dash(attempt.outcome.as_deref().map(output::inert));
    [attempt.number.to_string(), attempt.site.to_string(), when(attempt.offered_at.timestamp()), outcome]
}

fn when(time: Time) -> String {
    match time - chrono::Utc::now().timestamp() {
        -1..=0 => "now".into(),
        ahead @ 1.. => format!("in {}", span(ahead)),
        ago => format!("{} ago", span(ago)),
    }
}

fn span(seconds: Seconds) -> String {
    output::duration(Duration::from_secs(seconds.unsigned_abs()))
}
