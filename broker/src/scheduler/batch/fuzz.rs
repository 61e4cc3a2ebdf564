//! The readers of batch systems' output on damaged text, and the site's core on whatever they make of it.

#[path = "../../../../api/src/fuzz/mutation.rs"]
mod mutation;

use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::site::{SiteCore, SiteEvent, SiteSettings};
use strum::VariantArray;

use self::mutation::mutants;
use super::survey::Survey;
use super::{gridengine, htcondor, pbs, slurm};

/// Between the outputs of two commands.
const BREAK: &str = "\n$ ";

/// `read` takes the output of each command in turn.
fn check(sample: &str, read: impl Fn(&mut dyn FnMut() -> String) -> Option<Survey>) {
    let summarise = |text: &str| {
        let mut outputs = text.split(BREAK);
        let Survey { queues, jobs } = read(&mut || outputs.next().unwrap_or_default().into())?;
        let clusters = Vec::from_iter(queues.iter().map(|queue| queue.cluster(jobs.iter().map(|job| (job, None)))));
        let summaries = Aggregation::VARIANTS.iter().map(|&aggregation| {
            let now = chrono::Utc::now().timestamp();
            let mut core = SiteCore::new(SiteSettings { aggregation, ..SiteSettings::default() });
            core.handle(now, SiteEvent::Snapshot(clusters.clone()));
            core.poll_actions(now);
            core.summary(now).unwrap()
        });
        summaries.map(|summary| summary.load.cpus.min(summary.load.running_jobs)).min()
    };
    assert!(summarise(sample).unwrap() > 0);
    mutants(&[sample], 500).for_each(|mutant| _ = summarise(&mutant.text));
}

#[test]
fn damaged_slurm_output_is_refused_or_summarised() {
    let sample = "7|u|a|2|1-02:00:00|1700000000|RUNNING|None|x\n8|u|a|9|30:00|1700000900|PENDING|Resources|y\n$ \
        a*|up|2-00:00:00|n1|mixed|3/13/0/16|64000|100|10|gpu:a100:4(S:0,1)|gpu:a100:2(IDX:0,3)|ib|\n\
        a*|up|2-00:00:00|n2|idle|0/16/0/16|64000|0|10|(null)|gpu:0|(null)|\n$ \
        ReservationName=r StartTime=1700000000 EndTime=4000000000 PartitionName=a TRES=cpu=8\n";
    check(sample, |next| {
        let jobs = next().lines().map(slurm::job).collect::<Option<_>>()?;
        Some(Survey { queues: slurm::queues(&next(), &next()), jobs })
    });
}

#[test]
fn damaged_htcondor_output_is_refused_or_summarised() {
    let sample = r#"[
        {"ClusterId": 4, "ProcId": 0, "JobStatus": 2, "RequestCpus": 2, "JobCurrentStartDate": 1700000000},
        {"ClusterId": 5, "ProcId": 0, "JobStatus": 1, "RequestCpus": 7, "AllowedExecuteDuration": 60}]
$ [
        {"SlotType": "Partitionable", "State": "Unclaimed", "Cpus": 6, "TotalSlotCpus": 8, "TotalSlotDisk": 9000},
        {"SlotType": "Static", "State": "Claimed", "Cpus": 1, "Memory": 100, "GPUs": 1}]"#;
    check(sample, |next| htcondor::survey(&next(), &next()).ok());
}

#[test]
fn damaged_grid_engine_output_is_refused_or_summarised() {
    check(include_str!("samples/gridengine-qstat.xml"), |next| gridengine::survey(&next()).ok());
}

#[test]
fn damaged_pbs_output_is_refused_or_summarised() {
    let (_, sample) = include_str!("samples/pbs.txt").split_once(BREAK).unwrap();
    check(sample, |next| Some(pbs::survey(&next(), &next(), &next(), &next())));
}
