# shellcheck shell=sh disable=SC2154
# Leaves the pool, and then runs shutdown_hook. With an argument, the cloud is stopping the machine.

# Several things may end the machine at once. The others wait, or they would cut the hook short.
exec 9>"$folder/lock"
flock 9
mkdir "$folder/ending" 2>/dev/null || exit 0

leave_time=20 hook_time=60
# Google cuts a spot machine's power 30 s after its notice.
[ $# = 0 ] || [ "$is_spot" = false ] || leave_time=10 hook_time=15
timeout -s KILL $leave_time sh "$folder/leave" 9>&-
timeout -k 2 $hook_time "$(command -v bash || echo sh)" "$folder/shutdown-hook" 9>&-
