//! Runs the shell blocks of each guide, in order, as its reader would.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Stops what the guide left in the background, last first.
const PRELUDE: &str = r#"set -ex; trap 'for job in $(jobs -p | tac); do kill $job; wait $job || true; done' EXIT"#;

fn follow(guide: &str, set_up: &str) {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(guide)).unwrap();
    let blocks: String = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(blocks.contains("gridmoot"), "{guide} has no commands");
    let (port, _claim) = claim_ports(1);
    let script = format!("{PRELUDE}\n{set_up}\n{}", blocks.replace(":7470", &format!(":{port}")));

    let (home, binary) = (folder(0o700), Path::new(env!("CARGO_BIN_EXE_gridmoot")));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("timeout");
    shell
        .args(["400", "bash", "-c", &script])
        .env_clear()
        .env("PATH", path)
        .envs(std::env::home_dir().map(|home| ("HOME", home)));
    run(shell.current_dir(home.path())).ok();
}

async fn follow_in_a_federation(guide: &str) {
    let federation = Federation::up(2, 4).await;
    follow(guide, &format!(". {}", federation.private("gridmoot/env").display()));
}

#[tokio::test]
async fn the_members_guide_works() {
    follow_in_a_federation("guide-member.md").await;
}

#[tokio::test]
async fn the_operators_guide_works() {
    follow_in_a_federation("guide-operator.md").await;
}

#[test]
fn the_admins_guide_works() {
    follow("guide-admin.md", "");
}
