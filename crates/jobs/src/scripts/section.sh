# shellcheck shell=sh disable=SC2154,SC1090,SC1091,SC2317
# Runs one section on a worker, and leaves `output.tar.gz` and `result` whatever happens.
# It exits with 0 unless it was stopped or the worker is at fault, and then the batch system tries another.

section=$1
top=$PWD
uploaded='' renamed='' is_cut='' is_stopped=''
trap 'is_stopped=1' TERM HUP INT
: >output.tar.gz
: >result
# What an earlier start sent no longer counts.
printf '\npolder-record 0 0 so-far\n'
export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"
chmod 600 credential trust job-token 2>/dev/null

fault() {
    [ -z "$is_stopped" ] || leave_unstarted
    echo "fault=$1" | tr '\n' ' ' >result
    exit 75
}

leave_unstarted() {
    printf '\npolder-record 0 0 last\n'
    exit 143
}

lose_input() {
    printf 'lost_input=%s' "$1" | tr '\n' ' ' >result
    exit 0
}

# take_input FOLDER NAME: behind a link lies the original, which the command must not change.
take_input() {
    if [ -f "$1/$2" ]; then
        if [ -h "$1/$2" ]; then cp -L "$1/$2" input/; else mv "$1/$2" input/; fi && return
        fault "cannot copy an input"
    fi
    lose_input "$2"
}

# unpack_input FOLDER NAME PATTERN: lists in `found` the matching files of another job's archive.
unpack_input() {
    [ -f "$1/$2" ] || lose_input "$2"
    from=input/${2%.tar.gz}
    { mkdir -p "$from" && tar -xzf "$1/$2" -C "$from" --strip-components=2; } || fault "cannot unpack $2"
    (cd "$from" && find . -type f \( -name "$3" -o -path "./$3" \)) | LC_ALL=C sort >found
    [ -s found ] || lose_input "$2 has no $3"
}

# Signals the command and all that it started, once each: many programs take a second SIGTERM for
# "stop now". Those outside its group, which is all without setsid, are listed in `outsiders`.
signal_all() {
    pids='' outsiders=''
    tree "$pid"
    for each in $pids; do
        { read_stat "$each" && [ "$group" = "$pid" ]; } || outsiders="$outsiders $each"
    done
    echo "$outsiders" >outsiders
    # shellcheck disable=SC2086
    kill "-$1" "-$pid" $outsiders 2>/dev/null
}

# Whether anything that was told to stop still runs. It keeps the living in `outsiders`.
is_stopping() {
    living=
    for each in $outsiders; do
        ! is_alive "$each" || living="$living $each"
    done
    outsiders=$living
    [ -n "$living" ] || kill -0 "-$pid"
}

# sum_kib FILE KEY: adds up a field of /proc over the command's processes.
sum_kib() {
    kib=0
    for each in $pids; do
        while read -r key amount _; do
            case $key in
            "$2") kib=$((kib + amount)) && break ;;
            VmHWM:) [ "$amount" -le "$peak" ] || peak=$amount ;;
            esac
        done 2>/dev/null <"/proc/$each/$1"
    done
}

measure() {
    pids='' cpu=0
    tree "$pid"
    [ $((looks % 10)) != 4 ] || find_strays "$pid"
    pids=$pids$strays
    for each in $pids; do
        ! read_stat "$each" || cpu=$((cpu + ticks + reaped))
    done
    cpu=$((cpu / 100))
    sum_kib status RssAnon:
    # Forked processes share pages. Counting them once is slow, so it waits until it matters.
    if [ $((kib > peak || kib > max_memory_kib)) = 1 ] && [ "$pids" != " $pid" ]; then
        rough=$kib
        sum_kib smaps_rollup Pss_Anon:
        [ "$kib" -gt 0 ] || kib=$rough
    fi
    [ "$kib" -le "$peak" ] || peak=$kib
    printf 'cpu=%s\nmemory_kib=%s\n' "$cpu" "$peak" >usage.new && mv usage.new usage
}

is_alive() {
    kill -0 "$1" && ! { read_stat "$1" && [ "$state" = Z ]; }
}

