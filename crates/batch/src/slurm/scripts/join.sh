# shellcheck shell=sh disable=SC2154
# Opens the dynamic node that slurmd has just been started for, and returns once it is drained and
# empty. It runs under `set -e`.

until scontrol show node "$node" >/dev/null 2>&1; do
    kill -0 "$daemon" 2>/dev/null || { echo 'polder: slurmd has failed; check worker_config' >&2; exit 1; }
    [ "$(date +%s)" -lt "$join_by" ]
    sleep 1
done

# It is drained until this is made, so it starts no job whose time limit is past its own end.
scontrol delete reservationname="$reservation" 2>/dev/null || true
joined=$(date +%s)
scontrol create reservation reservationname="$reservation" nodes="$node" users=root \
    starttime="now+$((jobs_end_by - joined))" duration=60 flags=IGNORE_JOBS,OVERLAP,STATIC_ALLOC
scontrol update nodename="$node" state=resume

busy_at=$joined
while kill -0 "$daemon" && sleep "$heartbeat"; do
    now=$(date +%s)
    if ! state=$(scontrol -o show node "$node" 2>&1); then
        # Without its controller it cannot tell that it is empty, so only its lifetime ends it.
        case $state in *"Node $node not found"*) break ;; *) continue ;; esac
    fi
    case $state in *' CPUAlloc=0 '*) ;; *) busy_at=$now ;; esac
    case $state in
    *+DRAIN*) ;;
    *)
        [ $((now - joined > open_for || now - busy_at > idle_time)) = 1 ] || continue
        scontrol update nodename="$node" state=drain reason=polder-ending || continue
        ;;
    esac
    if [ "$busy_at" != "$now" ] && jobs=$(squeue -a -h -w "$node" -o %i) && [ -z "$jobs" ]; then break; fi
done
