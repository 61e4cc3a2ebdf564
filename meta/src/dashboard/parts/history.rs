//! Sites over time: plots of their load, and a strip of their health.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use actix_web::HttpRequest;
use chrono::Utc;
use gridmoot_api::name::SiteName;
use gridmoot_api::site::Site;
use gridmoot_api::{Seconds, Time};
use gridmoot_platform::http::{HttpError, read_query};
use gridmoot_plot::{Axis, Mark, Plot, Series, Unit};
use maud::{Markup, html};
use serde::Deserialize;

use super::text::percent;
use super::{Query, bar};
use crate::app::App;
use crate::dashboard::sampler;
use crate::store::samples::{self, Figures, Span};

/// The rest are stacked as one.
const MOST_AREAS: usize = 6;

#[derive(Deserialize)]
struct Asked {
    #[serde(default)]
    span: Span,
}

pub fn span_choices(request: &HttpRequest) -> Markup {
    Query::of(request).choices("span", [("", "1 hour"), ("day", "24 hours"), ("month", "30 days")])
}

/// Figures by the time that their step began.
type Steps = BTreeMap<Time, Figures>;

/// Some sites' figures, from the first sample in the span to now.
pub struct History {
    now: Time,
    step_s: Seconds,
    /// When each step began.
    steps: Vec<Time>,
    /// The sites that get an area of their own, largest first.
    largest: Vec<SiteName>,
    /// The largest and the listed sites, and under `None` the sum of the rest.
    sites: BTreeMap<Option<SiteName>, Steps>,
}

impl History {
    /// `sites` must be ones that the caller may see. Health is known only for the largest and for `listed`.
    pub async fn load(app: &App, request: &HttpRequest, sites: &[Site], listed: &[Site]) -> Result<Self, HttpError> {
        let (span, now) = (read_query::<Asked>(request)?.span, Utc::now().timestamp());
        let (step_s, latest) = (span.step_s(), now - now % span.step_s());
        let mut by_size =
            Vec::from_iter(sites.iter().filter_map(|site| Some((site.summary.as_ref()?.load.cpus, site))));
        by_size.sort_by_key(|&(cpus, _)| Reverse(cpus));
        let names = Vec::from_iter(by_size.iter().map(|(_, site)| site.name.as_str()));
        let largest = Vec::from_iter(by_size.iter().take(MOST_AREAS).map(|(_, site)| site.name.clone()));
        let apart = Vec::from_iter(largest.iter().chain(listed.iter().map(|site| &site.name)).map(SiteName::as_str));

        let mut by_site: BTreeMap<_, Steps> = BTreeMap::new();
        let past = samples::means(&mut *app.database.get().await?, span, latest, &names, &apart).await?;
        let first = past.first().map_or(latest, |(at, ..)| *at);
        for (at, site, figures) in past {
            by_site.entry(site.map(|site| site.0)).or_default().insert(at, figures);
        }
        // The step under way shows the present, as it may have no sample yet.
        for (site, figures) in sites.iter().filter_map(|site| Some((site, sampler::figures(site)?))) {
            let steps = by_site.entry(apart.contains(&site.name.as_str()).then(|| site.name.clone())).or_default();
            steps.entry(latest).or_default().add(&figures);
        }
        let steps = (first..=latest).step_by(step_s as usize).collect();
        Ok(Self { now, step_s, steps, largest, sites: by_site })
    }

    /// The sum of one figure over the chosen sites, level through each step. A step with no sample at all is a gap.
    fn points(&self, is_chosen: impl Fn(Option<&SiteName>) -> bool, figure: fn(&Figures) -> f64) -> Vec<(f64, f64)> {
        let chosen = Vec::from_iter(self.sites.iter().filter(|(site, _)| is_chosen(site.as_ref())));
        let level = |&at: &Time| {
            let is_sampled = self.sites.values().any(|steps| steps.contains_key(&at));
            let sum = chosen.iter().filter_map(|(_, steps)| steps.get(&at)).map(figure).sum();
            [at, (at + self.step_s).min(self.now + 1)].map(|at| (at as f64, if is_sampled { sum } else { f64::NAN }))
        };
        self.steps.iter().flat_map(level).collect()
    }

    pub fn total(&self, name: &str, mark: Mark, figure: fn(&Figures) -> f64) -> Series {
        Series::new(name, mark, self.points(|_| true, figure))
    }

    /// An area for each of the largest sites, and one for the rest.
    pub fn by_site(&self, figure: fn(&Figures) -> f64) -> Vec<Series> {
        let area = |name: &SiteName| Series::new(name, Mark::Area, self.points(|site| site == Some(name), figure));
        let mut areas = Vec::from_iter(self.largest.iter().map(area));
        if self.sites.len() > areas.len() {
            let is_other = |site: Option<&SiteName>| site.is_none_or(|site| !self.largest.contains(site));
            areas.push(Series::new("others", Mark::Area, self.points(is_other, figure)));
        }
        areas
    }

    fn steps_of(&self, site: &SiteName) -> Option<&Steps> {
        self.sites.get(&Some(site.clone()))
    }

    /// The part of the sampled time in which the site answered and was not avoided.
    pub fn uptime(&self, site: &SiteName) -> String {
        let steps = Vec::from_iter(self.steps_of(site).into_iter().flat_map(BTreeMap::values));
        percent(steps.iter().map(|step| 1.0 - step.unwell).sum(), steps.len() as f64)
    }

    /// Each step in the colour of the worst state that it saw.
    pub fn health(&self, site: &SiteName) -> Markup {
        let steps = self.steps_of(site);
        let worst = |at: &Time| match steps.and_then(|steps| steps.get(at)) {
            None => "unknown",
            Some(step) if step.unwell > 0.0 => "offline",
            Some(step) if step.draining > 0.0 => "draining",
            Some(_) => "online",
        };
        let states = Vec::from_iter(self.steps.iter().map(worst));
        bar(states.len() as f64, states.chunk_by(PartialEq::eq).map(|alike| (alike[0], alike.len() as f64)))
    }
}

pub fn over_time(title: &str, series: Vec<Series>) -> Markup {
    html! { .card { (Plot { title, x: Axis::linear("", Unit::Clock), y: Axis::linear("", Unit::Count), series }) } }
}