# Keeps the limits here, since a batch system that enforces one sends nothing back.
watch() {
    peak=0 looks=0 pause=0.1 sent=0
    while sleep "$pause" 2>/dev/null || sleep 1; do
        if ! is_alive $$ || ! is_alive "${POLDER_TENDER:-$$}"; then
            kill -KILL $$ 2>/dev/null
            signal_all KILL
            send_logs 1000000 last >&4
            return
        fi
        measure
        looks=$((looks + 1)) pause=1 overrun=
        [ "$kib" -lt $((max_memory_kib * 3 / 4)) ] && [ "$looks" -ge 5 ] || pause=0.2
        [ "$(($(date +%s) - began))" -le "$max_wall" ] || overrun=wall
        [ "$cpu" -le "$max_cpu" ] || overrun=cpu
        [ "$kib" -le "$max_memory_kib" ] || overrun=memory
        if [ $((looks % 30)) = 1 ] || [ "$looks" -lt 10 ]; then
            ! is_over_disk || overrun=disk
        fi
        [ -n "$overrun" ] || { send_news; continue; }
        echo "$overrun" >overrun
        [ "$overrun" = memory ] || { signal_all TERM; sleep 10; }
        signal_all KILL
        return
    done
}

# For a section that is killed outright. A talkative one is heard once a minute, or near its memory.
send_news() {
    [ "$sent" -lt 30 ] || [ $((looks % 60)) = 0 ] || { [ "$pause" != 1 ] && [ "$sent" -lt 300 ]; } || return
    [ -n "$(find "$stem/stdout" "$stem/stderr" -size +0c -newer logs-sent)" ] || return
    echo >logs-sent
    sent=$((sent + 1))
    send_logs 8000 so-far >&4
}

# How many processes the kernel has killed for the memory of this cgroup.
oom_kills() {
    while IFS=: read -r _ controllers path; do
        case $controllers in
        '') counts=/sys/fs/cgroup$path/memory.events ;;
        *memory*) counts=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        *) continue ;;
        esac
        while read -r key amount; do [ "$key" != oom_kill ] || echo "$amount"; done <"$counts"
    done </proc/self/cgroup
} 2>/dev/null

# The section was killed or preempted. Slurm kills all 30 s after its SIGTERM, which the command has had too.
leave_stopped() {
    trap '' TERM HUP INT
    kill "$watcher" 2>/dev/null
    if [ -n "$POLDER_ALL_ARE_SIGNALLED" ]; then signal_all 0; else signal_all TERM; fi
    send_logs 8000 so-far
    waited=0
    while [ $((waited += 1)) -le 20 ] && is_stopping 2>/dev/null; do sleep 1; done
    signal_all KILL
    send_logs 1000000 so-far
    if pack_results && [ "$(wc -c <output.tar.gz)" -le 16000000 ]; then
        send_record last
    else
        send_logs 1000000 last
    fi
    : >output.tar.gz
    exit 143
}

is_over_disk() {
    [ -n "$max_disk_kib" ] || return
    used=$(du -sk "$stem" 2>/dev/null)
    [ "${used%%[!0-9]*}" -gt "$max_disk_kib" ] 2>/dev/null
}

