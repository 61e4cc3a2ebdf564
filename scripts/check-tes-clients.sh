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
    "$tools/py-tes/bin/python" "$root/scripts/tes-clients/check_py_tes.py" "$work/shared"
}

check_crate() {
    cp -r "$root/scripts/tes-clients/crate" "$tools"
    cargo clippy --quiet --manifest-path "$tools/crate/Cargo.toml" -- -D warnings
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
    (umask 077 && "$gridmoot" admin site add snakes >"$work/token" 2>/dev/null)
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
