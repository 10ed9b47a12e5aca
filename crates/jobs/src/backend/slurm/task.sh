# shellcheck shell=sh disable=SC2154
# One task of an array: it runs a section on the worker's own disk, and reports through the
# launch's folder. Before this stand $folder, $first, $max_starts, $scontrol, `link` and `hand_back`.

position=$((first + SLURM_ARRAY_TASK_ID))
unset SLURM_EXPORT_ENV

# Returns only when the section has had all its starts.
try_elsewhere() {
    # Slurm's signal may reach the section before this shell, and a requeue would undo the cancel.
    case $("$scontrol" -o show job "$SLURM_JOB_ID") in
    *" JobState=COMPLETING "* | *" JobState=CANCELLED "* | *" JobState=TIMEOUT "*) exit 143 ;;
    esac
    [ "${SLURM_RESTART_COUNT:-0}" -lt $((max_starts - 1)) ] || return 0
    "$scontrol" requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" || return 0
    sleep 60
    exit 1
}

give_up() {
    try_elsewhere
    exit 1
}

# tell KIND TEXT
tell() {
    printf %s "$2" >"$folder/news/.$position" && mv "$folder/news/.$position" "$folder/news/$position.$1"
}

# give FILE ENDING
give() {
    cp "$1" "$folder/returned/.$number" && mv "$folder/returned/.$number" "$folder/returned/$number.$2"
}

[ ! -e "$folder/removed/all" ] && [ ! -e "$folder/removed/$position" ] || exit 0
number=$(sed -n "$((position + 1))p" "$folder/numbers")
[ -n "$number" ] || give_up
work=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/polder.XXXXXXXX") || give_up
trap 'cd / && chmod -R u+rwX "$work"; rm -rf "$work"' EXIT
# The wrapper has had the signal too, and this shell waits for it to send the logs.
trap 'exit 143' TERM HUP INT
export POLDER_ALL_ARE_SIGNALLED=1
{ cd "$work" && link && tell "started-$((1000 + ${SLURM_RESTART_COUNT:-0}))" "$SLURM_JOB_ID $SLURMD_NODENAME $work"; } || give_up

/bin/sh "$folder/section.sh" "$number" >"$folder/returned/$number.stream"
code=$?
[ "$code" = 0 ] || try_elsewhere
{ hand_back && tell ended ""; } || exit 1
