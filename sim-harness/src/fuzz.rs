//! The readers of traces and recordings on damaged input, and the simulator on whatever they accept.

#[path = "../../api/src/fuzz/mutation.rs"]
mod mutation;

use std::path::Path;

use gridmoot_policy::backfill::Backfilling;
use gridmoot_policy::prediction::Prediction;
use strum::VariantArray;

use self::mutation::mutants;
use crate::replay::Replay;
use crate::trace::{Trace, machines, write_swf};
use crate::workflow::Recording;

const TRACES: [&str; 5] = [
    "; MaxProcs: 8\n; Partition: 1 a\n2 10 0 50 4 -1 -1 -1 40 2048 1 7 -1 3 -1 1 -1 -1\n\
     1 5 0 20.4 8 -1 -1 8 -1 -1 1 7 -1 3 -1 -1 -1 -1\n3 11 0 9 2 -1 -1 2 60 -1 1 7 -1 3 -1 -1 -1 -1\n",
    "1,5,1,30,2,-1,-1,2,60,9,1,U7,G1,X,Q,-1,delft,far,1,1,1,1,1,1,1,1,1,1,1\n\
     2,6,1,40,2,-1,-1,2,60,9,1,U7,G1,X,Q,-1,delft,far,1,1,1,1,1,1,1,1,1,1,1\n",
    "JobID|User|Submit|Start|End|Elapsed|Timelimit|TimelimitRaw|NCPUS|JobName|AllocTRES\n\
     7_1|ann|2024-01-31T09:00:00|2024-01-31T09:01:00|2024-01-31T09:11:00|10:00|1-00:00:00||4|a|gres/gpu=2,mem=1.5G\n\
     8|ann|1706691605|2024-01-31 09:02:00|31.01.2024 09:03:00||UNLIMITED|5|2|a|\n",
    "01/26/2016 00:00:37;E;1.pbs;user=u qtime=10 start=20 end=50 Resource_List.nodes=2:ppn=4:gpus=1+big \
     Resource_List.walltime=24:00:00\n01/26/2016 00:00:38;E;2[5].pbs;user=u ctime=11 start=21 end=90 \
     exec_host=a/0*3+b/0-3,6 Resource_List.mem=2gb\n",
    "q:n:g:u:a:1:s:0:10:20:50:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:0:p:d:NONE:4:2:0:0:0:-l h_rt=60,mem_free=2G:0:NONE:0\n",
];

/// Gives `check` a file of each mutant. It says whether the file was accepted, as each sample must be.
fn for_each_file(samples: &[&str], cases: usize, check: impl Fn(&Path) -> bool) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let accepts = |text: &str| {
        // Truncating to nothing would make some file systems flush.
        std::os::unix::fs::FileExt::write_all_at(file.as_file(), text.as_bytes(), 0).unwrap();
        file.as_file().set_len(text.len() as u64).unwrap();
        check(file.path())
    };
    samples.iter().for_each(|sample| assert!(accepts(sample), "{sample}"));
    mutants(samples, cases).for_each(|mutant| _ = accepts(&mutant.text));
}

#[test]
fn a_damaged_trace_is_refused_or_can_be_replayed() {
    for_each_file(&TRACES, 1_500, |path| {
        let Ok(mut trace) = Trace::read(path) else { return false };
        trace.drop_wider_than(trace.cpus());
        assert!(trace.jobs.iter().all(|job| (1..=job.walltime).contains(&job.run) && job.cpus > 0));
        write_swf(std::io::sink(), trace.cpus(), &trace.jobs).unwrap();
        for (&policy, &predictor) in Backfilling::VARIANTS.iter().zip(Prediction::VARIANTS.iter().cycle()) {
            let schedule = Replay { cpus: trace.cpus(), policy, predictor }.run(&trace.jobs);
            assert!(schedule.outcomes().all(|job| job.start >= job.submit));
        }
        !trace.jobs.is_empty()
    });
}

#[test]
fn a_damaged_list_of_machines_is_refused_or_has_speeds() {
    for_each_file(&["1 a 4 8 1.5 4000\n2 b 2400 8000 Xeon linux x,y 3 10 2,4,4\n"], 500, |path| {
        machines::read(path).inspect(|machines| assert!(machines.iter().all(|it| it.speed > 0.0))).is_ok()
    });
}

#[test]
fn a_damaged_recording_is_refused_or_has_a_whole_graph() {
    let recording = r#"{"workflow": {"specification": {"files": [{"id": "f1", "sizeInBytes": 5}], "tasks": [
        {"id": "t1", "name": "a", "parents": [], "outputFiles": ["f1", "f1"]},
        {"id": "t2", "name": "b", "parents": ["t1"], "inputFiles": ["f1"]}]}, "execution": {"tasks": [
        {"id": "t1", "runtimeInSeconds": 3, "coreCount": 2}, {"id": "t2", "runtimeInSeconds": 4}]}}}"#;
    for_each_file(&[recording], 1_000, |path| {
        Recording::read(path).inspect(|it| assert_eq!(it.graph.order().len(), it.tasks.len())).is_ok()
    });
}
