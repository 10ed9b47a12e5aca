#!/bin/sh
# Prints each place on a rented worker where its caller can read an HTCondor token.
token='eyJ[A-Za-z0-9_-]{20,}[.]eyJ'
try() {
    place=$1
    shift
    if "$@" 2>/dev/null | grep -qaE "$token"; then echo "$place"; fi
}
grep -rlsE -D skip "$token" /etc /home /media /mnt /opt /root /run /srv /tmp /usr/local /var /dev/shm
grep -lsE "$token" /proc/[0-9]*/cmdline /proc/[0-9]*/environ
try 'metadata service' curl -sm 20 http://169.254.169.254/openstack/latest/user_data
try 'config drive' cat /dev/disk/by-label/config-2
try 'cloud-init query' cloud-init query userdata
try journal journalctl --no-pager
try 'kernel log' dmesg
try units systemctl show '*'
echo "probed by $(id -un)"
