#!/bin/bash
# Predicted against measured run times of real MPI programs, on eight nodes whose links have unlike delays.
# Needs root and jq.   bench-mapping.sh GRIDMOOT [PATTERN...]
# DELAYS gives the eight links' milliseconds, and FIRST_SEED other random mappings.
set -euo pipefail

NODES=8 RANKS=6 STEPS=25 MAPPINGS=12 DELAYS=${DELAYS:-2 12 3 8 16 4 10 6} FIRST_SEED=${FIRST_SEED:-1}
testbed=$(dirname "$0")/../testbeds/nodes.sh
gridmoot=$(realpath "$1")

# The script runs itself again on the testbed's hub, so that nothing listens on this machine's own network.
if [ -z "${LAB:-}" ]; then
    LAB=$(mktemp -d)
    chmod 755 "$LAB"
    trap '"$testbed" down "$LAB"; rm -rf "$LAB"' EXIT
    "$testbed" up "$LAB" nodes=$NODES delays="$DELAYS"
    export LAB NO_PROXY='*'
    "$LAB/bin/hub" "$0" "$@"
    exit
fi

await() { for _ in {1..600}; do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; echo "gave up on: $*" >&2; exit 1; }
services=()
serve() { "$@" >>"$LAB/services.log" 2>&1 & services+=($!); }
trap 'kill "${services[@]}"; wait' EXIT

serve "$gridmoot" up --dir "$LAB/up" --sites 0
await test -e "$LAB/up/env"
# shellcheck source=/dev/null
. "$LAB/up/env"
openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=lab -keyout "$LAB/key.pem" -out "$LAB/cert.pem" \
    -addext subjectAltName=IP:10.77.0.254 -addext basicConstraints=critical,CA:FALSE 2>/dev/null
"$gridmoot" admin site add lab --json | jq -r .token >"$LAB/site.token"
serve "$gridmoot" site --meta "$GRIDMOOT_URL" --name lab --token-file "$LAB/site.token" --dir "$LAB/site" --vo demo \
    --nodes-listen 10.77.0.254:7471 --tls-cert "$LAB/cert.pem" --tls-key "$LAB/key.pem"
export GRIDMOOT_SITE_URL=https://10.77.0.254:7471 GRIDMOOT_SITE_CA_FILE=$LAB/cert.pem
export GRIDMOOT_OPERATOR_TOKEN_FILE=$LAB/site/operator.token
await "$gridmoot" cluster status
for node in $(seq -f n%g $NODES); do
    "$gridmoot" cluster add "$node" >"$LAB/$node.token"
    serve "$LAB/bin/$node" "$gridmoot" node --site "$GRIDMOOT_SITE_URL" --ca-file "$LAB/cert.pem" \
        --token-file "$LAB/$node.token" --dir "$LAB/$node" --cpus 1 --speed 1
done
all_up() { "$gridmoot" cluster status --json | jq -e 'all(.nodes[]; .state == "up")'; }
await all_up
"$gridmoot" cluster calibrate >/dev/null
"$gridmoot" cluster profile recorder "$LAB/recorder.so"

# measure PATTERN [FLAG...]: runs the program as $LAB/ranks says.
measure() {
    "$gridmoot" submit --wait --nodes $NODES -- mpirun --mca mpi_yield_when_idle 1 --rankfile "$LAB/ranks" "${@:2}" \
        "$LAB/patterns" "$1" $STEPS 2>>"$LAB/services.log"
}

# A prediction allows for the traffic that the nodes last reported, which must not be the last trial's.
is_quiet() { "$gridmoot" cluster status --json | jq -e 'all(.nodes[]; .load.network_bytes_per_s < 300000)'; }

# trial PATTERN KIND [MAP FLAG...]: prints one mapping's measured time, and as predicted with and without the steps.
trial() {
    local on replayed summed
    await is_quiet
    read -r on replayed < <("$gridmoot" cluster map "$LAB/profile.json" --rankfile "$LAB/ranks" --json "${@:3}" |
        jq -r '"\([.ranks[].node] | join(",")) \(.predicted_s)"')
    summed=$("$gridmoot" cluster map "$LAB/counts.json" --on "$on" --json | jq .predicted_s)
    measure "$1" | jq -c --arg pattern "$1" --arg kind "$2" --argjson replayed "$replayed" --argjson summed "$summed" \
        '{$pattern, $kind, hosts: (.hosts | join(",")), $replayed, $summed, measured: .elapsed_s}'
}

# The same seed gives the same nodes in every run.
random_nodes() {
    seq -f n%g $NODES | shuf -n $RANKS --random-source <(openssl dgst -sha512 -binary <<<"$1") | paste -sd,
}

patterns=("${@:2}")
[ ${#patterns[@]} != 0 ] || patterns=(halo farm reduce)
for pattern in "${patterns[@]}"; do
    for ((rank = 0; rank < RANKS; rank++)); do echo "rank $rank=10.77.0.$((rank + 1)) slot=0"; done >"$LAB/ranks"
    measure "$pattern" -x LD_PRELOAD="$LAB/recorder.so" >"$LAB/profiled.log"
    "$gridmoot" cluster profile import "$LAB/profiled.log" >"$LAB/profile.json"
    jq 'del(.steps)' "$LAB/profile.json" >"$LAB/counts.json"
    {
        trial "$pattern" chosen
        for seed in $(seq "$FIRST_SEED" $((FIRST_SEED + MAPPINGS - 1))); do
            trial "$pattern" random --on "$(random_nodes "$seed")"
        done
    } | tee "$LAB/trials"
    jq -sc 'def mean: add / length; def percent: . * 1000 | round / 10;
        def errors(predicted): map((predicted / .measured - 1) | fabs) | {mean: (mean | percent), worst: (max | percent)};
        {pattern: .[0].pattern, replayed_error_percent: errors(.replayed), summed_error_percent: errors(.summed),
         time_saved_percent: (1 - .[0].measured / (.[1:] | map(.measured) | mean) | percent)}' \
        "$LAB/trials"
done
