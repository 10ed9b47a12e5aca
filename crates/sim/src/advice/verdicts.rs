//! Whether a lever is worth using, and why, in plain words.

use polder_model::{Name, Seconds, System, with_thousands};

use super::{Figures, LeverAdvice, money_unit};
use crate::Estimate;

/// Smaller gains are not worth a change to the farm.
const LEAST_WAIT_SAVED: f64 = 0.05;
const LEAST_ENERGY_SAVED: f64 = 0.03;
/// Beyond a boot, waits may grow by this share for the sake of sleep.
const MOST_WAIT_ADDED: f64 = 0.25;
/// A change of the mean by more than this share is not nothing, even if chance may explain it.
const MOST_UNNOTICED: f64 = 0.1;
const AS_MUCH: f64 = 0.95;

pub(super) struct Wording {
    pub counted: Seconds,
    pub currency: Name,
    pub boot_time: Seconds,
    /// Whether the site's calendars limit sleep, which Slurm's timer knows nothing of.
    pub has_calendars: bool,
}

/// The same jobs, spread over the nodes and packed onto few.
#[derive(Clone, Copy)]
pub(super) struct Placements {
    pub spread: Figures,
    pub packed: Figures,
}

/// Whether two waits are far apart, and yet within each other's range over the replays.
pub fn is_unclear(without: Estimate, with: Estimate) -> bool {
    with.difference(without).is_none()
        && (with.mean - without.mean).abs() >= (MOST_UNNOTICED * without.mean).max(60.0)
}

fn kwh_saved(without: Figures, with: Figures) -> f64 {
    without.total_kwh.difference(with.total_kwh).unwrap_or(0.0)
}

/// For a lever that is not advised.
fn no_help(without: Figures, with: Figures) -> &'static str {
    let (without, with) = (without.wait_by_cores_s, with.wait_by_cores_s);
    if with.mean < without.mean && is_unclear(without, with) {
        "not clearly help"
    } else {
        "not help"
    }
}

/// The position of the best settings. The first are the defaults, and another must clearly beat them.
pub(super) fn best_holds(tried: &[Figures]) -> usize {
    (0..tried.len()).fold(0, |best, other| {
        if shortens(tried[best].wait_by_cores_s, tried[other].wait_by_cores_s) {
            other
        } else {
            best
        }
    })
}

fn shortens(without: Estimate, with: Estimate) -> bool {
    without
        .difference(with)
        .is_some_and(|saved| saved >= (LEAST_WAIT_SAVED * without.mean).max(60.0))
}

impl Wording {
    /// The same, for settings that sleep later and later.
    pub fn best_sleep(&self, tried: &[Figures]) -> usize {
        let is_too_eager = |position: &usize| {
            tried[*position + 1..].iter().any(|later| self.delays(*later, tried[*position]))
        };
        (0..tried.len()).find(|position| !is_too_eager(position)).unwrap_or(0)
    }

    fn delays(&self, without: Figures, with: Figures) -> bool {
        let bearable =
            MOST_WAIT_ADDED * without.wait_by_cores_s.mean + self.boot_time.0 as f64 + 120.0;
        with.wait_by_cores_s
            .difference(without.wait_by_cores_s)
            .is_some_and(|added| added > bearable)
    }

