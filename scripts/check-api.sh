#!/bin/bash
# Runs Schemathesis against a fresh meta-broker's OpenAPI document, with a token of each role. Needs root, curl and jq.
#   check-api.sh [member] [operator] [site] [peer] [metrics] [admin]
# GRIDMOOT names the program, SCHEMATHESIS the fuzzer (`pip install schemathesis`), and EXAMPLES the cases for each route.
# It runs in a network of its own and starts no site, so no generated job runs and no generated URL leads anywhere.
set -euo pipefail
[ -n "${IN_OWN_NETWORK:-}" ] || IN_OWN_NETWORK=1 exec unshare --net "$0" "$@"
ip link set lo up

root=$(cd "$(dirname "$0")/.." && pwd)
gridmoot=${GRIDMOOT:-$root/target/debug/gridmoot}
url=http://127.0.0.1:7470
work=$(mktemp -d /var/tmp/gridmoot-api-XXXXXX)
chmod 711 "$work"
cd "$work"
unset http_proxy HTTP_PROXY

"$gridmoot" meta --dir meta 2>meta.log &
meta=$!
trap 'kill $meta && wait $meta; rm -rf "$work"' EXIT
curl --silent --fail --retry 60 --retry-delay 1 --retry-all-errors --output /dev/null $url/readyz

# post ROLE PATH BODY FIELD: prints a field of the answer.
post() { curl --silent --fail-with-body --oauth2-bearer "${token[$1]}" --data "$3" "$url/v1/$2" | jq --raw-output ".$4"; }

declare -A token=([admin]=$(<meta/admin.token))
token[member]=$(post admin vos '{"name": "demo"}' token)
token[site]=$(post admin sites '{"name": "north"}' token)
token[peer]=$(post admin peers '{"name": "abroad"}' token)
token[operator]=$(post admin tokens '{"bearer": {"role": "operator", "site": "north"}}' token)
token[metrics]=$(post admin tokens '{"bearer": {"role": "metrics"}}' token)

# One call in a site's name, so that jobs are admitted.
post site sync '{"versions": {"oldest": 1, "newest": 1}, "site": "north", "events": [], "logs": [], "last_event": 0,
  "store": "00000000-0000-4000-8000-000000000000", "wait_ms": 0, "summary": {"vos": ["demo"],
  "load": {"cpus": 64, "busy_cpus": 0, "queued_cpus": 0, "running_jobs": 0, "queued_jobs": 0},
  "record": {"slowdown": 1, "failure_rate": 0}, "detail": {"openings": [{"steps": [[64, null]], "waits": [[64, 0]],
  "classes": [{"hardware": {"size": {"cpus": 64}}, "nodes": 1, "free_cpus": 64, "idle_nodes": 1, "partial_nodes": 0,
  "partial_room": {"cpus": 0}}]}]}}}' version >/dev/null
job=$(post member jobs '{"command": ["true"]}' id)
array=$(post member jobs '{"command": ["true"], "array": {"count": 3}}' id)
workflow=$(post member workflows '{"tasks": {"only": {"command": ["true"]}}}' id)

cat >schemathesis.toml <<END
[dictionaries]
ids.values = ["$job", "$array", "$workflow"]
names.values = ["north", "demo"]
tags.values = ["gm-${job//-/}-1"]
sites.values = ["north", "abroad"]
versions.values = [1]

[parameters]
# Long polls are answered at once.
wait_s = 0
follow = false
"body.wait_ms" = 0
"path.id" = { dictionary = "ids", probability = 0.7 }
"path.name" = { dictionary = "names", probability = 0.5 }
"path.tag" = { dictionary = "tags", probability = 0.7 }
"body.site" = { dictionary = "sites", probability = 0.9 }
"body.versions.oldest" = { dictionary = "versions", probability = 0.9 }
"body.versions.newest" = { dictionary = "versions", probability = 0.9 }

# Many rules join several fields, or depend on the sites, so a schema cannot state them.
[checks]
positive_data_acceptance.enabled = false
negative_data_rejection.expected-statuses = [400, 403, 404, 409, 413, 422]

# These take more than they describe: a list in place of an object's fields, and a count of 2^63 or more.
[[operations]]
include-path = ["/v1/dry-run", "/v1/vos/{name}/share"]
checks.negative_data_rejection.enabled = false
END

# Those that a role may not use are covered by meta/tests/api/roles.rs.
declare -A routes=(
    [member]='^/(ga4gh|v1/(jobs|dry-run|workflows|blobs|storage|usage|whoami))'
    [operator]='^/v1/(jobs/\{id\}$|sites/.*/|usage|whoami)'
    [site]='^/v1/(sync|attempts|blobs|whoami)'
    [peer]='^/v1/(sync|whoami)'
    [metrics]='^/(metrics|healthz|readyz|openapi|v1/whoami)'
    [admin]='^/v1/(sites|peers|vos|tokens|usage|audit|whoami|jobs/|workflows/)'
)
failed=0
[ $# -gt 0 ] || set -- member operator site peer metrics admin
for role; do
    echo "== $role"
    "${SCHEMATHESIS:-schemathesis}" run $url/openapi.json --header "Authorization: Bearer ${token[$role]}" \
        --include-path-regex "${routes[$role]}" --max-examples "${EXAMPLES:-25}" --phases "${PHASES:-coverage,fuzzing}" \
        --request-timeout 30 --suppress-health-check all --no-shrink --continue-on-failure --seed 1 || failed=1
done
! grep -E 'ERROR|panicked' meta.log && exit $failed
