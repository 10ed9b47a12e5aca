# shellcheck shell=sh
# Makes a worker's disk and kernel in the folder $1, as a site would from Debian's packages.
# The other arguments go to mmdebstrap.
set -e
folder=$1 tree=$1/tree
shift
mkdir -p "$folder"
mmdebstrap --quiet --variant=apt --include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,kmod,e2fsprogs \
    --include=cloud-init,netplan.io,dhcpcd-base,systemd-resolved,libpam-systemd,cron \
    --include=iproute2,procps,nftables,curl,condor,slurmd,slurm-client,munge \
    --customize-hook="chroot \$1 systemctl --quiet enable systemd-networkd systemd-networkd-wait-online" \
    --customize-hook="chroot \$1 systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer ldconfig serial-getty@" \
    --customize-hook="chroot \$1 systemctl --quiet disable slurmd" \
    "$@" trixie "$tree"

# Tests reach root through a serial port, which no job can open.
cat >"$tree/usr/local/sbin/lab-shell" <<'END'
exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
while read -r mark script; do
    echo "$mark"
    echo "$script" | base64 -d | sh
    echo "$mark"
done
END
cat >"$tree/etc/systemd/system/lab-shell.service" <<'END'
[Service]
ExecStart=/bin/sh /usr/local/sbin/lab-shell
Restart=always
END
ln -s ../lab-shell.service "$tree/etc/systemd/system/multi-user.target.wants/"
# They take minutes on an emulated processor.
echo 'RUNBENCHMARKS = false' >"$tree/etc/condor/config.d/10-lab"
echo 'ssh_genkeytypes: []' >"$tree/etc/cloud/cloud.cfg.d/10-lab.cfg"

cp "$tree"/boot/vmlinuz-* "$folder/kernel"
mke2fs -q -t ext4 -d "$tree" "$folder/disk" 3G
rm -r "$tree"
