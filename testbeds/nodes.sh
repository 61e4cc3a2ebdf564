#!/bin/bash
# Machines n1, n2, ... and a hub, each in network, host-name and mount namespaces of its own, joined by a switch that
# leads nowhere else. The hub is 10.77.0.254. Node K is 10.77.0.K, and no other node sees into DIR/nK. Needs root.
#   nodes.sh up DIR [nodes=4] [delays="0 2 5"]   delays: milliseconds added each way to the link of n1, n2, ...
#   nodes.sh crash DIR node=n2                   kills every process on one node
#   nodes.sh down DIR
# `DIR/bin/NAME COMMAND...` runs a command on a machine. On the hub, `ip link set n2 nomaster` cuts n2 off and
# `ip link set n2 master switch` joins it again. DIR/patterns is mpi/patterns.c, built with Open MPI.
# shellcheck source=testbeds/lib.sh
. "$(dirname "$0")/lib.sh"
declare -A OPT=([nodes]=4 [delays]="" [node]="")

holder() { cut -d' ' -f1 "$DIR/$1.proc"; }
on() { "$DIR/bin/$1" "${@:2}"; }

machine() {
    spawn "$1" unshare --net --uts --mount sh -c \
        "hostname $1 && ip link set lo up && : >\"\$0\" && exec sleep infinity" "$DIR/$1.ready"
    await 60 test -e "$DIR/$1.ready" || die "cannot make a network namespace"
    printf '#!/bin/sh\nexec nsenter --net --uts --mount --target %s "$@"\n' "$(holder "$1")" >"$DIR/bin/$1"
    chmod +x "$DIR/bin/$1"
}

# delay NODE MILLISECONDS: splices wirefilter into the node's link, as not every kernel has netem.
delay() {
    on hub ip -batch - <<END
link add $1-side up type bridge
tuntap add $1-a mode tap
tuntap add $1-b mode tap
link set $1 master $1-side
link set $1-a up master $1-side
link set $1-b up master switch
END
    # Both exit when their input ends, so it is a pipe that never does.
    mkfifo "$DIR/$1.input"
    local forever=(sh -c "exec \"\$@\" <>\"\$0\"" "$DIR/$1.input")
    spawn "$1-plug" "$DIR/bin/hub" "${forever[@]}" vde_switch --hub --tap "$1-a" --sock "$DIR/$1.vde"
    await 60 test -S "$DIR/$1.vde/ctl" || die "vde_switch did not start"
    spawn "$1-wire" "$DIR/bin/hub" "${forever[@]}" wirefilter -v "$DIR/$1.vde:tap://$1-b" -d "$2"
}

up() {
    local delays k other
    read -ra delays <<<"${OPT[delays]}"
    need_apt /usr/bin/ip iproute2
    need_apt "/usr/include/$(uname -m)-linux-gnu/openmpi" openmpi-bin libopenmpi-dev
    [ ${#delays[@]} = 0 ] || need_apt /usr/bin/wirefilter vde-switch vde-wirefilter
    mkdir "$DIR/bin"
    : >"$DIR/env"
    mpicc -O2 -Wall -Wextra -Werror -rdynamic -o "$DIR/patterns" "$(dirname "$0")/mpi/patterns.c"
    machine hub
    on hub ip link add switch address 02:77:00:00:00:fe up type bridge
    on hub ip address add 10.77.0.254/24 dev switch
    for ((k = 1; k <= OPT[nodes]; k++)); do
        machine "n$k"
        for ((other = 1; other <= OPT[nodes]; other++)); do
            ((other == k)) || on "n$k" mount --mkdir -t tmpfs hidden "$DIR/n$other"
        done
        on hub ip link add "n$k" up master switch type veth peer eth0 netns "$(holder "n$k")"
        on "n$k" ip address add "10.77.0.$k/24" dev eth0
        on "n$k" ip link set eth0 up
        [ "${delays[k - 1]:-0}" = 0 ] || delay "n$k" "${delays[k - 1]}"
    done
}

# Whatever is in a node's namespace was started through this testbed. The process that holds it open is spared.
crash() {
    local node=${1:-${OPT[node]}} pid since net process victims=()
    read -r pid since <"$DIR/$node.proc"
    [ "$(started "$pid")" = "$since" ] || return 0
    net=/proc/$pid/ns/net
    [ ! "$net" -ef /proc/self/ns/net ] || return 0
    for process in /proc/[0-9]*; do
        if [ "$process" != "/proc/$pid" ] && [ "$process/ns/net" -ef "$net" ]; then victims+=("${process#/proc/}"); fi
    done
    [ ${#victims[@]} != 0 ] || return 0
    # All stop before any dies, so that none lives to report another's end.
    kill -STOP "${victims[@]}" 2>/dev/null || true
    kill -KILL "${victims[@]}" 2>/dev/null || true
}

down() {
    local file name
    for file in "$DIR"/*.proc; do
        name=$(basename "$file" .proc)
        if [[ $name =~ ^n[0-9]+$ ]]; then crash "$name"; fi
        stop "$name" KILL
    done
}

main "$@"
