#!/bin/bash
# Backs up and restores a meta-broker that uses its private PostgreSQL. Run it as the meta-broker's account, or root.
#   backup.sh save STATE_DIR BACKUP_DIR      while the meta-broker runs
#   backup.sh restore BACKUP_DIR STATE_DIR   while it does not
# The second folder must be new or empty.
set -euo pipefail
umask 077

die() { echo "${0##*/}: $*" >&2; exit 1; }

[[ $# = 3 && $1 =~ ^(save|restore)$ ]] || die "usage: save STATE_DIR BACKUP_DIR | restore BACKUP_DIR STATE_DIR"
from=$(realpath "$2") to=$(realpath -m "$3")
[ -e "$from/postgres/PG_VERSION" ] || die "$from holds no private PostgreSQL"
[ -z "$(ls -A "$to" 2>/dev/null)" ] || die "$to is not empty"
mkdir -p "$to"

if [ "$1" = save ]; then
    PATH=${GRIDMOOT_POSTGRES_BIN:-/usr/lib/postgresql/$(cat "$from/postgres/PG_VERSION")/bin}:$PATH
    # The socket is reached through the current folder, because its whole path may be too long.
    (cd "$from/postgres" && pg_basebackup --host /proc/self/cwd --username gridmoot --checkpoint fast --pgdata "$to/draft")
    # Stored files are copied after the database, so that every file that it names is there.
    tar -C "$from" --anchored --exclude './postgres*' --exclude ./lock -cf - . | tar -C "$to" --no-overwrite-dir -xf - ||
        [ "${PIPESTATUS[*]}" = "1 0" ] # tar's status 1: a file changed while it was read
    sync -f "$to"
    mv "$to/draft" "$to/postgres"
else
    [ ! -e "$from/postgres/postmaster.pid" ] || die "$from is a state folder, not a backup"
    cp -R "$from/." "$to"
    owner=$(stat -c %u:%g "$to")
    chown -R "$owner" "$to"
    [ "${owner%:*}" != 0 ] || chown -R postgres: "$to/postgres"
fi
