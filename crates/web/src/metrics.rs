//! Prometheus's text format. No label holds a user's or a node's name, so their number stays small.

use std::collections::BTreeMap;
use std::fmt::Write;

use polder_control::{Cores, WIDTHS, width_of};
use polder_model::{Action, MachineState, StaysAsleep};
use polder_plan::RollState;

use crate::board::Shown;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// A name that ends in `_total` is a counter's.
    fn labelled<L: AsRef<str>>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (L, f64)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP polder_{name} {help}\n# TYPE polder_{name} {kind}");
        for (text, value) in values {
            let text = text.as_ref().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let labels =
                if label.is_empty() { String::new() } else { format!("{{{label}=\"{text}\"}}") };
            // Adding 0 turns -0 into 0.
            let _ = writeln!(self.0, "polder_{name}{labels} {}", value + 0.0);
        }
    }

    /// An unknown value has no sample, so that no graph shows it as 0.
    fn if_known(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.labelled(name, help, "", value.map(|value| ("", value)));
    }

    fn one(&mut self, name: &str, help: &str, value: f64) {
        self.labelled(name, help, "", [("", value)]);
    }
}

pub fn of(shown: &Shown) -> String {
    let mut text = Exposition::default();
    of_loop(shown, &mut text);
    of_farm(shown, &mut text);
    of_power(shown, &mut text);
    of_cloud(shown, &mut text);
    of_drains(shown, &mut text);
    text.0
}

fn of_loop(shown: &Shown, text: &mut Exposition) {
    let report = &shown.report;
    text.labelled(
        "build_info",
        "The version of polder.",
        "version",
        [(env!("CARGO_PKG_VERSION"), 1.0)],
    );
    text.one("acting", "1 if polder acts, and 0 if it only observes.", report.acting.into());
    text.one("paused", "1 if polder is paused.", report.paused.into());
    text.one(
        "stale",
        "1 if the data is old or incomplete, so that nothing is removed.",
        (!shown.doubts().is_empty()).into(),
    );
    text.one(
        "faults",
        "The faults of the last cycle, such as actions that failed.",
        report.faults.len() as f64,
    );
    text.one("last_cycle_timestamp_seconds", "When the last cycle began.", report.at.0 as f64);
    text.one(
        "last_fresh_timestamp_seconds",
        "When the data was last complete, or 0.",
        report.fresh_at.unwrap_or_default().0 as f64,
    );
    let count = |kind: &str| shown.totals.actions.get(kind).map_or(0.0, |it| *it as f64);
    text.labelled(
        "actions_total",
        "The actions that were tried, without renewals of holds.",
        "action",
        Action::KINDS.map(|it| (it, count(it))),
    );
}

fn of_drains(shown: &Shown, text: &mut Exposition) {
    let (now, costs) = (shown.report.at, shown.totals.drain_costs);
    let status = shown.report.drains.clone().unwrap_or_default();
    let nodes = status.drains.iter().flat_map(|drain| {
        drain.nodes.iter().map(move |node| match (drain.by > now, node.running_jobs) {
            (true, _) => "draining",
            (false, 0) => "empty",
            (false, _) => "late",
        })
    });
    let by_state = ["draining", "empty", "late"]
        .map(|state| (state, nodes.clone().filter(|it| *it == state).count() as f64));
    text.labelled(
        "drain_nodes",
        "The nodes of each drain, before its time and after it.",
        "state",
        by_state,
    );
    let overruns = status.drains.iter().map(|drain| drain.overruns.len() as f64).sum();
    text.one(
        "drain_overrunning_jobs",
        "The jobs that run into a drain, or are likely to.",
        overruns,
    );
    let roll = status.roll.as_ref();
    let counts = roll
        .map(|roll| [roll.waiting.len(), roll.turns.len(), roll.done as usize, roll.failed.len()])
        .unwrap_or_default();
    text.labelled(
        "roll_nodes",
        "The nodes of the roll.",
        "state",
        ["waiting", "under_way", "done", "failed"].into_iter().zip(counts.map(|it| it as f64)),
    );
    text.one(
        "roll_stopped",
        "1 if the roll has stopped for its failures.",
        roll.is_some_and(|roll| roll.state == RollState::Stopped).into(),
    );
    let cap = status.caps.iter().find(|cap| cap.from <= now);
    text.if_known(
        "power_cap_watts",
        "The power cap, while one applies.",
        cap.map(|cap| cap.max_watts),
    );
    let lost = [("drain", costs.drained_core_hours), ("cap", costs.capped_core_hours)]
        .map(|(cause, hours)| (cause, hours * 3600.0));
    text.labelled(
        "lost_core_seconds_total",
        "The time that waiting jobs would have used, but for drains and rolls, or caps.",
        "cause",
        lost,
    );
    text.one(
        "cap_saved_joules_total",
        "The energy that power caps have saved.",
        costs.cap_saved.kwh * 3.6e6,
    );
}

