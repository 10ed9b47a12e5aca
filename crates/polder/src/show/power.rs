//! The managed machines and their energy, as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use polder_control::Report;
use polder_model::{MachineState, StaysAsleep, StaysAwake, count, printable};
use polder_plan::{Energy, EnergyUse};

use super::{duration, section, table};

pub fn machines(report: &Report) -> String {
    if report.machines.is_empty() {
        return String::new();
    }
    let mut states = BTreeMap::new();
    let mut personalities = BTreeMap::new();
    for status in &report.machines {
        *states.entry(brief(&status.state)).or_insert(0_u64) += 1;
        if let Some(personality) = &status.personality {
            *personalities.entry(printable(personality)).or_insert(0_u64) += 1;
        }
    }
    let states: Vec<_> = states.iter().map(|((_, state), n)| format!("{n} {state}")).collect();
    let mut text = format!("Machines: {}.", states.join(", "));
    if !personalities.is_empty() {
        let each: Vec<_> = personalities.iter().map(|(name, n)| format!("{n} {name}")).collect();
        let _ = write!(text, " By personality: {}.", each.join(", "));
    }
    let rows = report.machines.iter().filter(|status| needs_attention(&status.state));
    let rows = rows.map(|status| [printable(&status.machine).into(), status.state.to_string()]);
    text + "\n" + &section("Machines to look at", ["Machine", "State"], 0..0, rows.collect())
}

/// A state's place in the summary, and its name there.
fn brief(state: &MachineState) -> (u8, &'static str) {
    match state {
        MachineState::Busy => (0, "busy"),
        MachineState::InUse => (1, "in use by people"),
        MachineState::Idle { .. } => (2, "idle"),
        MachineState::Booting { .. } | MachineState::Opening => (3, "booting"),
        MachineState::Switching { .. } => (4, "switching"),
        MachineState::Stopping => (5, "going to sleep"),
        MachineState::Asleep { why: Some(StaysAsleep::SetAside { .. }) } => (7, "set aside"),
        MachineState::Asleep { .. } => (6, "asleep"),
        MachineState::Unknown => (8, "not listed"),
    }
}

fn needs_attention(state: &MachineState) -> bool {
    match state {
        MachineState::Asleep { why: Some(why) } => {
            !matches!(why, StaysAsleep::Calendar { .. } | StaysAsleep::TurnedOff { .. })
        }
        MachineState::Idle { why } => {
            matches!(
                why,
                StaysAwake::CannotWake { .. }
                    | StaysAwake::FailedToSleep { .. }
                    | StaysAwake::FailedToWake { .. }
                    | StaysAwake::MayHidePerson
                    | StaysAwake::ClosedByAnother { .. }
            )
        }
        MachineState::Booting { tries, .. } => *tries > 1,
        _ => false,
    }
}

pub fn energy(energy: &Energy) -> String {
    let left_out = match energy.machines_not_counted {
        0 => String::new(),
        machines => format!("Not counted: {} with no `watts`.\n", count(machines, "machine")),
    };
    if energy.always_on_watts == 0.0 && energy.always_on.kwh == 0.0 {
        return "\nEnergy is not counted until a group in [[power.machines]] has `watts`.\n".into();
    }
    let currency = printable(&energy.currency);
    let known = |has_tariff: bool, text: String| if has_tariff { text } else { "-".to_owned() };
    let row = |label: &str, watts: f64, EnergyUse { kwh, cost, co2_kg }| {
        [
            label.to_owned(),
            format!("{:.2}", watts / 1000.0),
            format!("{kwh:.2}"),
            known(energy.always_on.cost > 0.0, format!("{cost:.2} {currency}").trim().to_owned()),
            known(energy.always_on.co2_kg > 0.0, format!("{co2_kg:.2}")),
        ]
    };
    let rows = [
        row("Used", energy.watts, energy.used),
        row("If always on", energy.always_on_watts, energy.always_on),
        row("Saved", energy.always_on_watts - energy.watts, energy.saved()),
    ];
    format!(
        "\nEnergy, from the configured watts, over {} since {}:\n{}{left_out}",
        duration(energy.counted_s.0 as f64),
        energy.since,
        table(["", "kW now", "kWh", "Cost", "kg CO2"], 1.., rows)
    )
}