    /// `spreads` is what is known of the scheduler. `asleep` has the figures with empty nodes put to
    /// sleep, without which it makes no difference to the energy where a job runs.
    pub fn packing(
        &self,
        spreads: Option<bool>,
        system: System,
        Placements { spread, packed }: Placements,
        asleep: Option<Placements>,
    ) -> LeverAdvice {
        let how = match system {
            System::Htcondor => {
                "keep HTCondor's default NEGOTIATOR_PRE_JOB_RANK, which fills the fullest node first"
            }
            System::Slurm => {
                "take CR_LLN out of SelectTypeParameters, and LLN=YES off the partitions"
            }
        };
        let asleep = asleep.filter(|asleep| !self.delays(packed, asleep.packed));
        let kwh = asleep.map_or(0.0, |asleep| kwh_saved(asleep.spread, asleep.packed));
        let share = kwh / spread.total_kwh.mean.max(1e-9);
        let gains =
            share >= LEAST_ENERGY_SAVED || shortens(spread.wait_by_cores_s, packed.wait_by_cores_s);
        let energy = match asleep {
            None => String::new(),
            Some(_) if share < 0.005 => {
                " Packing saves no energy here, even with empty nodes asleep.".into()
            }
            Some(_) => format!(
                " With empty nodes asleep, packing saves {} kWh ({:.0}%) more than spreading.",
                whole(kwh),
                100.0 * share
            ),
        };
        let change = waits(spread, packed);
        let unknown = "The history does not show whether the scheduler spreads jobs, so it is taken to pack them.";
        let reason = match (spreads, gains) {
            (Some(true), true) => format!(
                "The scheduler spreads jobs over the nodes, which leaves few of them empty. If it packed them, {change}.{energy} To pack, {how}. The other levers are judged as if it did."
            ),
            (Some(true), false) => format!(
                "The scheduler spreads jobs over the nodes, but packing would gain little: {change}.{energy}"
            ),
            (Some(false), _) => format!(
                "The scheduler already packs jobs onto few nodes. If it spread them, {}.{energy}",
                waits(packed, spread)
            ),
            (None, true) => {
                format!(
                    "{unknown} If it spreads them, pack them: {change}.{energy} To pack, {how}."
                )
            }
            (None, false) => {
                format!(
                    "{unknown} If it spreads them, packing would gain little: {change}.{energy}"
                )
            }
        };
        LeverAdvice {
            lever: "packing",
            is_advised: spreads == Some(true) && gains,
            reason,
            without: Some(spread),
            with: Some(packed),
        }
    }

    pub fn holds(&self, without: Figures, with: Figures) -> LeverAdvice {
        let is_worse = with
            .wait_by_cores_s
            .difference(without.wait_by_cores_s)
            .is_some_and(|added| added > 2.0 * LEAST_WAIT_SAVED * without.wait_by_cores_s.mean);
        let ends_starving = shortens(without.wide_wait_mean_s, with.wide_wait_mean_s)
            && 2.0 * with.wide_wait_mean_s.mean < without.wide_wait_mean_s.mean;
        let is_advised =
            shortens(without.wait_by_cores_s, with.wait_by_cores_s) || (ends_starving && !is_worse);
        let idle = with.kept_idle_core_hours.mean - without.kept_idle_core_hours.mean;
        let idle = match whole(idle.abs()) {
            hours if hours == "0" => "no more".into(),
            hours => format!("{hours} {}", if idle > 0.0 { "more" } else { "fewer" }),
        };
        let reason = format!(
            "Holds would {}: {}. With each counted once, {}. Holds would leave {idle} core-hours idle while jobs fit them.",
            if is_advised { "help" } else { no_help(without, with) },
            change(
                "weighted by cores, the mean wait",
                without.wait_by_cores_s,
                with.wait_by_cores_s
            ),
            change("multi-core jobs' mean wait", without.wide_wait_mean_s, with.wide_wait_mean_s),
        );
        LeverAdvice { lever: "holds", is_advised, reason, without: Some(without), with: Some(with) }
    }

    /// Whether Slurm's own power saving would do what polder's sleep does.
    pub fn timer_suffices(&self, without: Figures, with: Figures, by_timer: Figures) -> bool {
        kwh_saved(without, by_timer) >= AS_MUCH * kwh_saved(without, with)
            && !self.delays(without, by_timer)
            && !self.has_calendars
    }

    /// `by_timer` is what Slurm's own power saving would do.
    pub fn sleep(&self, without: Figures, with: Figures, by_timer: Option<Figures>) -> LeverAdvice {
        let saved = |figure: fn(&Figures) -> Estimate| {
            figure(&without).difference(figure(&with)).unwrap_or(0.0)
        };
        let (kwh, money) = (kwh_saved(without, with), saved(|figures| figures.electricity_cost));
        let share = kwh / without.total_kwh.mean.max(1e-9);
        let is_advised = share >= LEAST_ENERGY_SAVED && !self.delays(without, with);
        let saving = format!(
            "{} kWh ({:.0}%), {} kg of CO2 and {} {currency}, which is {}{again} a year",
            whole(kwh),
            100.0 * share,
            whole(saved(|figures| figures.co2_kg)),
            whole(money),
            whole(self.yearly(money)),
            currency = money_unit(&self.currency),
            again = if self.currency.is_empty() {
                String::new()
            } else {
                format!(" {}", money_unit(&self.currency))
            },
        );
        let mut reason = match (share >= LEAST_ENERGY_SAVED, is_advised) {
            (false, _) => format!(
                "Sleep would not help: nodes are seldom empty while they may sleep, so it would save {:.1}% of the electricity.",
                100.0 * share.max(0.0)
            ),
            (true, false) => format!("Sleep would save {saving}, but {}.", waits(without, with)),
            (true, true) => format!(
                "Putting empty nodes to sleep would save {saving}. With it, {}.",
                waits(without, with)
            ),
        };
        if let Some(by_timer) = by_timer.filter(|_| is_advised) {
            reason += &format!(
                " Slurm's own SuspendTime would save {} kWh, without polder{}.",
                whole(kwh_saved(without, by_timer)),
                if self.has_calendars {
                    ", but would not keep to your calendars".into()
                } else if self.delays(without, by_timer) {
                    format!(", but {}", waits(without, by_timer))
                } else {
                    String::new()
                }
            );
        }
        LeverAdvice { lever: "sleep", is_advised, reason, without: Some(without), with: Some(with) }
    }

