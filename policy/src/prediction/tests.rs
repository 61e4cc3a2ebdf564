//! What each predictor makes of a history.

use super::*;

const ANN: Label = Label(1);
const DAY: Seconds = 86_400;

/// Runs (size, seconds) of one app through a predictor, and predicts for `size`.
fn predict_size(prediction: Prediction, runs: impl IntoIterator<Item = (f64, f64)>, size: f64) -> f64 {
    let mut predictor = prediction.build();
    let plain = Query { app: Some(Label::of("sort")), ..Query::new(ANN, 0, DAY, 1) };
    for (size, run) in runs {
        predictor.learn(&Query { params: &[("rows".into(), size)].into(), ..plain }, run);
    }
    predictor.predict(&Query { params: &[("rows".into(), size)].into(), ..plain }).likely as f64
}

#[test]
fn every_answer_is_ordered_and_within_the_walltime() {
    for prediction in Prediction::VARIANTS {
        let mut predictor = prediction.build();
        assert_eq!(predictor.predict(&Query::new(ANN, 0, 500, 4)).likely, 500, "{prediction}");
        for (step, size) in (0..).zip([0.0, 1e308, -1e308, 1e-308, 5.0, 5.0, -3.0].repeat(4)) {
            let params = if step % 3 == 0 { BTreeMap::new() } else { [("size".into(), size)].into() };
            let query = Query { params: &params, ..Query::new(ANN, step, 1 + step * 37 % 200, 4) };
            let RunTime { low, likely, high } = predictor.predict(&query);
            assert!([1, low, likely, high, query.walltime].is_sorted(), "{prediction}: {low} {likely} {high}");
            predictor.learn(&query, (step * 91 % 300) as f64);
        }
    }
}

#[test]
fn runs_on_one_machine_inform_a_faster_one() {
    for prediction in [Prediction::LastTwo, Prediction::Knn, Prediction::Lwr, Prediction::Auto] {
        let (mut predictor, query) = (prediction.build(), Query::new(ANN, 0, DAY, 1));
        (0..3).for_each(|_| predictor.learn(&query, 600.0));
        assert_eq!(predictor.predict(&Query { speed: 2.0, ..query }).likely, 300, "{prediction}");
    }
}

#[test]
fn an_apps_mean_holds_while_its_jobs_wait_for_their_files() {
    let (mut predictor, query) = (Prediction::Auto.build(), Query::new(ANN, 0, 2000, 1));
    let query = Query { app: Some(Label::of("blast")), ..query };
    [8.0, 8.0, 14.0].into_iter().for_each(|run| predictor.learn(&query, run));
    (1..20).for_each(|job| predictor.started(&Query { job, ..query }));
    assert_eq!([1.0, 2.0].map(|speed| predictor.mean(&Query { now: 50, speed, ..query })), [10, 5]);
}

#[test]
fn auto_tells_apart_the_requests_that_last_two_mixes() {
    let [test, production] = [(600, 1), (DAY, 64)].map(|(walltime, cpus)| Query::new(ANN, 0, walltime, cpus));
    let answers = [Prediction::Auto, Prediction::LastTwo].map(|prediction| {
        let mut predictor = prediction.build();
        for _ in 0..3 {
            predictor.learn(&production, 40_000.0);
            predictor.learn(&test, 200.0);
        }
        predictor.predict(&production).likely
    });
    assert_eq!(answers, [40_000, 20_100]);
}

#[test]
fn auto_reaches_unseen_sizes_despite_noise_and_a_crash() {
    let laws: [fn(f64) -> f64; 3] = [|n| 20.0 + 3.0 * n, |n| n * (n * 1e6).log2() / 4.0, |n| n.powi(3) / 100.0];
    for law in laws {
        let noisy = [(10.0, 1.04), (80.0, 0.97), (20.0, 1.0), (50.0, 0.01), (40.0, 1.03), (60.0, 0.98), (100.0, 1.02)];
        for size in [30.0, 70.0, 200.0] {
            let predicted = predict_size(Prediction::Auto, noisy.map(|(size, noise)| (size, law(size) * noise)), size);
            assert!((predicted / law(size) - 1.0).abs() < 0.15, "{predicted} for {} at {size}", law(size));
        }
    }
}

#[test]
fn auto_gives_up_regression_where_run_times_jump() {
    let runs = || (0..60).map(|step| [(1.0, 100.0), (2.0, 5000.0), (3.0, 100.0), (4.0, 5000.0)][step % 4]);
    assert_eq!([2.0, 3.0].map(|size| predict_size(Prediction::Auto, runs(), size)), [5000.0, 100.0]);
}

#[test]
fn auto_keeps_to_the_runs_of_a_known_app() {
    let mut predictor = Prediction::Auto.build();
    let [quick, slow] = ["grep", "blast"].map(|app| Query { app: Some(Label::of(app)), ..Query::new(ANN, 0, DAY, 1) });
    (0..2).for_each(|_| predictor.learn(&quick, 100.0));
    (0..20).for_each(|_| predictor.learn(&slow, 5000.0));
    assert_eq!([quick, slow].map(|query| predictor.predict(&query).likely), [100, 5000]);
}

#[test]
fn auto_follows_runs_of_seconds_from_the_first() {
    for (run, walltime) in [(1, 3600), (2, 60), (5, 3600), (30, 3600)] {
        let mut predictor = Prediction::Auto.build();
        for step in 0..30 {
            let query = Query::new(ANN, step * (run + 1), walltime, 1);
            assert!(step == 0 || predictor.predict(&query).likely == run, "{run} s, step {step}");
            let arrival = predictor.submitted(&query);
            predictor.learn(&Query { arrival, now: query.now + run, ..query }, run as f64);
        }
    }
}

#[test]
fn like_jobs_that_are_still_running_outweigh_a_crash() {
    let (mut predictor, at) = (Prediction::Auto.build(), |now| Query::new(ANN, now, DAY, 8));
    predictor.learn(&Query { now: 20, ..at(0) }, 20.0);
    (1..=4).for_each(|job| predictor.started(&Query { job, ..at(100) }));
    assert!(predictor.predict(&at(20_000)).likely >= 20_000);
}

#[test]
fn auto_predicts_real_programs_beyond_the_sizes_that_it_has_seen() {
    // CPU seconds on a busy machine, by megabytes or by thousands of lines.
    let gzip = [(8.0, 0.49), (2.0, 0.11), (16.0, 0.96), (4.0, 0.22), (12.0, 0.73), (40.0, 2.46), (80.0, 4.92)];
    let xz = [(4.0, 4.28), (1.0, 0.79), (8.0, 10.21), (2.0, 1.12), (6.0, 5.41), (5.0, 4.03), (14.0, 18.83)];
    let sort =
        [(400.0, 0.63), (1600.0, 3.05), (200.0, 0.28), (800.0, 1.56), (2000.0, 4.99), (1200.0, 2.54), (3200.0, 8.95)];
    for [seen @ .., (size, run)] in [gzip, xz, sort] {
        let predicted = predict_size(Prediction::Auto, seen, size);
        assert!((predicted / run - 1.0).abs() < 0.15, "{predicted} for {run}");
    }
}
