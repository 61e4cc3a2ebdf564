//! Bodies past their limits, and clients that send or read slowly, or only sit there.

use std::time::Duration;

use gridmoot_api::admin::Role;
use gridmoot_api::array::ArraySpec;
use gridmoot_api::client::Client;
use gridmoot_api::limits;
use gridmoot_api::spec::JobSpec;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::{Grid, eventually, job, named, refusal};

/// A small server, whose VO `demo` has a greedy member.
struct Crowd {
    grid: Grid,
    token: String,
    other_vo: Client,
}

impl Crowd {
    async fn start() -> Self {
        let grid = Grid::start_with(|config| {
            (config.listen.buffer_mb, config.listen.max_connections) = (named("4"), named("128"));
        })
        .await;
        grid.add_site("north", 1).await;
        let token = grid.token(Role::Member { vo: named("demo"), user: named("greedy") }).await;
        Self { other_vo: grid.add_vo("other").await, grid, token }
    }

    /// A connection that has sent this much, and takes little of any answer.
    async fn send(&self, text: &str) -> TcpStream {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(4_096).unwrap();
        let mut stream = socket.connect(self.grid.config.listen.address).await.unwrap();
        // The server may refuse before it has read everything.
        stream.write_all(text.as_bytes()).await.ok();
        stream
    }

    fn head(&self, route: &str, length: usize) -> String {
        format!(
            "{route} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\nContent-Length: {length}\r\n\r\n",
            self.token
        )
    }

    async fn others_are_served(&self) {
        self.other_vo.submit(&job(), None).await.unwrap();
        let id = self.other_vo.submit(&job_of(100_000), None).await.unwrap().id;
        self.other_vo.job(id).await.unwrap();
    }
}

fn job_of(bytes: usize) -> JobSpec {
    JobSpec { annotations: [("notes".into(), "a".repeat(bytes))].into(), ..job() }
}

/// The start of an answer.
async fn answer(stream: &mut TcpStream) -> String {
    let mut start = [0; 1_000];
    let read = tokio::time::timeout(Duration::from_secs(120), stream.read(&mut start)).await.unwrap();
    String::from_utf8_lossy(&start[..read.unwrap_or(0)]).into()
}

fn is_overload(answer: &str, status: &str) -> bool {
    answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains("retry-after: ")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_past_a_limit_is_refused_and_one_within_it_is_not() {
    let crowd = Crowd::start().await;
    let status = async |route: &[&str], body: String| {
        crowd.grid.member.request(Method::POST, route).body(body).send().await.unwrap().status().as_u16()
    };
    let (jobs, tasks) = (["v1", "jobs"], ["ga4gh", "tes", "v1", "tasks"]);
    assert_eq!(status(&jobs, format!(r#"{{"inputs": [{}{{}}]}}"#, "{},".repeat(100_000))).await, 413);
    for start in [r#"{"logs": "#, r#"{"resources": {"backend_parameters": {"a": "#] {
        assert_eq!(status(&tasks, start.to_owned() + &"[".repeat(100_000)).await, 400);
    }
    let unsent = &mut crowd.send(&crowd.head("POST /v1/workflows", limits::WORKFLOW_BYTES + 1)).await;
    assert!(answer(unsent).await.starts_with("HTTP/1.1 413"));

    let inputs =
        (0..limits::FILES).map(|file| serde_json::json!({"path": file.to_string(), "content": "{,},".repeat(15)}));
    let most = serde_json::json!({"command": ["true"], "inputs": Vec::from_iter(inputs)});
    assert_eq!(status(&jobs, most.to_string()).await, 201);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulky_job_counts_as_many_until_it_ends() {
    let mut grid = Grid::start_with(|config| config.limits.jobs_per_vo = 50).await;
    grid.add_site("north", 1).await;
    let params = (0..1_000).map(|name| (name.to_string(), 1.0)).collect();
    let array = JobSpec { array: Some(ArraySpec { count: Some(1), ..ArraySpec::default() }), ..job_of(30_000) };
    grid.admin.set_draining(&named("north"), true).await.unwrap();
    for bulky in [JobSpec { params, ..job() }, array] {
        let id = grid.member.submit(&bulky, None).await.unwrap().id;
        assert_eq!(refusal(grid.member.submit(&job(), None).await).0, 429);
        grid.restart().await;
        assert_eq!(refusal(grid.member.submit(&job(), None).await).0, 429);
        grid.member.cancel(id).await.unwrap();
        grid.submit().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_bodies_fill_only_their_senders_share() {
    let crowd = Crowd::start().await;
    let (greedy, mut stalled) = (crowd.grid.client(&crowd.token), Vec::new());
    let refused = eventually("the share is full", async || {
        stalled.push(crowd.send(&(crowd.head("POST /v1/jobs", 500_001) + &" ".repeat(500_000))).await);
        let large = greedy.request(Method::POST, &["v1", "dry-run"]).json(&job_of(100_000));
        large.send().await.ok().filter(|answer| answer.status() == 503)
    })
    .await;
    assert!(refused.headers().contains_key("retry-after"));
    crowd.others_are_served().await;
    greedy.submit(&job(), None).await.unwrap();
    drop(stalled);
    eventually("the share is free", async || greedy.submit(&job_of(500_000), None).await.ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_answers_fill_only_their_readers_share() {
    let crowd = Crowd::start().await;
    // A page of these is more than the kernel buffers.
    for _ in 0..10 {
        crowd.grid.member.submit(&job_of(1_000_000), None).await.unwrap();
    }
    let mut unread = Vec::new();
    eventually("the share is full", async || {
        unread.push(crowd.send(&crowd.head("GET /v1/jobs", 0)).await);
        is_overload(&answer(unread.last_mut()?).await, "503").then_some(())
    })
    .await;
    crowd.others_are_served().await;
    drop(unread);
    let greedy = crowd.grid.client(&crowd.token);
    eventually("the share is free", async || greedy.jobs(&Default::default()).await.ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_waiting_and_halting_clients_leave_connections_for_others() {
    let crowd = Crowd::start().await;
    let mut open = Vec::new();
    for _ in 0..200 {
        open.push(crowd.send("GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n").await);
        assert!(answer(open.last_mut().unwrap()).await.starts_with("HTTP/1.1 200"));
    }
    let follow = crowd.head(&format!("GET /v1/jobs/{}/logs/stdout?follow=true", crowd.grid.submit().await), 0);
    for count in 1..=33 {
        open.push(crowd.send(&follow).await);
        assert_eq!(is_overload(&answer(open.last_mut().unwrap()).await, "429"), count == 33);
    }
    let mut halting = crowd.send("GET /healthz HTTP/1.1\r\nHo").await;
    crowd.others_are_served().await;
    assert!(answer(&mut halting).await.starts_with("HTTP/1.1 408"));
}
