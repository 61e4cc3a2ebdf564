//! GA4GH TES, and the images and steps beneath it. `testbeds/tes-clients.sh` checks it with real clients.

use std::fs;

use gridmoot_api::client::{Client, ClientError, receive};
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use reqwest::Method;
use serde_json::{Value, json};

use crate::files::{job, kept};
use crate::support::{Federation, ended, folder, output, reaches, refusal, submit};

fn call(client: &Client, method: Method, route: &[&str]) -> reqwest::RequestBuilder {
    client.request(method, &[&["ga4gh", "tes", "v1"], route].concat())
}

async fn try_create(client: &Client, task: &Value) -> Result<JobId, ClientError> {
    let created: Value = receive(call(client, Method::POST, &["tasks"]).json(task)).await?;
    assert_eq!(created.as_object().unwrap().len(), 1);
    Ok(created["id"].as_str().unwrap().parse().unwrap())
}

async fn create(client: &Client, task: &Value) -> JobId {
    try_create(client, task).await.unwrap()
}

async fn get(client: &Client, id: JobId, view: &str) -> Value {
    receive(call(client, Method::GET, &["tasks", &id.to_string()]).query(&[("view", view)])).await.unwrap()
}

fn shell(script: &str) -> Value {
    json!({"image": "alpine", "command": ["sh", "-c", script]})
}

/// Whether `gridmoot up` can offer images here. If not, says that the test is skipped.
fn has_bubblewrap() -> bool {
    let works = gridmoot_node::image::probe_host(&gridmoot_node::account::Account::fallback().unwrap());
    works.inspect_err(|error| eprintln!("skipped, as it needs bubblewrap: images ({error})")).is_ok()
}

#[tokio::test]
async fn executors_share_inputs_and_volumes_and_leave_outputs() {
    if !has_bubblewrap() {
        return;
    }
    let store = folder(0o1777);
    let federation = Federation::up_with(1, 2, |up| _ = up.arg("--share").arg(store.path())).await;
    let (member, at) = (&federation.member, |name: &str| format!("file://{}/{name}", store.path().display()));
    fs::write(store.path().join("words"), "b\na\n").unwrap();
    let task = json!({
        "name": "sorter", "description": "three steps", "tags": {"run": "7"}, "volumes": ["/vol"],
        "resources": {"cpu_cores": 2, "ram_gb": 0.5, "backend_parameters": {"Walltime": "5m"}},
        "inputs": [
            {"name": "words", "path": "/data/words", "url": at("words"), "type": "FILE"},
            {"path": "/more", "content": "c\n", "type": "FILE"},
        ],
        "executors": [
            {"image": "ubuntu:24.04", "command": ["sort", "-", "/more"], "stdin": "/data/words", "stdout": "/vol/sorted"},
            {"image": "alpine", "command": ["sh", "-c", "echo $WHO in $(pwd); touch /tmp/mine; echo oops >&2; exit 4"],
             "env": {"WHO": "me"}, "workdir": "/new", "ignore_error": true},
            shell("rm /tmp/mine && cp /vol/sorted /out/all/1.txt; cp /more /plots/2.png; echo done"),
        ],
        "outputs": [
            {"path": "/out/all", "url": at("all"), "type": "DIRECTORY"},
            {"path": "/plots/*.png", "path_prefix": "/", "url": at("figures"), "type": "FILE"},
        ],
    });
    let id = create(member, &task).await;
    output(member, id).await;
    assert_eq!(fs::read_to_string(store.path().join("all/1.txt")).unwrap(), "a\nb\nc\n");
    assert_eq!(member.job(id).await.unwrap().spec.resources.walltime_s, 300);

    assert_eq!(get(member, id, "").await, json!({"id": id, "state": "COMPLETE"}));
    let (basic, full) = (get(member, id, "BASIC").await, get(member, id, "FULL").await);
    task.as_object().unwrap().iter().for_each(|(field, given)| assert_eq!(&full[field], given, "{field}"));
    let log = &full["logs"][0];
    let each = |field| Value::from_iter(log["logs"].as_array().unwrap().iter().map(|step| step[field].clone()));
    assert_eq!(each("exit_code"), json!([0, 4, 0]));
    assert_eq!((each("stdout"), each("stderr")), (json!(["", "me in /new\n", "done\n"]), json!(["", "oops\n", ""])));
    assert_eq!(log["outputs"][1], json!({"path": "/plots/2.png", "url": at("figures/plots/2.png"), "size_bytes": "2"}));
    assert!(log["system_logs"].to_string().contains("in place of the image"));
    for hidden in
        [&basic["inputs"][1]["content"], &basic["logs"][0]["system_logs"], &basic["logs"][0]["logs"][1]["stdout"]]
    {
        assert!(hidden.is_null());
    }

    let native = json!({"image": "ubuntu", "inputs": [{"path": "in", "content": "x"}], "outputs": [{"path": "out"}]});
    let native = submit(member, &job("cp in out; pwd; touch /usr/mine || echo read-only", native)).await;
    assert_eq!(
        (output(member, native).await, kept(member, native, "out").await),
        ("/job\nread-only\n".into(), "x".into())
    );
}

