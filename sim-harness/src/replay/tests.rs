//! Whole replays: against another simulator's schedules, against published figures, and against peeking.

use std::io::Read;

use strum::VariantArray;

use super::*;
use crate::generator::Workload;
use crate::metrics::Metrics;
use crate::test_data;
use crate::trace::Trace;

const TRACES: [&str; 5] = ["KTH-SP2", "SDSC-SP2", "CTC-SP2", "SDSC-BLUE", "CEA-Curie"];

fn clean_trace(name: &str) -> Option<Trace> {
    Some(Trace::read(&test_data("traces/clean")?.join(format!("{name}.swf.gz"))).unwrap())
}

fn replay(trace: &Trace, policy: Backfilling) -> Schedule<'_> {
    Replay { cpus: trace.cpus(), policy, predictor: policy.usual_predictor() }.run(&trace.jobs)
}

#[test]
fn fcfs_and_easy_start_every_job_when_pyss_does() {
    let Some(folder) = test_data("traces/expected") else { return };
    for name in &TRACES[..2] {
        let trace = clean_trace(name).unwrap();
        for policy in [Backfilling::Fcfs, Backfilling::Easy] {
            let file = std::fs::File::open(folder.join(format!("{name}.{policy}.csv.gz"))).unwrap();
            let mut expected = String::new();
            flate2::read::GzDecoder::new(file).read_to_string(&mut expected).unwrap();
            let expected: std::collections::HashSet<_> = expected.lines().skip(1).collect();
            assert_eq!(expected.len(), trace.jobs.len());
            for (job, decision) in replay(&trace, policy).iter() {
                assert!(
                    expected.contains(format!("{},{}", job.id, decision.start).as_str()),
                    "{name} {policy} {job:?}"
                );
            }
        }
    }
}

#[test]
fn fcfs_and_easy_give_the_mean_slowdowns_of_pyss() {
    let means = ["6818.32 92.73", "13823.53 87.81", "3651.57 48.84", "3280.36 37.41", "5959.10 228.51"];
    for (name, expected) in TRACES.iter().zip(means) {
        let Some(trace) = clean_trace(name) else { return };
        let mean = |policy| Metrics::of(replay(&trace, policy).outcomes()).mean_bsld;
        assert_eq!(format!("{:.2} {:.2}", mean(Backfilling::Fcfs), mean(Backfilling::Easy)), expected, "{name}");
    }
}

#[test]
fn the_defaults_beat_the_best_published_slowdowns_starve_nobody_and_predict_well() {
    let (published, mut accuracies) = ([51.4, 65.1, 20.5, 13.0, 21.3], Vec::new());
    for (name, published) in TRACES.iter().zip(published) {
        let Some(trace) = clean_trace(name) else { return };
        let schedules = [Backfilling::Predictive, Backfilling::Easy].map(|policy| replay(&trace, policy));
        accuracies.push(schedules[0].prediction_accuracy());
        let [ours, easy] = schedules.map(|schedule| Metrics::of(schedule.outcomes()));
        assert!(ours.mean_bsld < published && ours.max_wait_s <= 2 * easy.max_wait_s, "{name}: {ours:?}");
    }
    assert!(mean(accuracies[..4].iter().copied()) >= 0.66, "{accuracies:?}");
}

#[test]
fn the_wait_bound_holds_for_at_least_93_percent_of_jobs() {
    for name in &TRACES[..3] {
        let Some(trace) = clean_trace(name) else { return };
        let schedule = replay(&trace, Backfilling::Predictive);
        let mut events: Vec<_> = (schedule.iter().zip(schedule.outcomes()))
            .flat_map(|((job, _), it)| [(it.submit, false, job, it.wait()), (it.start, true, job, it.wait())])
            .collect();
        events.sort_by_key(|&(time, is_start, ..)| (time, is_start));
        let (mut bounds, mut held) = (prediction::WaitBounds::default(), Vec::new());
        for (_, is_start, job, wait) in events {
            if is_start {
                bounds.record(job.cpus, job.walltime, wait);
            } else {
                held.extend(bounds.bound(job.cpus, job.walltime).map(|bound| f64::from(wait <= bound)));
            }
        }
        assert!(mean(held) >= 0.93, "{name}");
    }
}

#[test]
fn no_decision_depends_on_the_future() {
    let jobs = Workload { cpus: 64, widest: 64, load: 0.9, days: 10.0, users: 8, seed: 3 }.generate().jobs;
    let present = jobs[jobs.len() / 2].submit;
    for &policy in Backfilling::VARIANTS {
        for &predictor in Prediction::VARIANTS {
            let replay = Replay { cpus: 64, policy, predictor };
            let original = replay.run(&jobs);
            let other_future: Vec<_> = (original.iter().zip(original.outcomes()))
                .map(|((job, _), outcome)| match outcome {
                    _ if job.submit > present => TraceJob { cpus: 64, run: 1, ..*job },
                    _ if outcome.end() > present => TraceJob { run: job.walltime, ..*job },
                    _ => *job,
                })
                .collect();
            let past = |schedule: &Schedule| -> Vec<_> {
                let submitted = schedule.iter().filter(|(job, _)| job.submit <= present);
                submitted.map(|(_, decision)| (decision.predicted, decision.start.min(present + 1))).collect()
            };
            let changed = replay.run(&other_future);
            assert_eq!(past(&changed), past(&original), "{policy} with {predictor}");
            assert_ne!(changed.decisions, original.decisions);
        }
    }
}