. ./settings.sh || fault "settings.sh did not arrive"
stem=$(printf "%s-%0${digits}d" "$prefix" "$section")
other_stem=$other_prefix${stem#"$prefix"} mark=$mark$section
work=$top/$stem/work
mkdir -p "$work" input bin || fault "cannot write to $top"
said=$(tar -xzf package.tar.gz -C "$stem/work" 2>&1) || fault "cannot unpack the package: $said"

set --
for inputs in "$section/.files.sh" "$section/.outputs.sh" all/.files.sh; do
    [ ! -f "$inputs" ] || . "./$inputs"
done
list=$top/file-list
{ [ $# = 0 ] || printf '%s\n' "$@"; } >"$list"
if [ -f polder-scratch ]; then
    cp polder-scratch bin/ && chmod +x bin/polder-scratch
    export PATH="$top/bin:$PATH" POLDER_TOKEN_FILE="$top/job-token"
fi
export POLDER_SECTION="$section" POLDER_FILE_LIST="$list" POLDER_INPUT="$top/input"

# shellcheck disable=SC2034
detach=$(command -v setsid)
prepare
echo >logs-sent
mark_unpacked
[ -z "$is_stopped" ] || leave_unstarted
began=$(date +%s) kills_before=$(oom_kills)
(cd "$stem/work" && run "$@") >"$stem/stdout" 2>"$stem/stderr" </dev/null &
pid=$!
echo "$pid" >pid
watch 4>&1 >/dev/null 2>&1 &
watcher=$!
[ -n "$is_stopped" ] || wait "$pid" 2>/dev/null
code=$?
# A batch system's signal may reach the command a moment before this shell.
[ "$code" != 143 ] || [ -n "$is_stopped" ] || [ -s overrun ] || sleep 1
[ -z "$is_stopped" ] || leave_stopped
times >cpu-times
wall=$(($(date +%s) - began))
kill "$watcher" 2>/dev/null
# What was told to stop gets its time to save, even if the script that started it has gone.
outsiders=$(cat outsiders 2>/dev/null)
for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ -s overrun ] && is_stopping 2>/dev/null; then sleep 1; fi
done
# shellcheck disable=SC2086
kill -KILL "-$pid" $outsiders 2>/dev/null

overrun=$(cat overrun 2>/dev/null)
[ -n "$overrun" ] || [ "$code" != 137 ] || [ "$(oom_kills)" = "$kills_before" ] || overrun=memory
[ -n "$overrun" ] || ! is_over_disk || overrun=disk
mkdir -p "$stem/work"
[ -f "$stem/stdout" ] || : >"$stem/stdout"
[ -f "$stem/stderr" ] || : >"$stem/stderr"
if [ "$overrun" != disk ] && ! pack_results; then
    [ -z "$is_stopped" ] || leave_stopped
    # Either the disk is full, or the command left something that cannot be read.
    chmod -R u+rX "$stem" 2>/dev/null
    pack_results || case $(cat pack-errors) in
    *[Ss]pace* | *[Qq]uota*) overrun=disk ;;
    *) fault "cannot pack the output: $(tail -n 3 pack-errors)" ;;
    esac
fi
[ "$(wc -c <output.tar.gz)" -le "$max_output_bytes" ] || overrun=${overrun:-output} is_cut=1
if [ "$overrun" = disk ] || [ -n "$is_cut" ]; then
    chmod -R u+rwX "$stem/work" 2>/dev/null
    rm -rf "$stem/work" output.tar.gz
    for log in stdout stderr; do
        tail -c $((max_output_bytes < 4000000 ? max_output_bytes / 4 : 1000000)) "$stem/$log" >last
        mv last "$stem/$log"
    done
    pack /dev/null
fi
[ -z "$is_stopped" ] || leave_stopped
trap - TERM HUP INT

if [ -n "$scheme" ]; then
    ending=tar.gz
    [ "$code" = 0 ] && [ -z "$overrun" ] || ending=failed.tar.gz
    for pause in 2 10 0; do
        upload_error=$(deliver output.tar.gz "$stem.$ending" "$other_stem.$ending" 2>&1 >sent-as) &&
            uploaded=$(wc -c <output.tar.gz) && break
        upload_error=${upload_error:-the transfer failed}
        sleep "$pause"
    done
    if [ -n "$uploaded" ]; then
        upload_error=
        : >output.tar.gz
        [ "$(cat sent-as)" = "$stem.$ending" ] || renamed=1
        if [ "$ending" = tar.gz ] && [ -n "$is_retry" ]; then
            for name in "$stem.failed.tar.gz" "$other_stem.failed.tar.gz"; do
                ! is_own "$name" || drop "$name"
            done >/dev/null 2>&1
        fi
    fi
fi

{
    printf 'exit=%s\noverrun=%s\nwall=%s\nuploaded=%s\n' "$code" "$overrun" "$wall" "$uploaded"
    printf 'renamed=%s\n' "$renamed"
    printf 'upload_error=%s\n' "$(printf %s "$upload_error" | tr '\r\n' '  ')"
    printf 'times=%s\n' "$(tail -n 1 cpu-times)"
    describe
} >result
exit 0