fn of_farm(shown: &Shown, text: &mut Exposition) {
    let (report, totals) = (&shown.report, &shown.totals);
    let by_state = |cores: Cores| Cores::NAMES.into_iter().zip(cores.each().map(|it| it as f64));
    let farm = Some(report.farm).filter(|_| report.sees_pool());
    let holds = if report.acting { report.holds.len() } else { 0 };
    text.if_known(
        "pool_nodes",
        "The nodes in the pool, rented or not.",
        farm.map(|it| it.nodes as f64),
    );
    let cores = farm.into_iter().flat_map(|it| by_state(it.cores));
    text.labelled("cores", "The cores in each state.", "state", cores);
    text.if_known(
        "supposed_held_cores",
        "The cores that would be held, while polder only observes.",
        farm.map(|it| it.supposed_held_cores as f64),
    );
    text.labelled(
        "core_seconds_total",
        "The time that cores have spent in each state.",
        "state",
        by_state(totals.core_seconds),
    );
    text.one("holds", "The nodes that are held.", holds as f64);
    text.one("drains_total", "The holds on whose node a wide job started.", totals.drains as f64);
    text.one(
        "drain_seconds_total",
        "The time that those took, from the hold to the start.",
        totals.drain_s as f64,
    );

    let [mut running, mut waiting, mut longest] = [[0.0f64; WIDTHS.len()]; 3];
    for cycle in shown.cycle.iter() {
        let jobs = cycle.snapshot.nodes.iter().flat_map(|node| &node.running);
        jobs.for_each(|job| running[width_of(job.size.cores)] += 1.0);
        for demand in &cycle.snapshot.demand {
            let width = width_of(demand.request.cores);
            waiting[width] += demand.count as f64;
            longest[width] = longest[width].max((cycle.now - demand.waiting_since).0 as f64);
        }
    }
    let by_width = |values: [f64; WIDTHS.len()]| WIDTHS.map(|it| it.1).into_iter().zip(values);
    let if_whole = |values| by_width(values).filter(|_| report.sees_all_jobs());
    text.labelled("running_jobs", "The running jobs, by their cores.", "width", if_whole(running));
    text.labelled(
        "waiting_jobs",
        "The jobs that wait for room, by their cores.",
        "width",
        if_whole(waiting),
    );
    text.labelled(
        "longest_wait_seconds",
        "How long the oldest of those has waited.",
        "width",
        if_whole(longest),
    );
    text.labelled(
        "started_jobs_total",
        "The jobs that have started.",
        "width",
        by_width(totals.widths.map(|it| it.started as f64)),
    );
}

fn of_power(Shown { report, totals, .. }: &Shown, text: &mut Exposition) {
    let mut machines =
        BTreeMap::from(["awake", "asleep", "changing", "set_aside", "unknown"].map(|it| (it, 0.0)));
    for machine in &report.machines {
        *machines
            .entry(match machine.state {
                MachineState::Asleep { why: Some(StaysAsleep::SetAside { .. }) } => "set_aside",
                MachineState::Asleep { .. } => "asleep",
                MachineState::Busy | MachineState::InUse | MachineState::Idle { .. } => "awake",
                MachineState::Unknown => "unknown",
                _ => "changing",
            })
            .or_default() += 1.0;
    }
    text.labelled(
        "machines",
        "The machines whose power is managed. One is set aside when it does not wake.",
        "state",
        machines.into_iter().filter(|_| report.sees_pool()),
    );
    let energy = report.sees_pool().then(|| report.energy.clone().unwrap_or_default());
    text.if_known(
        "power_watts",
        "What those draw, by the configured watts.",
        energy.as_ref().map(|it| it.watts),
    );
    text.if_known(
        "always_on_power_watts",
        "What they would draw had polder put none to sleep.",
        energy.map(|it| it.always_on_watts),
    );
    text.one("energy_joules_total", "What they have used.", totals.kwh_used * 3.6e6);
    text.one(
        "always_on_energy_joules_total",
        "What they would have used had polder put none to sleep.",
        (totals.kwh_used + totals.kwh_saved) * 3.6e6,
    );
}

fn of_cloud(Shown { report, totals, policy, .. }: &Shown, text: &mut Exposition) {
    let cloud = report.cloud.clone().unwrap_or_default();
    let mut rentals: BTreeMap<_, _> =
        policy.cloud.templates.iter().map(|template| (&template.name, 0.0)).collect();
    cloud.rentals.iter().for_each(|rental| *rentals.entry(&rental.template).or_default() += 1.0);
    text.labelled(
        "rented_machines",
        "The rented machines, from their order to their deletion.",
        "template",
        rentals,
    );
    text.one(
        "cloud_setbacks",
        "The shapes and templates that are not being tried for now.",
        cloud.setbacks.len() as f64,
    );
    text.one(
        "spent_usd_total",
        "What rented machines have cost, by the configured prices.",
        totals.spent_usd,
    );
    text.one(
        "preemptions_total",
        "The rented machines that their cloud took back.",
        totals.preemptions as f64,
    );
    let budgets = || cloud.budgets.iter().map(|budget| (budget.period.to_string(), budget));
    text.labelled(
        "budget_limit_usd",
        "The budget of this hour, day or month.",
        "period",
        budgets().map(|(period, it)| (period, it.limit_usd.0)),
    );
    text.labelled(
        "budget_spent_usd",
        "What has been spent of it.",
        "period",
        budgets().map(|(period, it)| (period, it.spent_usd.0)),
    );
    text.labelled(
        "budget_committed_usd",
        "What the rented machines could yet cost in it.",
        "period",
        budgets().map(|(period, it)| (period, it.committed_usd.0)),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text() {
        let mut text = Exposition::default();
        text.labelled("x", "Help.", "template", [("a\"} 1\nb\\", -0.0)]);
        assert_eq!(text.0.lines().last(), Some(r#"polder_x{template="a\"} 1\nb\\"} 0"#));
    }
}
