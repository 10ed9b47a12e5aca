# shellcheck shell=sh
# tree PID: adds a process and all below it to `pids`.
tree() {
    pids="$pids $1"
    for children in /proc/"$1"/task/*/children; do
        below=
        read -r below 2>/dev/null <"$children"
        for child in $below; do tree "$child"; done
    done
}

# read_stat PID: sets `ticks` to the CPU time of a process, `reaped` to that of the children that
# it has waited for, and `program` to its name.
read_stat() {
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    program=${stat#*(}
    program=${program%)*}
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    # shellcheck disable=SC2034
    [ $# -ge 15 ] && ticks=$((${12} + ${13})) reaped=$((${14} + ${15}))
}
