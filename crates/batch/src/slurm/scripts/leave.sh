# shellcheck shell=sh disable=SC2154
# Leaves Slurm, and sends any jobs back to the queue. slurmd goes first, or it would register again.

if slurmd=$(cat "$pid_file" 2>/dev/null) && rm "$pid_file"; then
    kill -KILL "$slurmd" 2>/dev/null
    scontrol update nodename="$node" state=down reason=polder-gone
    scontrol delete reservationname="$reservation"
    scontrol delete nodename="$node"
fi
