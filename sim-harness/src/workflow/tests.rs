use std::path::Path;

use gridmoot_api::workflow::WorkflowPolicy::{self, Dls, Greedy, Reliable};
use serde_json::{Value, json};
use strum::VariantArray;

use super::*;

/// `split`, then `width` of `work`, then `join`. Every file has 100 MB.
fn fork_join(width: usize, run_s: u32) -> Value {
    let task = |id: &str, parents: &[String]| {
        let name = id.trim_end_matches(char::is_numeric);
        json!({"id": id, "name": name, "parents": parents, "inputFiles": parents, "outputFiles": [id]})
    };
    let works: Vec<String> = (0..width).map(|part| format!("work{part}")).collect();
    let mut tasks = vec![task("split", &[]), task("join", &works)];
    tasks.extend(works.iter().map(|work| task(work, &["split".into()])));
    let files: Vec<_> = tasks.iter().map(|task| json!({"id": task["id"], "sizeInBytes": 100_000_000})).collect();
    let run = |task: &Value| json!({"id": task["id"], "runtimeInSeconds": run_s});
    let runs: Vec<_> = tasks.iter().map(run).collect();
    json!({"workflow": {"specification": {"tasks": tasks, "files": files}, "execution": {"tasks": runs}}})
}

fn compared(recording: &Value, scenario: &str, policies: &[WorkflowPolicy]) -> Result<Vec<Row>, ScenarioError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("flow.json"), recording.to_string()).unwrap();
    let text = format!("days = 1\nsummary_period_s = 0\nworkflows.files = ['flow.json']\n{scenario}");
    compare(&Scenario::parse(&text, &folder.path().join("scenario.toml"), &[])?, policies, 2, &|| {})
}

#[test]
fn on_an_idle_site_the_makespan_is_the_critical_path_with_its_transfers() {
    let site = "[[site]]\nname = 'only'\ncluster = [{cpus = 4, speed = 2}]\nlink_mb_per_s = 50";
    for row in compared(&fork_join(3, 100), site, WorkflowPolicy::VARIANTS).unwrap() {
        // Three runs at double speed, and 2 s for each file: each goes up, and stays at the site for its readers.
        assert_eq!(row.mean_makespan_s.mean, 3.0 * (50.0 + 2.0), "{}", row.policy);
        assert_eq!((row.lost_cpu_s.mean, row.completion_rate.mean), (0.0, 1.0));
    }
}

#[test]
fn reliable_learns_to_keep_long_tasks_from_a_site_that_loses_them() {
    let sites = "workflows.copies = 30
        [[site]]\nname = 'flaky'\ncluster = [{cpus = 32, speed = 1.25}]\nfailures.losses_per_hour = 4
        [[site]]\nname = 'sound'\ncpus = 32";
    let rows = compared(&fork_join(8, 600), sites, &[Greedy, Dls, Reliable]).unwrap();
    let [greedy, dls, reliable] = &rows[..] else { panic!("{rows:?}") };
    assert!(reliable.lost_cpu_s.mean < 0.5 * dls.lost_cpu_s.mean, "{rows:?}");
    assert!(reliable.mean_makespan_s.mean < 0.9 * greedy.mean_makespan_s.mean, "{rows:?}");
}

#[test]
fn tasks_that_share_a_large_input_keep_from_a_slow_link_though_most_of_them_fetch_nothing() {
    let mut recording = fork_join(20, 20);
    let files = recording.pointer_mut("/workflow/specification/files").unwrap().as_array_mut().unwrap();
    files[1..].iter_mut().for_each(|file| file["sizeInBytes"] = 1.into());
    let sites = "workflows.copies = 20
        [[site]]\nname = 'far'\ncluster = [{cpus = 32, speed = 1.25}]\nlink_mb_per_s = 0.5
        [[site]]\nname = 'near'\ncpus = 32";
    let rows = compared(&recording, sites, &[Greedy, Dls]).unwrap();
    assert!(rows[1].mean_makespan_s.mean < 0.3 * rows[0].mean_makespan_s.mean, "{rows:?}");
}

#[test]
fn a_cut_link_delays_a_workflow_and_loses_no_work() {
    let makespan_s = |cuts_per_day: u32| {
        let site = format!(
            "retries = 0\nworkflows.copies = 20\n[[site]]\nname = 'only'\ncpus = 64\nlink_mb_per_s = 1
            failures = {{cuts_per_day = {cuts_per_day}, repair_s = 30}}"
        );
        let [row] = &compared(&fork_join(2, 10), &site, &[Reliable]).unwrap()[..] else { panic!() };
        assert_eq!((row.completion_rate.mean, row.lost_cpu_s.mean), (1.0, 0.0));
        row.mean_makespan_s.mean
    };
    assert!(makespan_s(100) > 1.05 * makespan_s(0));
}

#[test]
fn reliable_learns_to_keep_from_a_site_whose_link_is_often_cut() {
    let sites = "workflows.copies = 100
        [[site]]\nname = 'cut'\ncluster = [{cpus = 32, speed = 1.1}]\nfailures = {cuts_per_day = 100, repair_s = 200}
        [[site]]\nname = 'sound'\ncpus = 32";
    let mut recording = fork_join(2, 100);
    let files = recording.pointer_mut("/workflow/specification/files").unwrap().as_array_mut().unwrap();
    files.iter_mut().for_each(|file| file["sizeInBytes"] = 1.into());
    let rows = compared(&recording, sites, &[Dls, Reliable]).unwrap();
    // The sound site takes 300 s, so any longer has met a cut.
    let [dls, reliable] = [0, 1].map(|row| rows[row].makespans_s.iter().filter(|&&took| took > 300).count());
    assert!(5 * reliable < dls, "{reliable} against {dls}");
}

#[test]
fn a_bad_recording_is_refused_with_its_cause() {
    let faults = [
        ("/workflow/specification/tasks/0/parents", json!(["join"]), "split waits for join, which waits for work0"),
        ("/workflow/specification/tasks/0/parents", json!(["ghost"]), r#"names the parent "ghost""#),
        ("/workflow/execution/tasks/0/runtimeInSeconds", json!(-1), r#""split" has no run time"#),
        ("/workflow", json!({"tasks": []}), "not WfFormat 1.5"),
    ];
    for (pointer, value, cause) in faults {
        let mut recording = fork_join(1, 10);
        *recording.pointer_mut(pointer).unwrap() = value;
        let error = compared(&recording, "[[site]]\nname = 'only'\ncpus = 1", &[Greedy]).unwrap_err().to_string();
        assert!(error.contains("flow.json") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_published_recording_is_read_whole() {
    let Some(folder) = crate::test_data("traces/workflows") else { return };
    let blast = Recording::read(&folder.join(Path::new("blast-chameleon-small-001.json.gz"))).unwrap();
    let run_s: f64 = blast.tasks.iter().map(|task| task.run_s).sum();
    assert_eq!((blast.tasks.len(), run_s as u32, &*blast.tasks[1].program), (43, 382, "blastall"));
    assert_eq!(blast.graph.parents(1), [0]);
}
