//! Small comparisons of the built-in scenario.

use std::sync::Mutex;

use super::*;

fn axis(key: &str, values: &[&str]) -> Axis {
    Axis { key: key.into(), values: values.iter().map(|value| value.to_string()).collect() }
}

fn plan(axes: &[Axis], seeds: u32) -> Result<Study, StudyError> {
    let small = [("days", "2"), ("generate.clusters", "6")].map(|(key, value)| (key.into(), value.into()));
    Study::plan(None, &small, axes, NonZeroU32::new(seeds).unwrap())
}

#[test]
fn every_combination_gets_a_row_that_is_the_mean_of_its_seeds() {
    let selections = axis(SELECTION, &["home", "late-binding"]);
    let done = Mutex::new(0.0);
    let study = plan(std::slice::from_ref(&selections), 2).unwrap();
    let means = study.run(&|share| *done.lock().unwrap() += share).unwrap();
    assert!((*done.lock().unwrap() - 4.0).abs() < 1e-9);

    let singles = plan(&[selections, axis("seed", &["0", "1"])], 1).unwrap().run(&|_| {}).unwrap();
    assert_eq!(singles[3].settings().map(|(_, value)| value).collect::<Vec<_>>(), ["late-binding", "openings", "1"]);
    for (mean, seeds) in means.iter().zip(singles.chunks(2)) {
        let slowdowns: Vec<_> = seeds.iter().flat_map(|row| row.get(Figure::MeanBsld)).collect();
        assert_ne!(slowdowns[0], slowdowns[1]);
        assert_eq!(mean.figures[&Figure::MeanBsld], crate::metrics::Spread::of(&slowdowns));
        assert_eq!(mean.sites, seeds[0].sites);
    }
}

#[test]
fn a_bad_plan_is_refused_before_anything_runs() {
    for (axes, seeds, expected) in [
        (vec![axis("summary_period_s", &["10", "soon"])], 1, "cannot set summary_period_s to soon"),
        (vec![axis("days", &["1"])], 1, "days is given twice"),
        (vec![axis("seed", &["1", "2"])], 5001, "more than 10000 runs"),
    ] {
        let message = plan(&axes, seeds).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
