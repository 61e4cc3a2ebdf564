//! A live federation's history, exported and run in the simulator.

use crate::support::{Federation, ended, shell, submit};

#[tokio::test]
async fn an_export_replays_the_jobs_that_ran_and_replaces_nothing() {
    let federation = Federation::up(2, 2).await;
    let (all, newest) = (federation.private("all"), federation.private("newest"));
    let (all, newest) = (all.to_str().unwrap(), newest.to_str().unwrap());
    assert!(federation.cli(&["admin", "export", all]).failure().contains("no job has run"));
    for script in ["true", "true", "exit 1"] {
        ended(&federation.member, submit(&federation.member, &shell(script)).await).await;
    }

    let exported = federation.cli(&["admin", "export", all, "--json"]).json();
    assert_eq!((exported["sites"].as_u64(), exported["jobs"].as_u64()), (Some(2), Some(3)));
    let scenario = exported["scenario"].as_str().unwrap();
    let rows = federation.cli(&["sim", "compare", scenario, "--selection", "late-binding,home", "--json"]).json();
    assert_eq!([0, 1].map(|row| rows[row]["jobs"].as_u64()), [Some(3); 2]);
    assert!(federation.cli(&["admin", "export", all]).failure().contains("not empty"));
    assert_eq!(federation.cli(&["admin", "export", newest, "--jobs", "2", "--json"]).json()["jobs"], 2);
}
