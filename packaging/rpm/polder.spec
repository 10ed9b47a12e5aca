# `cargo xtask package` lays the files out in the folder that the macro `tree` names.

# What EL9's rpm reads, whatever the builder's would choose.
%global _rpmformat 4
%global _binary_payload w9.zstdio
%global _binary_filedigest_algorithm 8
# The files are already stripped and compressed.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none

%global units polder.service polder-portal.service

Name: polder
Version: @VERSION@
Release: 1
Summary: Fits a batch farm's capacity to its queue
License: MIT OR Apache-2.0
Requires(post): /usr/bin/systemd-sysusers
Recommends: ca-certificates
Suggests: ipmitool, krb5-libs, openssh-clients

%description
polder holds nodes for wide jobs, puts idle machines to sleep, wakes them,
and rents more in a cloud. It works with HTCondor, Slurm and PBS, and only
observes until it is told to act.

%install
mkdir -p "%{buildroot}"
cp -a "%{tree}/." "%{buildroot}"

# The scripts are written out, since a builder on Debian lacks systemd's macros. They apply no
# preset, so that installing enables nothing.
%post
systemd-sysusers polder.conf || :
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%preun
if [ "$1" -eq 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl stop %{units} || :
    fi
    systemctl --no-reload disable %{units} || :
fi

%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" -ge 1 ]; then
        systemctl try-restart %{units} || :
    fi
fi

# The state folders are systemd's to make, so removal leaves them.
%files
%dir /etc/polder
%config(noreplace) /etc/polder/polder.toml
/usr/bin/polder
/usr/lib/systemd/system/polder.service
/usr/lib/systemd/system/polder-portal.service
/usr/lib/sysusers.d/polder.conf
/usr/share/polder
/usr/share/bash-completion/completions/polder
/usr/share/fish/vendor_completions.d/polder.fish
/usr/share/zsh/site-functions/_polder
%doc /usr/share/man/man1/polder*.1.gz
%doc /usr/share/doc/polder
%license /usr/share/licenses/polder
