# shellcheck shell=sh disable=SC2154,SC2086
# Looks at a running section, from its wrapper's folder. Needs `stem`. The first line that it prints
# is `polder-ok`, or `polder-error` and the cause.

export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"

refuse() {
    printf 'polder-error %s\n' "$1"
    exit 0
}

begin() {
    echo polder-ok
    exec 2>&1
}

for _ in 1 2 3 4 5 6 7 8 9 10; do [ -s pid ] || sleep 1; done
[ -s pid ] || refuse "the section is still unpacking; try again in a moment"
top=$(pwd -P)

# resolve PATH: sets `path` to a place in the section's folder.
resolve() {
    case $1 in stdout | stderr) path=$top/$stem/$1 ;; *) path=$top/$stem/work/$1 ;; esac
    [ -e "$path" ] || refuse "it has no such file; \`polder job ls\` shows what it has"
    case $(readlink -f "$path")/ in
    "$top/$stem"/*) ;;
    *) refuse "that is a link which leaves the section's folder" ;;
    esac
}

# Sets `pids` to the command's processes, as they are numbered here: a job may have its own numbers.
find_processes() {
    read -r inner <pid
    pids='' outer=$inner
    for root in $_CONDOR_JOB_PIDS; do tree "$root"; done
    for each in $pids; do
        numbers=$(grep NSpid: "/proc/$each/status" 2>/dev/null)
        [ "${numbers##*[!0-9]}" != "$inner" ] || outer=$each
    done
    pids=
    tree "$outer"
    find_strays "$outer"
    pids=$pids$strays
    [ -d "/proc/$outer" ] || refuse "its command has ended"
}

list() {
    resolve "$1"
    begin
    if [ -d "$path" ]; then cd "$path" && ls -lAq; else cd "${path%/*}" && ls -lq "./${path##*/}"; fi
}

# show_end LINES FOLLOW [PATH]
show_end() {
    lines=$1 follow=$2
    if [ -n "$3" ]; then
        resolve "$3"
        [ -f "$path" ] || refuse "that is not a file; \`polder job ls\` lists a folder"
        set -- "$path"
    else
        set -- stdout stderr
        [ -s "$stem/stderr" ] || [ -n "$follow" ] || set -- stdout
    fi
    cd "$stem" || refuse "it has just ended"
    begin
    [ -n "$follow" ] || exec tail -n "$lines" "$@"
    tail -n "$lines" -f "$@" &
    follower=$!
    # The input closes when the watcher leaves.
    exec 3<&0
    { read -r _ <&3 || kill "$follower"; } >/dev/null 2>&1 &
    # An open session keeps the job's slot, so it ends with the section.
    while [ -e "$top/result" ] && [ ! -s "$top/result" ] && kill -0 "$follower" 2>/dev/null; do sleep 1; done
    sleep 1
    kill "$follower" $! 2>/dev/null
}

show_processes() {
    find_processes
    command -v ps >/dev/null || refuse "the worker has no ps"
    begin
    ps -ww --forest -o pid,pcpu,rss,stat,time,etime,args -p "$(echo $pids | tr ' ' ,)"
}

# debug PID GDB-ARGUMENTS...: without a PID it takes the busiest process that is not a shell.
debug() {
    find_processes
    chosen=$1 most=-1
    shift
    case $chosen in
    '')
        for each in $pids; do
            read_stat "$each" || continue
            case $program in sh | bash | dash | zsh | tcsh | *.sh) ticks=-1 ;; esac
            [ "$ticks" -lt "$most" ] || chosen=$each most=$ticks
        done
        ;;
    *) case "$pids " in *" $chosen "*) ;; *) refuse "that is not one of its processes; \`polder job top\` lists them" ;; esac ;;
    esac
    command -v gdb >/dev/null || refuse "the worker has no gdb; ask the administrator to install it"
    read_stat "$chosen"
    [ -t 1 ] || begin
    echo "Process $chosen ($program)"
    cd "$stem/work" || exit
    export DEBUGINFOD_URLS=
    # gdb has no right to enter a job's own mounts, and finds the same libraries outside them.
    exec gdb -q -nx -iex 'set sysroot /' -p "$chosen" "$@" "/proc/$chosen/exe"
}
