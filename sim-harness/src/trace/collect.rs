//! Turns the records of any format into a trace, by one set of rules.

use std::collections::BTreeMap;

use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use super::{Fault, Skip, Trace, TraceJob};

const DAY: Seconds = 86_400;

/// The times of a job as far as they are recorded.
pub struct Times {
    pub submit: Option<Time>,
    pub start: Option<Time>,
    pub run: Option<Seconds>,
    pub walltime: Option<Seconds>,
}

/// Numbers names from 1 in order of appearance. No name is 0.
#[derive(Default)]
pub struct Names(FxHashMap<String, u32>);

impl Names {
    pub fn number(&mut self, name: &str) -> u32 {
        match self.0.get(name) {
            Some(number) => *number,
            None if name.is_empty() || name == "-1" => 0,
            None => {
                let number = self.0.len() as u32 + 1;
                self.0.insert(name.into(), number);
                number
            }
        }
    }
}

#[derive(Default)]
pub struct Collector {
    pub trace: Trace,
    pub users: Names,
    pub apps: Names,
    pub sites: Names,
    /// How the CPUs in use changed over time, kept only while the machine's size is unknown.
    usage: BTreeMap<Time, i64>,
}

impl Collector {
    pub fn skip(&mut self, reason: Skip) {
        *self.trace.notes.skipped.entry(reason).or_default() += 1;
    }

    /// Adds `job` with these times, or counts why it cannot be simulated.
    pub fn add(&mut self, job: TraceJob, times: Times) {
        let Some(submit) = times.submit else { return self.skip(Skip::NoSubmitTime) };
        let Some(run) = times.run.filter(|run| *run > 0) else { return self.skip(Skip::NoRunTime) };
        if job.cpus == 0 {
            return self.skip(Skip::NoCpus);
        }
        if self.trace.stated_cpus.is_none() {
            let start = times.start.unwrap_or(submit);
            *self.usage.entry(start).or_default() += i64::from(job.cpus);
            *self.usage.entry(start + run).or_default() -= i64::from(job.cpus);
        }
        self.trace.jobs.push(TraceJob { submit, run, walltime: times.walltime.unwrap_or(0), ..job });
    }

    pub fn finish(self) -> Result<Trace, Fault> {
        let Self { mut trace, sites, usage, .. } = self;
        if trace.jobs.is_empty() && trace.notes.skipped.is_empty() {
            return Err(Fault::NoJobs);
        }
        // What a site's queue limit would be: the same for all, so that it tells nothing of one job's run time.
        let longest = trace.jobs.iter().map(|job| if job.walltime > 0 { job.walltime } else { job.run }).max();
        let limit = (longest.unwrap_or(0) / DAY + 1) * DAY;
        for job in &mut trace.jobs {
            if job.walltime == 0 {
                job.walltime = limit;
                trace.notes.missing_estimates += 1;
            } else if job.run > job.walltime {
                job.run = job.walltime;
                trace.notes.cut_to_estimate += 1;
            }
        }
        let order = |job: &TraceJob| (job.submit, job.id);
        if !trace.jobs.is_sorted_by_key(order) {
            trace.jobs.sort_by_key(order);
        }
        let (_, peak) = usage.values().fold((0, 0), |(busy, peak), change| (busy + change, peak.max(busy + change)));
        trace.peak_cpus = u32::try_from(peak).unwrap_or(u32::MAX);
        trace.site_names.extend(sites.0.into_iter().map(|(name, number)| (number, name)));
        Ok(trace)
    }
}