#[tokio::test]
async fn tasks_fail_are_cancelled_and_are_listed() {
    if !has_bubblewrap() {
        return;
    }
    let federation = Federation::up(1, 4).await;
    let member = &federation.member;
    let tasks = [
        json!({"name": "a-1", "tags": {"k": "v", "x": ""}, "executors": [shell("exit 3"), shell("echo never")]}),
        json!({"name": "a-2", "tags": {"k": "w"}, "executors": [shell("true")], "outputs": [{"path": "/absent"}]}),
        json!({"name": "b", "executors": [shell("sleep 600"), shell("echo never")], "description": r#""k":"v""#}),
        json!({"executors": [shell("sleep 600")], "resources": {"backend_parameters": {"walltime": "1s", "VmSize": "x"}}}),
    ];
    let mut ids = Vec::new();
    for task in &tasks {
        ids.push(create(member, task).await);
    }
    reaches(member, ids[2], JobState::Running).await;
    let cancel = call(member, Method::POST, &["tasks", &format!("{}:cancel", ids[2])]);
    assert_eq!(receive::<Value>(cancel).await.unwrap(), json!({}));
    for (&id, state) in ids.iter().zip(["EXECUTOR_ERROR", "SYSTEM_ERROR", "CANCELED", "EXECUTOR_ERROR"]) {
        ended(member, id).await;
        let task = get(member, id, "FULL").await;
        assert!(task["state"] == state && !task["logs"].to_string().contains("never"), "{task}");
    }
    let warned = get(member, ids[3], "FULL").await;
    assert_eq!(warned["resources"]["backend_parameters"], json!({"walltime": "1s"}));
    assert!(warned["logs"][0]["system_logs"][0].as_str().unwrap().contains("VmSize"));

    let stranger = federation.add_vo("other").await;
    type Filter<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&Client, Filter, &[usize]); 9] = [
        (member, &[], &[3, 2, 1, 0]),
        (member, &[("name_prefix", "a-")], &[1, 0]),
        (member, &[("state", "EXECUTOR_ERROR")], &[3, 0]),
        (member, &[("state", "PAUSED")], &[]),
        (member, &[("tag_key", "k")], &[1, 0]),
        (member, &[("tag_key", "k"), ("tag_value", "v")], &[0]),
        (member, &[("tag_key", "x"), ("tag_value", ""), ("tag_key", "k"), ("tag_value", "w")], &[]),
        (member, &[("tag_key", "name")], &[]),
        (&stranger, &[], &[]),
    ];
    for (client, filter, expected) in cases {
        let (mut listed, mut token) = (Vec::new(), Some(String::new()));
        while let Some(page_token) = token {
            let paging = [("page_size", "1"), ("page_token", &page_token)];
            let page: Value =
                receive(call(client, Method::GET, &["tasks"]).query(filter).query(&paging)).await.unwrap();
            listed.extend(page["tasks"].as_array().unwrap().iter().map(|task| task["id"].clone()));
            token = page["next_page_token"].as_str().map(Into::into);
        }
        assert_eq!(listed, Vec::from_iter(expected.iter().map(|&index| json!(ids[index]))), "{filter:?}");
    }

    let strict = json!({"backend_parameters": {"VmSize": "x"}, "backend_parameters_strict": true});
    let refused = [
        (json!({"executors": []}), "executors"),
        (json!({"executors": [{"image": "alpine", "command": []}]}), "executors[0].command"),
        (json!({"executors": [{"image": "python:3", "command": ["true"]}]}), "image"),
        (json!({"executors": [shell("true")], "inputs": [{"path": "/a"}]}), "inputs[0].url"),
        (json!({"executors": [shell("true")], "inputs": [{"path": "/a/../../b", "content": "x"}]}), "inputs[0].path"),
        (json!({"executors": [shell("true")], "resources": strict}), "resources.backend_parameters.VmSize"),
    ];
    for (task, field) in refused {
        assert_eq!(refusal(try_create(member, &task).await).field.unwrap(), field);
    }
}
