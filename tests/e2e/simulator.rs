//! `gridmoot sim`, from files to files.

use std::fs;

use crate::support::*;

#[test]
fn a_trace_is_replayed_with_every_job_accounted_for() {
    let folder = folder(0o700);
    let job = |id, run, cpus| format!("{id} 100 -1 {run} {cpus} -1 -1 {cpus} 60 -1 1 1 -1 -1 -1 -1 -1 -1\n");
    let trace = ["; MaxProcs: 4\n".into(), job(1, 50, 4), job(2, 10, 2), job(3, 10, 5)].concat();
    fs::write(folder.path().join("day.swf"), &trace).unwrap();
    fs::write(folder.path().join("torn.swf"), trace + "4 100 -1\n").unwrap();
    let sim = |line: &str| run(gridmoot(&line.split(' ').collect::<Vec<_>>()).current_dir(folder.path()));

    let report = sim("sim replay day.swf --policy easy --jobs-out jobs.csv --json").json();
    assert_eq!([&report["jobs"], &report["max_wait_s"], &report["skipped"]["too_wide"]], [2, 50, 1]);
    assert_eq!(report["mean_bsld"], 3.5);
    assert!(fs::read_to_string(folder.path().join("jobs.csv")).unwrap().ends_with("\n2,day,day,100,150,10,2,60,0\n"));
    assert!(sim("sim replay day.swf").ok().contains("1 left out: wider than the machine"));
    assert!(sim("sim replay torn.swf").failure().contains("torn.swf, line 5"));
}

#[test]
fn a_comparison_agrees_with_single_runs_and_writes_its_files() {
    let folder = folder(0o700);
    let scenario = "days = 2\n[generate]\nclusters = 6\n";
    fs::write(folder.path().join("<b>.toml"), scenario).unwrap();
    let sim = |line: &str| run(gridmoot(&line.split(' ').collect::<Vec<_>>()).current_dir(folder.path()));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();

    let axes = "--selection home,late-binding --sweep summary_period_s=10,300";
    let rows = sim(&format!("sim compare <b>.toml {axes} --csv rows.csv --report report.html --json")).json();
    let single = sim("sim run <b>.toml --set summary_period_s=300 --jobs-out jobs.csv --json").json();
    assert_eq!(rows[3]["swept"]["summary_period_s"], "300");
    for key in ["selection", "aggregation", "mean_bsld", "max_wait_s", "summary_bytes", "false_match_rate"] {
        assert!(!single[key].is_null() && rows[3][key] == single[key], "{key}");
    }
    assert_eq!(single["jobs"], read("jobs.csv").lines().count() - 1);
    assert!(read("rows.csv").lines().nth(4).unwrap().starts_with("late-binding,openings,300,"));
    let page = read("report.html");
    assert_eq!(page.matches("<figure").count(), 4);
    assert!(!page.contains("<b>") && !page.contains("NaN") && !page.contains("<script"));
    assert_eq!(sim("sim compare <b>.toml --seeds 2").ok().matches('±').count(), 12);
}
