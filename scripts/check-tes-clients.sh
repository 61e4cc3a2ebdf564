#!/bin/bash
# Drives a fresh federation with real TES clients, which it installs. Needs bubblewrap, rsync and Python 3.11 or newer.
#   check-tes-clients.sh [py-tes] [crate] [snakemake]
# GRIDMOOT names the program, and TES_TOOLS a folder that keeps the clients and that jobs can read.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
gridmoot=${GRIDMOOT:-$root/target/debug/gridmoot}
tools=${TES_TOOLS:-/var/tmp/gridmoot-tes-clients}
work=$(mktemp -d /var/tmp/gridmoot-tes-XXXXXX)
site=

finish() {
    [ -z "$site" ] || { kill "$site" && wait "$site"; }
    "$gridmoot" down --dir "$work/up" >/dev/null
    rm -rf "$work"
}
trap finish EXIT

# python_with NAME PACKAGE...: a virtual environment in $tools/NAME.
python_with() {
    [ -e "$tools/$1/ready" ] && return
    /usr/bin/python3 -m venv "$tools/$1"
    "$tools/$1/bin/pip" install --quiet "${@:2}"
    touch "$tools/$1/ready"
}

check_py_tes() {
    python_with py-tes 'py-tes>=1.1' jsonschema pyyaml
    "$tools/py-tes/bin/python" - "$work/shared" <<'END'
import os, sys, jsonschema, referencing.jsonschema, requests, tes, yaml

shared, url, token = sys.argv[1], os.environ["GRIDMOOT_URL"], os.environ["GRIDMOOT_TOKEN"]
client = tes.HTTPClient(url, token=token)
assert client.get_service_info().type["artifact"] == "tes"
made = client.create_task(tes.Task(
    name="py", tags={"by": "py"}, resources=tes.Resources(cpu_cores=1, ram_gb=0.5), volumes=["/v"],
    inputs=[tes.Input(path="/in/a", content="b\na\n")],
    outputs=[tes.Output(path="/out/a", url=f"file://{shared}/a")],
    executors=[tes.Executor(image="alpine", command=["sort", "/in/a"], stdout="/v/a"),
               tes.Executor(image="ubuntu", command=["tee", "/out/a"], stdin="/v/a")]))
assert client.wait(made, timeout=120).state == "COMPLETE"
assert client.get_task(made, "FULL").logs[0].logs[1].stdout == open(f"{shared}/a").read() == "a\nb\n"
slow = client.create_task(tes.Task(executors=[tes.Executor(image="alpine", command=["sleep", "600"])]))
client.cancel_task(slow)
assert client.wait(slow, timeout=120).state == "CANCELED"
page = client.list_tasks("BASIC", page_size=1)
assert [page.tasks[0].id, client.list_tasks("FULL", 1, page.next_page_token).tasks[0].id] == [slow, made]

if "GRIDMOOT_TEST_DATA" not in os.environ:
    sys.exit(print("skipped, as it needs GRIDMOOT_TEST_DATA: validation against the specification"))
def load(name):
    return yaml.safe_load(open(f"{os.environ['GRIDMOOT_TEST_DATA']}/specs/{name}"))
def resource(name):
    return referencing.jsonschema.DRAFT4.create_resource(load(name))
registry = referencing.Registry(retrieve=lambda _: resource("service-info-1.0.0.yaml"))
registry = registry.with_resource("urn:tes", resource("tes-1.1.0.openapi.yaml"))
# The MINIMAL view is left out: the specification has it hold no executors, and also requires them.
for route, schema in [("service-info", "tesServiceInfo"), ("tasks?view=BASIC", "tesListTasksResponse"),
                      (f"tasks/{made}?view=FULL", "tesTask"), (f"tasks/{slow}?view=FULL", "tesTask")]:
    reply = requests.get(f"{url}/ga4gh/tes/v1/{route}", headers={"Authorization": f"Bearer {token}"}).json()
    jsonschema.Draft4Validator({"$ref": f"urn:tes#/components/schemas/{schema}"}, registry=registry).validate(reply)
END
}

