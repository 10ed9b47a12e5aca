# shellcheck shell=sh
# Keeps all but root from the start-up script: in the cloud's metadata, on a config drive, and in
# the copies on disk.
set -e
PATH=$PATH:/usr/sbin:/sbin

# Google, EC2 and OpenStack share the first. Azure has the second too.
ipv4=169.254.169.254,168.63.129.16
ipv6=fd20:ce::254,fd00:ec2::254,fe80::a9fe:a9fe

# Google serves DNS and NTP at the same address, so UDP and port 53 stay open. Containers on a bridge
# are forwarded. A routing rule would not do: a socket that is bound to a device passes it.
with_nft() {
    opens='tcp dport != 53 tcp flags & (syn | ack) == syn reject with tcp reset'
    rules="ip daddr { $ipv4 } $opens; ip6 daddr { $ipv6 } $opens"
    nft -f - <<END
table inet polder
delete table inet polder
table inet polder {
    chain output { type filter hook output priority -10; meta skuid 0 accept; $rules; }
    chain forward { type filter hook forward priority -10; $rules; }
}
END
}

# Docker puts its own rules first in the filter table's FORWARD.
with_iptables() {
    "$1" -w -I OUTPUT -d "$2" -p tcp --syn ! --dport 53 -j REJECT --reject-with tcp-reset &&
        "$1" -w -I OUTPUT -d "$2" -m owner --uid-owner 0 -j ACCEPT &&
        "$1" -w -t mangle -I FORWARD -d "$2" -p tcp ! --dport 53 -j DROP
}

with_nft || {
    with_iptables iptables $ipv4 && { [ ! -e /proc/net/if_inet6 ] || with_iptables ip6tables $ipv6; }
} || {
    echo 'polder: cannot keep jobs from the metadata service; install nftables or iptables in the image' >&2
    exit 1
}

# Its files are readable by all wherever it is mounted, and its device by the group cdrom.
for drive in /dev/disk/by-label/config-2 /dev/disk/by-label/CONFIG-2 /dev/disk/by-label/cidata /dev/disk/by-label/CIDATA; do
    [ -e $drive ] || continue
    while findmnt -S $drive >/dev/null; do umount -l $drive; done
    chmod go= $drive
done

for copy in "$@" /var/lib/cloud/instances /var/lib/cloud/seed /run/cloud-init /var/log/cloud-init*.log /var/lib/waagent; do
    [ ! -e "$copy" ] || find -H "$copy" -maxdepth 0 -perm /077 -exec chmod go= {} +
done
