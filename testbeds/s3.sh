#!/bin/bash
# A private S3 server on loopback: SeaweedFS, from conda-forge. It takes eight ports in a row, the first for S3.
#   s3.sh up DIR [port=N] [buckets="A B"];  . DIR/env;  s3.sh down DIR
. "$(dirname "$0")/lib.sh"

declare -A OPT=([port]=18330 [buckets]=gridmoot)

up() {
    local weed=$TOOLS/seaweedfs/bin/weed port=${OPT[port]} bucket secret
    mkdir -p "$TOOLS" "$DIR/data"
    [ -x "$weed" ] || command -v micromamba >/dev/null || die "installing SeaweedFS needs micromamba"
    (flock 9 && { [ -x "$weed" ] || micromamba create -q -y -p "$TOOLS/seaweedfs" -c conda-forge seaweedfs; }) \
        9>"$TOOLS/seaweedfs.lock" >&2
    need_apt /usr/bin/curl curl

    secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
    (
        umask 077
        echo "$secret" >"$DIR/secret"
        cat >"$DIR/s3.json" <<END
{"identities": [{"name": "test", "credentials": [{"accessKey": "test", "secretKey": "$secret"}],
                 "actions": ["Admin", "Read", "Write", "List", "Tagging"]}]}
END
    )
    cat >"$DIR/env" <<END
export S3_ENDPOINT=http://127.0.0.1:$port S3_ACCESS_KEY_ID=test S3_SECRET_KEY_FILE='$DIR/secret'
END
    # It leaves a socket in /tmp for each gRPC port.
    printf '/tmp/seaweedfs-%s-grpc-%d.sock\n' s3 $((port + 1)) master $((port + 3)) volume $((port + 5)) \
        filer $((port + 7)) >"$DIR/sockets"
    use_env
    cd "$DIR"
    spawn weed "$weed" server -dir="$DIR/data" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
        -master.peers=none -master.volumeSizeLimitMB=1024 -volume.max=100 -volume.minFreeSpace=100MiB \
        -volume.preStopSeconds=0 -s3 -s3.config="$DIR/s3.json" -s3.port.iceberg=0 \
        -s3.localSocket="$DIR/s3.sock" -filer.localSocket="$DIR/filer.sock" \
        -s3.port="$port" -s3.port.grpc=$((port + 1)) -master.port=$((port + 2)) -master.port.grpc=$((port + 3)) \
        -volume.port=$((port + 4)) -volume.port.grpc=$((port + 5)) \
        -filer.port=$((port + 6)) -filer.port.grpc=$((port + 7))
    for bucket in ${OPT[buckets]}; do
        await 120 call -X PUT "$S3_ENDPOINT/$bucket" || die "the server did not start; see $DIR/weed.out"
    done
}

call() {
    curl --fail --silent --noproxy '*' --max-time 20 --aws-sigv4 aws:amz:us-east-1:s3 \
        --user "test:$(cat "$DIR/secret")" -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

down() {
    stop weed KILL
    [ ! -e "$DIR/sockets" ] || xargs rm -f <"$DIR/sockets"
}

main "$@"
