//! Every command, route and page that reads or changes little, with a usual history behind it and ten times that.

use std::process::Command;
use std::time::{Duration, Instant};

use gridmoot_api::admin::{NewToken, Role};
use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::workflow::WorkflowId;
use reqwest::Method;
use serde_json::json;

use crate::percentile_ms;
use crate::support::{Federation, command, ended, run as run_command, submit};

const SIZES: [u32; 2] = [100_000, 1_000_000];
const RUNS: usize = 5;

/// Words in capitals stand for ids, and `NEW` for a name that has not been used.
const COMMANDS: &[&str] = &[
    "submit -- true",
    "submit --dry-run -- true",
    "jobs",
    "jobs --array ARRAY",
    "status JOB",
    "logs JOB",
    "explain JOB",
    "cancel JOB",
    "rerun ARRAY",
    "workflow list",
    "workflow status FLOW",
    "workflow cancel FLOW",
    "usage",
    "storage",
    "sites",
    "admin site add NEW",
    "admin site list",
    "admin site drain local-1",
    "admin site resume local-1",
    "admin vo add NEW",
    "admin vo set demo --weight 2",
    "admin vo list",
    "admin token add metrics",
    "admin token list",
    "admin token rotate TOKEN",
    "admin token revoke TOKEN",
    "admin audit",
    "admin export --jobs 10000 FOLDER",
];

/// `history.sql` says which jobs these filters meet.
const PATHS: &[&str] = &[
    "/v1/jobs",
    "/v1/jobs?limit=1000",
    "/v1/jobs?state=failed",
    "/v1/jobs?user=busy",
    "/v1/jobs?user=busy&site=local-3",
    "/v1/jobs?name=run-50-",
    "/v1/jobs?name=nightly",
    "/v1/jobs?name=early",
    "/v1/jobs/JOB",
    "/v1/jobs/JOB/attempts",
    "/v1/jobs/JOB/outputs",
    "/v1/workflows?state=failed",
    "/v1/usage?by=day,vo,user,site",
    "/ga4gh/tes/v1/tasks",
    "/ga4gh/tes/v1/tasks?view=FULL",
    "/ga4gh/tes/v1/tasks?state=SYSTEM_ERROR",
    "/ga4gh/tes/v1/tasks?tag_key=absent",
    "/ga4gh/tes/v1/tasks/JOB?view=FULL",
    "/metrics",
    "/openapi.json",
    "/",
    "/sites",
    "/sites/local-3",
    "/jobs",
    "/jobs/JOB",
    "/jobs/ARRAY",
    "/workflows",
    "/workflows/FLOW",
    "/usage",
    "/usage?days=90",
    "/predictions",
    "/policies",
    "/docs",
];

pub async fn run() {
    let (usual, tenfold) = (History::of(SIZES[0]).await.times().await, History::of(SIZES[1]).await.times().await);
    println!("  {:<50}{:>10}{:>10} jobs", format!("median of {RUNS}, for the slowest role"), SIZES[0], SIZES[1]);
    for ((what, usual), tenfold) in COMMANDS.iter().chain(PATHS).zip(usual).zip(tenfold) {
        println!("  {what:<50}{usual:>10.1}{tenfold:>10.1} ms");
    }
}

struct History {
    federation: Federation,
    operator: Client,
    job: JobId,
    /// Its elements have failed.
    array: JobId,
    workflow: WorkflowId,
}

impl History {
    async fn of(jobs: u32) -> Self {
        let federation = Federation::up(3, 4).await;
        let member = &federation.member;
        let job = ended(member, submit(member, &command(&["echo", "hello"])).await).await.id;
        let array: JobSpec = serde_json::from_value(json!({"command": ["false"], "array": {"count": 2}})).unwrap();
        let array = ended(member, submit(member, &array).await).await.id;
        let tasks = json!({"tasks": {"a": {"command": ["true"]}, "b": {"command": ["true"], "after": ["a"]}}});
        let workflow = member.submit_workflow(&serde_json::from_value(tasks).unwrap(), None).await.unwrap().id;
        member.wait_for_workflow(workflow, 60).await.unwrap();

        let mut psql = Command::new("psql");
        psql.args(["--no-psqlrc", "--username=gridmoot", "--dbname=meta", "--set=ON_ERROR_STOP=1"]);
        psql.args(["--file", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/federation/history.sql")]);
        psql.args([format!("--set=jobs={jobs}"), format!("--set=template={job}")]);
        run_command(psql.arg("--host").arg(federation.private("gridmoot/postgres"))).ok();
        let operator = NewToken { bearer: Role::Operator { site: "local-3".parse().unwrap() }, expires_in_s: None };
        let operator = federation.client(&federation.admin.issue_token(&operator).await.unwrap().token);
        Self { federation, operator, job, array, workflow }
    }

    fn filled(&self, text: &str) -> String {
        let new = uuid::Uuid::new_v4().to_string();
        let text = text.replace("JOB", &self.job.to_string()).replace("ARRAY", &self.array.to_string());
        let text = text.replace("FLOW", &self.workflow.to_string()).replace("NEW", &new);
        text.replace("FOLDER", self.federation.private(&new).to_str().unwrap())
    }

    /// Of the commands and then the paths. The paths are timed first, as the commands add sites and VOs.
    async fn times(self) -> Vec<f64> {
        let (mut commands, mut paths) = (Vec::new(), Vec::new());
        for path in PATHS {
            let mut slowest = None::<f64>;
            for client in [&self.federation.member, &self.operator, &self.federation.admin] {
                slowest =
                    median_ms(async || self.get(client, path).await).await.into_iter().chain(slowest).reduce(f64::max);
            }
            paths.push(slowest.unwrap_or_else(|| panic!("no role can read {path}")));
        }
        for line in COMMANDS {
            commands.extend(median_ms(async || Some(self.command(line).await)).await);
        }
        [commands, paths].concat()
    }

    /// `None` if the client may not read it.
    async fn get(&self, client: &Client, path: &str) -> Option<Duration> {
        let (http, request) = client.request(Method::GET, &[]).build_split();
        let mut request = request.unwrap();
        *request.url_mut() = client.url().join(&self.filled(path)).unwrap();
        let start = Instant::now();
        let answer = http.execute(request).await.unwrap();
        if matches!(answer.status().as_u16(), 403 | 404) {
            return None;
        }
        answer.error_for_status().unwrap().bytes().await.unwrap();
        Some(start.elapsed())
    }

    async fn command(&self, line: &str) -> Duration {
        let spare = NewToken { bearer: Role::Metrics, expires_in_s: None };
        let token = self.federation.admin.issue_token(&spare).await.unwrap().info.id;
        let line = self.filled(&line.replace("TOKEN", &token.to_string()));
        let start = Instant::now();
        self.federation.cli(&Vec::from_iter(line.split(' '))).ok();
        start.elapsed()
    }
}

async fn median_ms(time: impl AsyncFn() -> Option<Duration>) -> Option<f64> {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        times.push(time().await?);
    }
    Some(percentile_ms(&mut times, 0.5))
}
