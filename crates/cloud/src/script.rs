//! The start-up script. Whatever happens in it, the machine powers itself off in the end.

use polder_control::WorkerCommands;
use polder_model::{RentOrder, Shape, WorkerTemplate, shell_word};

const FOLDER: &str = "/run/polder-worker";
const GUARD: &str = include_str!("scripts/guard.sh");
const GUARD_UNIT: &str = include_str!("scripts/guard.service");

/// For a cloud that runs a script when it takes a machine back.
pub fn shutdown() -> String {
    format!("#!/bin/sh\n[ ! -f {FOLDER}/shutdown ] || sh {FOLDER}/shutdown\n")
}

/// Without `worker`, it is a required machine's, which stays up.
pub fn startup(
    order: &RentOrder,
    template: &WorkerTemplate,
    shape: &Shape,
    worker: Option<WorkerCommands>,
) -> String {
    let write = |file: &str, text: &str| {
        format!("printf '%s\\n' {} >{FOLDER}/{file}\n", shell_word(&text.replace("\r\n", "\n")))
    };
    let hook = |file: &str| format!("\"$(command -v bash || echo sh)\" {FOLDER}/{file}");
    let stop = worker.as_ref().map_or("", |worker| &worker.stop);
    let mut script =
        format!("#!/bin/sh\n# polder made this for {}.\nmkdir -p -m 700 {FOLDER}\n", order.machine);
    script += &write("startup-hook", &template.startup_hook);
    script += &write("shutdown-hook", &template.shutdown_hook);
    // Several things may end the machine at once, and the hook is to run once.
    let once = format!("mkdir {FOLDER}/ending 2>/dev/null || exit 0");
    script += &write("shutdown", &format!("{stop}\n{once}\ntimeout 60 {}", hook("shutdown-hook")));

    if let Some(ends_at) = order.ends_at {
        script += &format!(
            "\
end() {{
  set +e
  sh {FOLDER}/shutdown
  poweroff
  sleep 60
  poweroff -f
}}
wait_until() {{
  while [ \"$(date +%s)\" -lt \"$1\" ]; do sleep 5; done
}}
trap end EXIT
(wait_until {ends_at}; end) </dev/null >/dev/null 2>&1 &
(wait_until {join_by}; [ -e {FOLDER}/joining ] || end) </dev/null >/dev/null 2>&1 &
",
            ends_at = ends_at.0,
            join_by = order.join_by.0,
        );
    }
    script += &format!("set -e\n{}\n", hook("startup-hook"));
    if let Some(swap) = shape.swap.filter(|swap| swap.0 > 0) {
        script += &format!(
            "if [ ! -e /swapfile ]; then\n  \
             (umask 077; dd if=/dev/zero of=/swapfile bs=1M count={})\n  mkswap /swapfile\nfi\n\
             swapon /swapfile || true\n",
            swap.0
        );
    }
    if let Some(worker) = worker {
        // After the hook, which may install or reset the firewall.
        script += &guard();
        // Past its deadline polder may delete it, so it must not take a job.
        script += &format!(
            "[ \"$(date +%s)\" -lt {} ]\ntouch {FOLDER}/joining\n{}\n",
            order.join_by.0, worker.run
        );
    }
    script
}

/// Keeps jobs from this script, which holds the worker's token and the hooks, now and at each boot.
fn guard() -> String {
    // EC2 takes only 16 KiB.
    let [guard, unit] = [GUARD, GUARD_UNIT].map(|text| {
        let lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        shell_word(&lines.collect::<Vec<_>>().join("\n"))
    });
    // `$0` is the shell itself if the script came through a pipe or as an argument.
    format!(
        "\
if grep -q 'polder made thi[s]' /proc/$$/cmdline; then
  echo 'polder: jobs could read this script on its command line; run it as a file' >&2
  exit 1
fi
units=/etc/systemd/system
mkdir -p /usr/local/sbin $units/multi-user.target.wants
printf '%s\\n' {guard} >/usr/local/sbin/polder-guard
printf '%s\\n' {unit} >$units/polder-guard.service
ln -sf ../polder-guard.service $units/multi-user.target.wants/
sh /usr/local/sbin/polder-guard {FOLDER} \"$(grep -ls 'polder made thi[s]' \"$0\")\"
"
    )
}
