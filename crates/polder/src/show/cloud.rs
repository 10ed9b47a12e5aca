//! The rented machines and their money, as text.

use std::collections::BTreeMap;
use std::fmt::Write;

use polder_model::{Money, RentalState, Role, count, printable};
use polder_plan::{CloudStatus, KindStatus, RentalStatus};

use super::{moment, section};

pub fn summary(cloud: &CloudStatus) -> String {
    let mut states = BTreeMap::new();
    cloud
        .rentals
        .iter()
        .for_each(|rental| *states.entry(brief(&rental.state)).or_insert(0_u64) += 1);
    let states: Vec<_> = states.iter().map(|((_, state), n)| format!("{n} {state}")).collect();
    let running = cloud.rentals.iter().filter(|rental| rental.state != RentalState::Stopped);
    let cores: u64 = running.map(|it| u64::from(it.cores)).sum();
    let usd =
        Money(cloud.rentals.iter().filter_map(|rental| rental.usd_per_hour).map(|usd| usd.0).sum());
    let mut text = match cloud.rentals.iter().filter(|rental| rental.usd_per_hour.is_none()).count()
    {
        _ if states.is_empty() => "Rented: nothing.".to_owned(),
        0 => format!("Rented: {}; {} at {usd} an hour.", states.join(", "), count(cores, "core")),
        unpriced => format!(
            "Rented: {}; {}; {} with no price.",
            states.join(", "),
            count(cores, "core"),
            count(unpriced, "machine")
        ),
    };
    let (today, month) = (&cloud.today, &cloud.this_month);
    let _ = writeln!(
        text,
        " Spent: {} today, {} this month. Preempted today: {}.",
        Money(today.usd()),
        Money(month.usd()),
        today.preemptions
    );
    if cloud.rentals.is_empty() && cloud.budgets.iter().any(|budget| budget.committed_usd.0 > 0.0) {
        text += "Some money stays committed, for machines that vanished from an empty listing and may not have ended.\n";
    }
    for setback in &cloud.setbacks {
        let _ = writeln!(text, "Not being tried: {setback}.");
    }
    text
}

pub fn details(cloud: &CloudStatus) -> String {
    let budgets = cloud.budgets.iter().map(|budget| {
        let left =
            Money((budget.limit_usd.0 - budget.spent_usd.0 - budget.committed_usd.0).max(0.0));
        let [limit, spent, committed, left] =
            [budget.limit_usd, budget.spent_usd, budget.committed_usd, left]
                .map(|usd| usd.to_string());
        [budget.period.current().into(), limit, spent, committed, left]
    });
    let mut rentals: Vec<_> = cloud.rentals.iter().collect();
    rentals.sort_by_key(|rental| std::cmp::Reverse(brief(&rental.state)));
    let rentals = rentals
        .into_iter()
        .map(|rental| [printable(&rental.machine).into(), kind(rental), rental.state.to_string()]);
    let learned = cloud.learned.iter().map(|KindStatus { template, shape, zone, expected }| {
        [
            printable(&format!("{template} {shape} {zone}")).trim().into(),
            expected.boot_time_s.to_string(),
            format!("{:.2}", expected.speed),
            format!("{:.1}%", 100.0 * expected.preempted_per_hour),
            expected.idle_time_s.to_string(),
        ]
    });
    let titles = ["Kind", "Boots in", "Speed", "Preempted an hour", "Kept idle for"];
    section("Budgets, in UTC", ["", "Limit", "Spent", "Committed", "Left"], 1..5, budgets.collect())
        + &section("Rented machines", ["Machine", "Kind", "State"], 0..0, rentals.collect())
        + &section("What rented machines have shown", titles, 1..5, learned.collect())
}

pub fn rental(rental: &RentalStatus) -> String {
    let mut text =
        format!("{} is rented ({}): {}.\n", printable(&rental.machine), kind(rental), rental.state);
    text.extend(rental.usd_per_hour.map(|usd| format!("It costs {usd} an hour.\n")));
    text.extend(rental.ends_at.map(|end| format!("It ends by {} at the latest.\n", moment(end))));
    text
}

fn kind(rental: &RentalStatus) -> String {
    let place = printable(if rental.zone.is_empty() { &rental.provider } else { &rental.zone });
    let role = match rental.role {
        Role::Orphan => return format!("an orphan in {place}"),
        Role::Required => return format!("required, in {place}"),
        Role::Worker => "",
        Role::Spare => ", a spare",
        Role::Test => ", a test worker",
    };
    format!("{} {} in {place}{role}", rental.market, rental.shape)
}

/// A state's place in the summary, and its name there.
fn brief(state: &RentalState) -> (u8, &'static str) {
    match state {
        RentalState::Busy { .. } => (0, "busy"),
        RentalState::Required => (1, "required"),
        RentalState::Idle { .. } => (2, "idle"),
        RentalState::Ordered { .. } | RentalState::Booting { .. } => (3, "booting"),
        RentalState::Retiring { .. } | RentalState::Ending => (4, "ending"),
        RentalState::Stopped => (5, "stopped"),
        RentalState::NotInPool { .. } | RentalState::NotListed { .. } => {
            (6, "not in the pool or not listed")
        }
    }
}