check_crate() {
    mkdir -p "$tools/crate/src"
    cat >"$tools/crate/Cargo.toml" <<'END'
package = { name = "tes-check", edition = "2024" }
profile.dev.debug = false
[workspace]
[dependencies]
tes = { version = "0.11", features = ["client"] }
tokio = { version = "1", features = ["full"] }
END
    cat >"$tools/crate/src/main.rs" <<'END'
use tes::v1::types::requests::{GetTaskParams, ListTasksParams, Task, View};
use tes::v1::types::task::{Executor, State};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = tes::v1::Client::builder().url_from_string(std::env::var("GRIDMOOT_URL")? + "/ga4gh/tes/v1")?;
    let client = client.insert_header("Authorization", format!("Bearer {}", std::env::var("GRIDMOOT_TOKEN")?)).try_build()?;
    assert_eq!(client.service_info([]).await?.name(), "Gridmoot");
    for (script, end) in [("echo hello", State::Complete), ("sleep 600", State::Canceled)] {
        let command = ["sh", "-c", script].map(Into::into).into();
        let executors = vec![Executor { image: "alpine".into(), command, ..Default::default() }];
        let id = client.create_task(&Task { executors, ..Default::default() }, []).await?.id;
        if end == State::Canceled {
            client.cancel_task(&id, []).await?;
        }
        let full = GetTaskParams { view: View::Full };
        let state = async || client.get_task(&id, Some(&full), []).await.map(|task| task.into_task()?.state);
        while state().await?.is_some_and(|state| state.is_executing()) {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        assert_eq!(state().await?, Some(end));
        let page = client.list_tasks(Some(&ListTasksParams { page_size: Some(1), ..Default::default() }), []).await?;
        assert_eq!(page.tasks[0].as_minimal().map(|task| &task.id), Some(&id));
    }
    Ok(())
}
END
    cargo run --quiet --manifest-path "$tools/crate/Cargo.toml"
}

# Snakemake runs itself in each task, after installing its storage plug-in there. So this site shows tasks the
# environment that holds it, and has pip find the plug-in without a network.
check_snakemake() {
    local env=$tools/snakemake
    python_with snakemake snakemake snakemake-executor-plugin-tes snakemake-storage-plugin-fs six
    [ -d "$env/wheels" ] || "$env/bin/pip" download --quiet --no-deps --dest "$env/wheels" snakemake-storage-plugin-fs
    cat >"$work/site.toml" <<END
prologue = "export PATH=$env/bin:\$PATH PIP_NO_INDEX=1 PIP_NO_DEPS=1 PIP_FIND_LINKS=$env/wheels"
images = { engine = "host", names = ["snakemake/snakemake"], mounts = ["$work/shared"], read_only = ["$env"] }
END
    (umask 077 && "$gridmoot" admin site add snakes --json | sed -n 's/.*"token": "\(.*\)".*/\1/p' >"$work/token")
    "$gridmoot" site --config "$work/site.toml" --meta "$GRIDMOOT_URL" --name snakes --token-file "$work/token" \
        --dir "$work/snakes" --vo demo --scheduler builtin --cpus 2 2>"$work/site.log" &
    site=$!
    until "$gridmoot" sites | grep -q '^snakes  *online'; do kill -0 "$site" && sleep 0.2; done

    # Its files are private to their owner, so it runs under the account that the jobs get.
    local as_jobs=()
    [ "$EUID" != 0 ] || as_jobs=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
    mkdir -m 777 "$work/flow"
    cat >"$work/flow/Snakefile" <<'END'
rule gather:
    input: expand("square-{n}.txt", n=[2, 3])
    output: "all.txt"
    shell: "cat {input} > {output}"

rule square:
    output: "square-{n}.txt"
    shell: "echo $(({wildcards.n} * {wildcards.n})) > {output}"
END
    (cd "$work/flow" && HOME=$work/flow SNAKEMAKE_TES_TOKEN=$GRIDMOOT_TOKEN "${as_jobs[@]}" "$env/bin/snakemake" \
        --jobs 2 --executor tes --tes-url "$GRIDMOOT_URL/ga4gh/tes" \
        --default-storage-provider fs --default-storage-prefix "$work/shared") || {
        "$gridmoot" jobs | awk 'NR > 1 { print $1 }' | xargs -n 1 "$gridmoot" logs
        return 1
    }
    [ "$(cat "$work/shared/all.txt")" = $'4\n9' ]
}

chmod 755 "$work"
mkdir -p "$tools"
mkdir -m 777 "$work/shared"
"$gridmoot" up --detach --dir "$work/up" --port 0 --sites 1 --share "$work/shared" >/dev/null
# shellcheck source=/dev/null
. "$work/up/env"
[ $# -gt 0 ] || set -- py-tes crate snakemake
for client; do
    "check_${client//-/_}"
    echo "$client: passed"
done
