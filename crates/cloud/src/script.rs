//! The start-up script. It first sets the timer that ends the machine, whatever happens after.

use polder_control::WorkerCommands;
use polder_model::{Market, RentOrder, Shape, Timestamp, WorkerTemplate, shell_word};

const FOLDER: &str = "/run/polder-worker";
const PROGRAMS: &str = "/usr/local/sbin";
const UNITS: &str = "/etc/systemd/system";
const SHUTDOWN: &str = include_str!("scripts/shutdown.sh");
const TIMER: &str = include_str!("scripts/timer.sh");
const TIMER_UNIT: &str = include_str!("scripts/timer.service");
const GUARD: &str = include_str!("scripts/guard.sh");
const GUARD_UNIT: &str = include_str!("scripts/guard.service");
const WORKER_UNIT: &str = include_str!("scripts/worker.service");

/// For a cloud that runs a script when it takes a machine back.
pub fn shutdown() -> String {
    format!("#!/bin/sh\n[ ! -f {FOLDER}/shutdown ] || sh {FOLDER}/shutdown notice\n")
}

/// Without `worker`, it is a required machine's, which stays up. `before_poweroff` is the driver's.
pub fn startup(
    order: &RentOrder,
    template: &WorkerTemplate,
    shape: &Shape,
    worker: Option<WorkerCommands>,
    before_poweroff: Option<String>,
) -> String {
    let mut script = format!("#!/bin/sh\n# polder made this for {}.\nset -e\n", order.machine);
    if order.ends_at.is_some() {
        script += "trap poweroff EXIT\n";
    }
    script += &format!("mkdir -p -m 700 {FOLDER}\n");
    let is_spot = order.market == Market::Spot;
    for (file, text) in [
        ("startup-hook", &*template.startup_hook),
        ("shutdown-hook", &template.shutdown_hook),
        ("leave", worker.as_ref().map_or("", |worker| &worker.stop)),
        ("shutdown", &format!("folder={FOLDER} is_spot={is_spot}\n{}", compact(SHUTDOWN))),
    ] {
        script += &write(&format!("{FOLDER}/{file}"), text);
    }
    if let Some(ends_at) = order.ends_at {
        script += &timer(order, template, ends_at, before_poweroff.as_deref().unwrap_or(":"));
        script += &format!("trap 'touch {FOLDER}/done' EXIT\n");
    }
    script += &format!("\"$(command -v bash || echo sh)\" {FOLDER}/startup-hook\n");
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
        script += &join(order, &worker.run);
    }
    script
}

fn timer(
    order: &RentOrder,
    template: &WorkerTemplate,
    ends_at: Timestamp,
    before_poweroff: &str,
) -> String {
    let timer = format!(
        "folder={FOLDER} join_by={} ends_at={} restart_time={}\n\
         before_poweroff() {{\n{before_poweroff}\n}}\n{}",
        order.join_by.0,
        ends_at.0,
        template.keep_stopped.map_or(0, |_| template.boot_timeout.0),
        compact(TIMER),
    );
    // The last script's timer may be running.
    run_at_each_boot("timer", &timer, TIMER_UNIT)
        + &in_background("restart polder-timer", &format!("{PROGRAMS}/polder-timer"))
}

/// Keeps jobs from this script, which holds the worker's token and the hooks, now and at each boot.
fn guard() -> String {
    let install = run_at_each_boot("guard", &compact(GUARD), GUARD_UNIT);
    // `$0` is the shell itself if the script came through a pipe or as an argument.
    format!(
        "\
if grep -q 'polder made thi[s]' /proc/$$/cmdline; then
  echo 'polder: jobs could read this script on its command line; run it as a file' >&2
  exit 1
fi
{install}sh {PROGRAMS}/polder-guard {FOLDER} \"$(grep -ls 'polder made thi[s]' \"$0\")\"
"
    )
}

/// The worker has a unit of its own, so that the boot can finish and a shutdown stops it in order.
fn join(order: &RentOrder, run: &str) -> String {
    let file = write(&format!("{FOLDER}/join"), &format!("trap 'touch {FOLDER}/done' EXIT\n{run}"));
    let unit = write(&format!("{UNITS}/polder-worker.service"), &compact(WORKER_UNIT));
    let start = in_background("start polder-worker", &format!("-e {FOLDER}/join"));
    // Past its deadline polder may delete it, so it must not take a job.
    format!(
        "{file}{unit}[ \"$(date +%s)\" -lt {} ]\ntouch {FOLDER}/joining\n{start}trap - EXIT\n",
        order.join_by.0
    )
}

/// Gives its arguments to `systemctl`, or on a machine without systemd to `sh`.
fn in_background(systemctl: &str, sh: &str) -> String {
    format!(
        "if [ -d /run/systemd/system ]; then systemctl daemon-reload; systemctl {systemctl}\n\
         else sh {sh} </dev/null & fi\n"
    )
}

/// It syncs, or a crash soon after would lose the files.
fn run_at_each_boot(name: &str, program: &str, unit: &str) -> String {
    let program = write(&format!("{PROGRAMS}/polder-{name}"), program);
    let unit = write(&format!("{UNITS}/polder-{name}.service"), &compact(unit));
    let wanted = format!("{UNITS}/multi-user.target.wants");
    format!(
        "mkdir -p {PROGRAMS} {wanted}\n{program}{unit}ln -sf ../polder-{name}.service {wanted}/\nsync\n"
    )
}

fn write(path: &str, text: &str) -> String {
    format!("printf '%s\\n' {} >{path}\n", shell_word(&text.replace("\r\n", "\n")))
}

/// One of polder's own files, without comments or indentation: EC2 takes only 16 KiB.
pub fn compact(text: &str) -> String {
    let lines = text.lines().map(str::trim);
    Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#'))).join("\n")
}