    /// What shorter waits are worth is the site's to say. One that has set up a cloud has said so.
    pub fn cloud(&self, without: Figures, with: Figures, is_configured: bool) -> LeverAdvice {
        let helps = shortens(without.wait_by_cores_s, with.wait_by_cores_s);
        let cost = format!(
            "${} for {} core-hours, which is ${} a year",
            whole(with.rented_usd.mean),
            whole(with.rented_core_hours.mean),
            whole(self.yearly(with.rented_usd.mean))
        );
        let reason = match (helps, is_configured) {
            (false, _) => format!(
                "Renting would {}: {}. It would cost {cost}.",
                no_help(without, with),
                waits(without, with)
            ),
            (true, true) => format!(
                "With your [cloud], {}. It would cost {cost}. Add that table to the config below.",
                waits(without, with)
            ),
            (true, false) => format!(
                "Renting saves no money. With it, {}, at {cost}. Use it only if that is worth the price; docs/cloud.md says how.",
                waits(without, with)
            ),
        };
        LeverAdvice {
            lever: "cloud",
            is_advised: helps && is_configured,
            reason,
            without: Some(without),
            with: Some(with),
        }
    }

    fn yearly(&self, amount: f64) -> f64 {
        amount * Seconds::days(365).0 as f64 / self.counted.0.max(1) as f64
    }
}

pub(super) fn disagreement(recorded_s: f64, today: Figures) -> String {
    format!(
        "The history's own mean wait is {}, and the simulated one {}. The real site has something that the model lacks, such as partitions, limits or downtimes, or other nodes. Trust the energy figures more than the waits.",
        Seconds::about(recorded_s),
        Seconds::about(today.wait_by_cores_s.mean)
    )
}

fn waits(without: Figures, with: Figures) -> String {
    change("the mean wait", without.wait_by_cores_s, with.wait_by_cores_s)
}

fn change(what: &str, without: Estimate, with: Estimate) -> String {
    let [before, after] = [without, with].map(|figure| Seconds::about(figure.mean));
    match with.difference(without).filter(|_| before != after) {
        None if before != after && is_unclear(without, with) => {
            format!(
                "{what} would go from {before} to {after}, which the replays cannot tell from chance"
            )
        }
        None => format!("{what} would show no difference ({before} against {after})"),
        Some(added) => format!(
            "{what} would {} from {before} to {after}",
            if added > 0.0 { "rise" } else { "fall" }
        ),
    }
}

fn whole(number: f64) -> String {
    with_thousands(&format!("{:.0}", number.max(0.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(wait: f64, spread: f64, idle: f64) -> Figures {
        let wait = Estimate { mean: wait, range: Some([wait - spread, wait + spread]) };
        let kept_idle_core_hours = Estimate { mean: idle, range: None };
        Figures { wait_by_cores_s: wait, kept_idle_core_hours, ..Figures::default() }
    }

    #[test]
    fn holds_are_described_by_what_the_replays_show() {
        let wording = Wording {
            counted: Seconds::days(7),
            currency: "USD".into(),
            boot_time: Seconds(180),
            has_calendars: false,
        };
        for (with, phrases) in [
            (
                figures(3660.0, 900.0, 50.0),
                ["not help: weighted by cores", "(1h against 1h 1m)", "no more"],
            ),
            (figures(2400.0, 900.0, 25.0), ["not clearly help", "cannot tell", "25 fewer"]),
            (figures(600.0, 10.0, 80.0), ["would help", "fall from 1h to 10m", "30 more"]),
        ] {
            let reason = wording.holds(figures(3600.0, 900.0, 50.0), with).reason;
            assert!(phrases.iter().all(|phrase| reason.contains(phrase)), "{reason}");
        }
    }
}
