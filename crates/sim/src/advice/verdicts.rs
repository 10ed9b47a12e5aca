//! Whether a lever is worth using, and why, in plain words.

use polder_model::{Name, Seconds, System, with_thousands};

use super::{Figures, LeverAdvice};
use crate::Estimate;

/// Smaller gains are not worth a change to the farm.
const LEAST_WAIT_SAVED: f64 = 0.05;
const LEAST_ENERGY_SAVED: f64 = 0.03;
/// Beyond a boot, waits may grow by this share for the sake of sleep.
const MOST_WAIT_ADDED: f64 = 0.25;

pub(super) struct Wording {
    pub counted: Seconds,
    pub currency: Name,
    pub boot_time: Seconds,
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

    /// `spreads` is what is known of the scheduler.
    pub fn packing(
        &self,
        spreads: Option<bool>,
        system: System,
        spread: Figures,
        packed: Figures,
    ) -> LeverAdvice {
        let how = match system {
            System::Htcondor => {
                "keep HTCondor's default NEGOTIATOR_PRE_JOB_RANK, which fills the fullest node first"
            }
            System::Slurm => {
                "take CR_LLN out of SelectTypeParameters, and LLN=YES off the partitions"
            }
        };
        let change = waits(spread, packed);
        let reason = match spreads {
            Some(true) => format!(
                "The scheduler spreads jobs over the nodes, which leaves few of them empty. If it packed them, {change}. To pack, {how}. The other levers are judged as if it did."
            ),
            Some(false) => format!(
                "The scheduler already packs jobs onto few nodes. If it spread them, {}.",
                waits(packed, spread)
            ),
            None => format!(
                "The history does not show whether the scheduler spreads jobs, so it is taken to pack them. If it spreads them, pack them: {change}. To do so, {how}."
            ),
        };
        LeverAdvice {
            lever: "packing",
            is_advised: spreads == Some(true),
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
        let reason = format!(
            "Holds would {}: {}, and {}. They would keep {} more core-hours idle.",
            if is_advised { "help" } else { "not help" },
            waits(without, with),
            change("multi-core jobs' mean wait", without.wide_wait_mean_s, with.wide_wait_mean_s),
            whole(idle),
        );
        LeverAdvice { lever: "holds", is_advised, reason, without: Some(without), with: Some(with) }
    }

    /// `by_timer` is what Slurm's own power saving would do.
    pub fn sleep(&self, without: Figures, with: Figures, by_timer: Option<Figures>) -> LeverAdvice {
        let saved = |figure: fn(&Figures) -> Estimate, with: &Figures| {
            figure(&without).difference(figure(with)).unwrap_or(0.0)
        };
        let (kwh, money) = (
            saved(|figures| figures.total_kwh, &with),
            saved(|figures| figures.electricity_cost, &with),
        );
        let share = kwh / without.total_kwh.mean.max(1e-9);
        let is_advised = share >= LEAST_ENERGY_SAVED && !self.delays(without, with);
        let saving = format!(
            "{} kWh ({:.0}%), {} kg of CO2 and {} {currency}, which is {} {currency} a year",
            whole(kwh),
            100.0 * share,
            whole(saved(|figures| figures.co2_kg, &with)),
            whole(money),
            whole(self.yearly(money)),
            currency = self.currency,
        );
        let mut reason = match (share >= LEAST_ENERGY_SAVED, is_advised) {
            (false, _) => format!(
                "Sleep would not help: nodes are seldom empty, so it would save {:.1}% of the electricity.",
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
                " Slurm's own SuspendTime would save {} kWh, without polder.",
                whole(saved(|figures| figures.total_kwh, &by_timer))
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
                "Renting would not help: {}, and it would cost {cost}.",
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
