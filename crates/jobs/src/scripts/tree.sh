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
# it has waited for, and `program`, `state`, `group` and `session`.
read_stat() {
    read -r stat 2>/dev/null <"/proc/$1/stat" || return
    program=${stat#*(}
    program=${program%)*}
    # shellcheck disable=SC2086
    set -- ${stat##*) }
    # shellcheck disable=SC2034
    [ $# -ge 15 ] && ticks=$((${12} + ${13})) reaped=$((${14} + ${15})) state=$1 group=$3 session=$4
}

# find_strays PID: sets `strays` to the processes of its session that are not among `pids`, since
# their parents have ended. It reads every process, so it is slow.
find_strays() {
    strays=
    for each in /proc/[0-9]*; do
        case "$pids " in *" ${each#/proc/} "*) continue ;; esac
        if read_stat "${each#/proc/}" && [ "$session" = "$1" ]; then strays="$strays ${each#/proc/}"; fi
    done
}
