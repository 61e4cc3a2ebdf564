//! Jobs that misbehave, by their text or by what they do to their files.

use gridmoot_api::ending::Ending;
use gridmoot_api::job::LogStream::{Stderr, Stdout};
use gridmoot_api::limits::LOG_BYTES;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::sync::Order;

use super::site::Site;
use crate::support::{command, shell};

/// Shell text that sets `$files` to the common start of the names of the job's files in the spool.
const FILES: &str = r#"files=../../control/${PWD##*/}"#;

pub async fn text_stays_text(site: &Site<'_>) {
    let text = "a 'b' \"c\" $(echo d) `echo e` $HOME %j\n#SBATCH --hold\n#$ -h\nqueue 5\n\\ é 世界";
    let mut spec =
        JobSpec { name: Some(text.into()), ..command(&["sh", "-c", r#"printf '%s|%s' "$0" "$TEXT""#, text]) };
    spec.env.insert("TEXT".into(), text.into());
    let attempt = site.offer(spec);
    site.succeeds(attempt).await;
    assert_eq!(site.log(attempt, Stdout), format!("{text}|{text}"));
}

pub async fn a_job_cannot_forge_its_end_or_trap_the_broker(site: &Site<'_>) {
    let record = r#"{"seal": "00000000-0000-0000-0000-000000000000", "started_at": "2020-01-01T00:00:00Z",
        "ended_at": "2020-01-01T00:00:00Z", "ending": {"reason": "exited", "code": 0},
        "usage": {"wall_s": 1, "cpu_s": 1, "max_memory_mb": 1}}"#;
    let mut spec = site.counted("forger");
    let token = site.private("token").display().to_string();
    let traps = format!(
        "{FILES}; rm $files.started; ln -s {token} $files.stdout; mkfifo $files.stderr; echo '{record}' >$files.exit"
    );
    spec.command[2] = format!("set -e; {traps}; {}; exit 7", spec.command[2]);
    let attempt = site.offer(spec);
    site.has_begun("forger").await;
    site.order(Order::Withdraw { attempt });
    site.succeeds(site.offer(shell("true"))).await;
    site.raise("forger.end");
    assert_eq!(site.end(attempt).await.0, Ending::Exited { code: 7 });
    assert_eq!((site.log(attempt, Stdout), site.log(attempt, Stderr)), (String::new(), String::new()));
    assert_eq!(site.lines("forger").len(), 1);
}

#[tokio::test]
async fn a_job_that_prints_without_end_stops_at_the_limit_and_harms_no_other() {
    let site = Site::start(None, "").await;
    let (flood, quiet) = (site.offer(command(&["yes"])), site.offer(command(&["echo", "heard"])));
    site.succeeds(quiet).await;
    assert_eq!(site.log(quiet, Stdout), "heard\n");
    assert_eq!(site.end(flood).await.0, Ending::LogLimit);
    assert_eq!(site.log(flood, Stdout).len() as u64, LOG_BYTES);
    site.until_clean().await;
}

#[tokio::test]
async fn a_job_that_freezes_its_runner_is_still_cancelled() {
    let mut site = Site::start(None, "").await;
    let mut spec = site.counted("freezer");
    spec.command[2].insert_str(0, "kill -STOP $PPID; ");
    let attempt = site.offer(spec);
    let pid = site.has_begun("freezer").await;
    site.order(Order::Cancel { attempt });
    assert_eq!(site.end(attempt).await.0, Ending::Cancelled);
    assert!(!super::endings::is_alive(&pid));
    assert!(site.broker.terminate().success());
}

#[tokio::test]
async fn usage_counts_processes_that_left_their_parent() {
    let site = Site::start(None, "").await;
    let done = site.shared("done").display().to_string();
    let work = format!("x=$(head -c 40000000 /dev/zero | tr '\\0' a); (ulimit -t 1; while :; do :; done); : >{done}");
    let attempt = site.offer(shell(&format!("( ({work}) & ); until [ -e {done} ]; do sleep 0.2; done")));
    let (_, usage) = site.end(attempt).await;
    assert!(usage.cpu_s >= 0.9 && usage.max_memory_mb >= 38, "{usage:?}");
}
