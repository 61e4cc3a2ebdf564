//! Reads a scenario, sets keys from the command line, and checks its numbers.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use gridmoot_api::name::SiteName;
use toml::{Table, Value};

use super::{Failures, Scenario};
use crate::trace::{self, TraceError};
use crate::workflow::RecordingError;

const BUILT_IN: &str = include_str!("built_in.toml");
const MAX_DAYS: f64 = 20_000.0;
const MAX_CLUSTERS: f64 = 100_000.0;
/// In one cluster.
const MAX_CPUS: f64 = 100_000_000.0;

/// Why a scenario cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{} is not a valid scenario", path.display())]
    Syntax { path: PathBuf, source: Box<toml::de::Error> },
    #[error("cannot set {key} to {value}: {problem}")]
    Override { key: String, value: String, problem: String },
    #[error("{key} is {value}, but must be from {least} to {most}")]
    Range { key: String, value: f64, least: f64, most: f64 },
    #[error("there are two sites named {0}")]
    SameName(SiteName),
    #[error("site {0} has both a trace and a load: give one")]
    TwoWorkloads(SiteName),
    #[error("site {0} has no CPUs: give it cpus, machines or a [[site.cluster]]")]
    NoCpus(SiteName),
    #[error("a generated workload needs the key days")]
    NoDays,
    #[error("the scenario has no sites: add a [[site]], [split] or [generate]")]
    NoSites,
    #[error("the scenario would generate more than {0} jobs: lower days, load or the size of its sites")]
    TooManyJobs(usize),
    #[error("the scenario's workflows would have more than {0} tasks: lower copies")]
    TooManyTasks(usize),
    #[error("the scenario has no workflows: add a [workflows] table that lists files")]
    NoWorkflows,
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Trace(#[from] TraceError),
}

impl Scenario {
    /// Reads the file, or takes the built-in scenario. Each override is a dotted key, such as `policy.selection`,
    /// `site.north.cpus` or `site.*.scheduler`, and a value, which needs no quotes.
    pub fn load(path: Option<&Path>, overrides: &[(String, String)]) -> Result<Self, ScenarioError> {
        let text = match path {
            Some(path) => (trace::open(path).and_then(io::read_to_string))
                .map_err(|source| ScenarioError::Read { path: path.into(), source })?,
            None => BUILT_IN.to_owned(),
        };
        Self::parse(&text, path.unwrap_or(Path::new("the built-in scenario")), overrides)
    }

    /// As `load`, for the text of the file at `path`.
    pub fn parse(text: &str, path: &Path, overrides: &[(String, String)]) -> Result<Self, ScenarioError> {
        let syntax = |source| ScenarioError::Syntax { path: path.into(), source: Box::new(source) };
        let mut scenario: Self = toml::from_str(text).map_err(syntax)?;
        let mut document = Value::Table(toml::from_str(text).map_err(syntax)?);
        for (key, text) in overrides {
            let failed = |problem: String| ScenarioError::Override { key: key.clone(), value: text.clone(), problem };
            let value = text.parse().unwrap_or_else(|_| Value::String(text.clone()));
            set(&mut document, &key.split('.').collect::<Vec<_>>(), &value).map_err(failed)?;
            scenario = document.clone().try_into().map_err(|error: toml::de::Error| failed(error.message().into()))?;
        }
        let of_sites = scenario.sites.iter_mut().flat_map(|site| site.trace.iter_mut().chain(&mut site.machines));
        let recordings = scenario.workflows.iter_mut().flat_map(|workflows| &mut workflows.files);
        for file in of_sites.chain(recordings).chain(scenario.split.iter_mut().map(|split| &mut split.trace)) {
            *file = path.parent().unwrap_or(Path::new("")).join(&*file);
        }
        scenario.check()?;
        Ok(scenario)
    }

    fn check(&self) -> Result<(), ScenarioError> {
        within("days", self.days, 0.0, MAX_DAYS)?;
        within("split.load", self.split.as_ref().map(|split| split.load), 0.01, 10.0)?;
        if let Some(generate) = &self.generate {
            within("generate.load", generate.load, 0.0, 10.0)?;
            within("generate.clusters", f64::from(generate.clusters.get()), 1.0, MAX_CLUSTERS)?;
            within("generate.nodes", f64::from(generate.nodes.get()), 1.0, MAX_CLUSTERS)?;
        }
        within("workflows.from_day", self.workflows.as_ref().map(|it| it.from_day), 0.0, self.days.unwrap_or(0.0))?;
        let needs = self.requirements;
        let shares = [needs.arch, needs.os, needs.mhz, needs.features, needs.memory, needs.disk, needs.gpus];
        for (key, share) in ["arch", "os", "mhz", "features", "memory", "disk", "gpus"].into_iter().zip(shares) {
            within(&format!("requirements.{key}"), share, 0.0, 1.0)?;
        }
        check_failures("failures", &self.failures)?;
        let mut names = BTreeSet::new();
        for site in &self.sites {
            let key = |rest: &str| format!("site.{}.{rest}", site.name);
            if !names.insert(&site.name) {
                return Err(ScenarioError::SameName(site.name.clone()));
            }
            if site.trace.is_some() && site.load.is_some() {
                return Err(ScenarioError::TwoWorkloads(site.name.clone()));
            }
            within(&key("load"), site.load, 0.0, 10.0)?;
            within(&key("link_mb_per_s"), site.link_mb_per_s, 0.001, 1e9)?;
            within(&key("skip_days"), site.skip_days, 0.0, MAX_DAYS)?;
            site.failures.iter().try_for_each(|failures| check_failures(&key("failures"), failures))?;
            for cluster in &site.clusters {
                within(
                    &key("cluster.nodes times cpus"),
                    f64::from(cluster.nodes) * f64::from(cluster.cpus),
                    1.0,
                    MAX_CPUS,
                )?;
                within(&key("cluster.speed"), f64::from(cluster.speed), 0.01, 100.0)?;
                within(&key("cluster.memory_mb"), cluster.memory_mb as f64, 0.0, f64::from(1 << 30))?;
            }
        }
        Ok(())
    }
}

