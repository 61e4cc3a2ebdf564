#!/bin/bash
# Installs what Gridmoot needs on Debian or Ubuntu, besides Rust: a C compiler and PostgreSQL's programs.
#   setup.sh [PACKAGE]...   also installs these, where it may
# With neither root nor sudo, PostgreSQL is unpacked under ~/.local/share/gridmoot, where Gridmoot looks for it.
set -euo pipefail

UNPACKED=$HOME/.local/share/gridmoot/postgresql

may_install() { [ "$(id -u)" = 0 ] || sudo -n true 2>/dev/null; }

has_postgres() {
    command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
        [ -x "${GRIDMOOT_POSTGRES_BIN:-$UNPACKED/bin}/initdb" ]
}

# The packages that apt would install, unpacked into a folder, behind wrappers that find their libraries.
unpack_postgres() {
    echo "Unpacking PostgreSQL into $UNPACKED" >&2
    local cache=$UNPACKED/apt root=$UNPACKED/root file program
    local apt=(apt-get -qq -o "Dir::State::lists=$cache/lists" -o "Dir::Cache=$cache" -o Debug::NoLocking=1)
    mkdir -p "$cache"/{lists,archives}/partial "$root" "$UNPACKED/bin"
    "${apt[@]}" update 2> >(grep -v 'Permission denied' >&2)
    "${apt[@]}" install --download-only --no-install-recommends postgresql
    for file in "$cache"/archives/*.deb; do dpkg-deb -x "$file" "$root"; done
    rm -rf "$cache"
    for program in "$root"/usr/lib/postgresql/*/bin/*; do
        file=$UNPACKED/bin/${program##*/}
        printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
            "$root/usr/lib/$(uname -m)-linux-gnu:$root/lib/$(uname -m)-linux-gnu" "$program" >"$file"
        chmod +x "$file"
    done
}

missing=()
command -v cc >/dev/null || missing+=(build-essential)
has_postgres || missing+=(postgresql)
for package; do
    dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
[ ${#missing[@]} = 0 ] && exit

if may_install; then
    echo "Installing ${missing[*]}" >&2
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" "$(dirname "$0")/apt-install.sh" "${missing[@]}"
    exit
fi
command -v cc >/dev/null || { echo "Rust needs a C compiler to link: ask for build-essential" >&2; exit 1; }
has_postgres || unpack_postgres
