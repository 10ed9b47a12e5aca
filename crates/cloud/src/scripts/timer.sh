# shellcheck shell=sh disable=SC2154
# Ends the machine once its worker is done, has not joined in time, or has lived its lifetime.
# It runs at each boot, since most clouds run the start-up script only at the first. A reboot
# empties $folder, so the worker then counts as not having joined.

# A machine that was kept stopped is about to get a new script, with new deadlines.
if [ ! -d "$folder" ] && [ "$restart_time" -gt 0 ]; then
    join_by=$(($(date +%s) + restart_time))
    ends_at=$join_by
fi

# A guest that hangs cannot end itself, but one that reboots can.
if [ -d /run/systemd/system ]; then
    echo 10 >/proc/sys/kernel/panic
    [ -e /dev/watchdog ] || modprobe softdog
    mkdir -p /run/systemd/system.conf.d
    printf '[Manager]\nRuntimeWatchdogSec=5min\n' >/run/systemd/system.conf.d/polder.conf
    systemctl daemon-reload
fi

# If date fails, as when jobs have used up all processes, no deadline has passed.
is_past() { [ "$(date +%s)" -ge "$1" ]; }
# A worker that is being stopped or rebooted from outside is not to delete itself.
is_done() { [ -e "$folder/done" ] && [ "$(systemctl is-system-running 2>&1)" != stopping ]; }
until is_done || is_past "$ends_at" || { [ ! -e "$folder/joining" ] && is_past "$join_by"; }; do
    sleep 2
done

[ ! -f "$folder/shutdown" ] || sh "$folder/shutdown"
before_poweroff
poweroff
sleep 60
poweroff -f