fn check_failures(key: &str, failures: &Failures) -> Result<(), ScenarioError> {
    within(&format!("{key}.jobs"), failures.jobs, 0.0, 1.0)?;
    within(&format!("{key}.losses_per_hour"), failures.losses_per_hour, 0.0, 3600.0)?;
    within(&format!("{key}.crashes_per_day"), failures.crashes_per_day, 0.0, 100.0)?;
    within(&format!("{key}.cuts_per_day"), failures.cuts_per_day, 0.0, 100.0)
}

fn within(key: &str, value: impl Into<Option<f64>>, least: f64, most: f64) -> Result<(), ScenarioError> {
    match value.into() {
        Some(value) if !(least..=most).contains(&value) => {
            Err(ScenarioError::Range { key: key.into(), value, least, most })
        }
        _ => Ok(()),
    }
}

/// In a list, a step of the path is an item's name, its place from 0, or `*` for all.
fn set(within: &mut Value, path: &[&str], value: &Value) -> Result<(), String> {
    let Some((step, rest)) = path.split_first() else {
        *within = value.clone();
        return Ok(());
    };
    match within {
        Value::Table(table) => set(table.entry(*step).or_insert_with(|| Table::new().into()), rest, value),
        Value::Array(items) => {
            let is_meant = |(place, item): &(usize, &mut Value)| {
                *step == "*" || step.parse() == Ok(*place) || item.get("name").and_then(Value::as_str) == Some(step)
            };
            let mut meant = items.iter_mut().enumerate().filter(is_meant).peekable();
            meant.peek().ok_or_else(|| format!("the list has no item {step}"))?;
            meant.try_for_each(|(_, item)| set(item, rest, value))
        }
        _ => Err(format!("there is no key {step} in a single value")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_SITES: &str = "[[site]]\nname = 'north'\ncpus = 8\ntrace = 'a.swf'\n[[site]]\nname = 'south'\ncpus = 4\n";

    fn parse(text: &str, key: &str, value: &str) -> Result<Scenario, ScenarioError> {
        Scenario::parse(text, Path::new("study/two.toml"), &[(key.into(), value.into())])
    }

    #[test]
    fn a_key_is_set_by_name_by_place_or_for_all_and_paths_follow_the_file() {
        let cpus =
            |key| parse(TWO_SITES, key, "2").unwrap().sites.iter().map(|it| it.cpus.unwrap().get()).collect::<Vec<_>>();
        assert_eq!([cpus("site.south.cpus"), cpus("site.0.cpus"), cpus("site.*.cpus")], [[8, 2], [2, 4], [2, 2]]);
        let scenario = parse(TWO_SITES, "policy.selection", "home").unwrap();
        assert_eq!(scenario.policy.selection.to_string(), "home");
        assert_eq!(scenario.sites[0].trace.as_deref(), Some(Path::new("study/a.swf")));
    }

    #[test]
    fn a_mistake_is_named() {
        for (key, value, expected) in [
            ("site.east.cpus", "2", "the list has no item east"),
            ("policy.selection", "best", "unknown variant `best`"),
            ("dayz", "2", "unknown field `dayz`"),
            ("failures.jobs", "1.5", "failures.jobs is 1.5, but must be from 0 to 1"),
            ("days", "nan", "days is NaN"),
            ("site.south.name", "north", "two sites named north"),
        ] {
            let message = parse(TWO_SITES, key, value).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
        let Err(ScenarioError::Syntax { source, .. }) = parse("days = 1\ncpus = 4", "seed", "1") else {
            panic!("accepted")
        };
        assert!(source.to_string().contains("line 2"));
    }

    #[test]
    fn a_scenario_reads_back_as_written() {
        let scenario =
            Scenario::load(None, &[("site".into(), "[{ name = 'north', cluster = [{ cpus = 4 }] }]".into())]).unwrap();
        assert_eq!(Scenario::parse(&toml::to_string(&scenario).unwrap(), Path::new(""), &[]).unwrap(), scenario);
    }
}
