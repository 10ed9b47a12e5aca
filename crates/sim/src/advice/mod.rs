//! What each lever would save on a site's own history. Settings are chosen on its earlier half, and
//! every figure is of the later half.

mod config;
mod history;
mod limits;
mod placement;
mod prices;
mod verdicts;

use polder_model::{Name, Seconds, System, Timestamp};
use polder_traces::Trace;
use serde::Serialize;

use self::config::Assumptions;
pub use self::history::Unfit;
pub use self::limits::{InflatedLimits, LimitsOf};
pub use self::prices::money_unit;
use self::verdicts::Placements;
pub use self::verdicts::is_unclear;
use crate::{
    Entrant, Estimate, Layout, Levers, Manager, Measures, Setup, SimError, SimulateSettings,
    compare, disagree,
};

/// The ranges of two sets of five replays fail to overlap by chance once in 126 times.
pub const USUAL_REPLAYS: usize = 5;
const TUNING_REPLAYS: usize = 2;
const URGENCIES: [f64; 2] = [0.25, 2.0];
const IDLE_TIMES: [Seconds; 2] = [Seconds::minutes(5), Seconds::minutes(45)];
/// With shorter waits, there is nothing that renting could buy.
const WAIT_WORTH_RENTING: Seconds = Seconds::minutes(15);

/// What is known of a site.
pub struct Question<'a> {
    pub trace: Trace,
    pub farm: Layout,
    pub settings: SimulateSettings,
    /// Whether `settings` are the scheduler's own, so that they tell whether it spreads jobs.
    pub knows_scheduler: bool,
    /// The config's, for their watts, prices, limits and cloud.
    pub levers: &'a Levers,
    /// The TOML that `levers` were read from.
    pub config_text: &'a str,
    pub replays: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum AdviceError {
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error(transparent)]
    Sim(#[from] SimError),
    #[error("no config can be written for this farm: {}. Check its nodes' names and watts", .0.message())]
    Config(#[from] toml::de::Error),
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub scheduler: System,
    pub nodes: usize,
    pub cores: u64,
    pub gpus: u64,
    pub jobs: usize,
    /// The share of the farm that the jobs ask for.
    pub load_pct: f64,
    /// Settings were chosen from the first of these times to the second, and judged from there on.
    pub tuned_from: Timestamp,
    pub judged_from: Timestamp,
    pub judged_until: Timestamp,
    pub replays: usize,
    pub currency: Name,
    /// The mean wait by cores that the history itself has, if it has any.
    pub recorded_wait_by_cores_s: Option<f64>,
    /// The site as it is, simulated.
    pub today: Figures,
    pub levers: Vec<LeverAdvice>,
    /// With all that is advised.
    pub advised: Figures,
    /// Whether sleep is advised, and Slurm's own `SuspendTime` would save as much.
    pub slurm_saves_as_much: bool,
    /// Under backfill, if the history has time limits that are too long.
    pub inflated_limits: Option<InflatedLimits>,
    pub warnings: Vec<String>,
    pub assumptions: Vec<String>,
    pub config: String,
}

#[derive(Debug, Serialize)]
pub struct LeverAdvice {
    /// `packing`, `holds`, `sleep` or `cloud`.
    pub lever: &'static str,
    #[serde(rename = "use")]
    pub is_advised: bool,
    pub reason: String,
    /// Absent where there was nothing to simulate.
    pub without: Option<Figures>,
    pub with: Option<Figures>,
}

/// Over the later half of the history.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Figures {
    pub wait_mean_s: Estimate,
    pub wait_by_cores_s: Estimate,
    pub wide_wait_mean_s: Estimate,
    /// Idle while a job that fitted them waited.
    pub kept_idle_core_hours: Estimate,
    pub total_kwh: Estimate,
    pub co2_kg: Estimate,
    pub electricity_cost: Estimate,
    pub rented_core_hours: Estimate,
    pub rented_usd: Estimate,
}

impl Figures {
    fn of(setup: &Setup, measures: &Measures) -> Self {
        let (waits, energy) = (&measures.waits, measures.energy);
        let figure = |mean, key| Estimate::new(mean, &measures.range, key);
        let core_hours = |percent: f64| {
            percent / 100.0 * setup.farm.cores() as f64 * setup.counted().0 as f64 / 3600.0
        };
        let kept_idle = figure(measures.kept_idle_pct, "kept_idle_pct");
        Self {
            wait_mean_s: figure(waits.wait_mean_s, "wait_mean_s"),
            wait_by_cores_s: figure(waits.wait_by_cores_s, "wait_by_cores_s"),
            wide_wait_mean_s: figure(waits.wide_wait_mean_s, "wide_wait_mean_s"),
            kept_idle_core_hours: Estimate {
                mean: core_hours(kept_idle.mean),
                range: kept_idle.range.map(|range| range.map(core_hours)),
            },
            total_kwh: figure(energy.total_kwh, "total_kwh"),
            co2_kg: figure(energy.co2_kg, "co2_kg"),
            electricity_cost: figure(energy.electricity_cost, "electricity_cost"),
            rented_core_hours: figure(measures.finished_core_hours, "finished_core_hours"),
            rented_usd: figure(measures.rented_usd, "rented_usd"),
        }
    }
}

/// The two halves of a history, and how they are played.
struct Trials<'a> {
    earlier: Setup,
    later: Setup,
    replays: usize,
    progress: &'a (dyn Fn(&str, f64) + Sync),
}

/// `progress` is told what is being tried, and the part of that which has just been done.
pub fn advise(
    question: Question,
    progress: &(dyn Fn(&str, f64) + Sync),
) -> Result<Advice, AdviceError> {
    let Question { trace, farm, mut settings, knows_scheduler, levers, config_text, replays } =
        question;
    let assumed = Assumptions::new(&farm, levers, config_text, settings.boot_time)?;
    let powers = [assumed.power(IDLE_TIMES[0])?, assumed.power(IDLE_TIMES[1])?];
    let own_holds = Levers { holds: levers.holds.clone(), ..Levers::default() };
    let mut setup = Setup::from_trace(trace, farm, &settings, &own_holds)?;
    (setup.levers.power, setup.node_watts) = (powers[0].clone(), assumed.node_watts());
    let halves = history::examine(&setup)?;
    settings.scheduler.system = Some(setup.scheduler.system);
    let is_told = knows_scheduler || settings.scheduler.spreads;
    let spreads = is_told
        .then_some(settings.scheduler.spreads)
        .or_else(|| placement::spreads(setup.trace()?, &setup.farm));
    (setup.scheduler.spreads, settings.scheduler.spreads) = (false, false);
    let (earlier, later) = halves.setups(&setup);
    let mut trials = Trials { earlier, later, replays, progress };
    let wording = verdicts::Wording {
        counted: trials.later.counted(),
        currency: assumed.prices.currency.clone(),
        boot_time: setup.boot_time,
        has_calendars: assumed.has_calendars(),
    };
    let no_lever = setup
        .levers
        .with(|levers| (levers.holds.enabled, levers.power.machines) = (Some(false), Vec::new()));
    let holding = |levers: &Levers, urgency| {
        levers.with(|levers| (levers.holds.enabled, levers.holds.urgency) = (Some(true), urgency))
    };

    let awake = trials.judge_placements("no lever", Manager::default())?;
    let sleepers = powers.map(|power| Levers { power, ..no_lever.clone() });
    let (best, asleep) = if assumed.excludes_all() {
        (0, None)
    } else {
        let best = wording.best_sleep(&trials.tune("sleep", sleepers.clone())?);
        (best, Some(trials.judge_placements("sleep", Manager::polder(sleepers[best].clone()))?))
    };
    let (idle_time, sleeping) = (IDLE_TIMES[best], &sleepers[best]);
    let packing = wording.packing(spreads, setup.scheduler.system, awake, asleep);
    let today = if spreads == Some(true) { awake.spread } else { awake.packed };
    let keeps_spreading = spreads == Some(true) && !packing.is_advised;
    settings.scheduler.spreads = keeps_spreading;
    trials.earlier.scheduler.spreads = keeps_spreading;
    trials.later.scheduler.spreads = keeps_spreading;
    let placed = |both: Placements| if keeps_spreading { both.spread } else { both.packed };
    let (plain, asleep) = (placed(awake), asleep.map(placed));

    let (holds, urgency) = if halves.has_wide_jobs {
        let tried = trials.tune("holds", URGENCIES.map(|urgency| holding(&no_lever, urgency)))?;
        let urgency = URGENCIES[verdicts::best_holds(&tried)];
        (
            wording
                .holds(plain, trials.judge("holds", Manager::polder(holding(&no_lever, urgency)))?),
            urgency,
        )
    } else {
        (
            LeverAdvice::needless(
                "holds",
                "No job is larger than the rest, so none needs cores held for it.",
            ),
            0.0,
        )
    };
    let groups = setup.farm.nodes().iter().filter_map(|node| sleeping.power.group_of(&node.name));
    let idle_timer = groups.map(|group| sleeping.power.machines[group].idle_time).min();
    let by_timer = (setup.scheduler.system == System::Slurm && idle_timer.is_some())
        .then(|| trials.judge("Slurm's idle timer", Manager { idle_timer, ..Manager::default() }))
        .transpose()?;
    let sleep = match asleep {
        Some(asleep) => wording.sleep(plain, asleep, by_timer),
        None => LeverAdvice::needless("sleep", "Your power.exclude keeps every node on."),
    };
    let slurm_saves_as_much = sleep.is_advised
        && asleep
            .zip(by_timer)
            .is_some_and(|(asleep, by_timer)| wording.timer_suffices(plain, asleep, by_timer));
    let cloud = if plain.wait_by_cores_s.mean >= WAIT_WORTH_RENTING.0 as f64 {
        let renting = no_lever.with(|levers| levers.cloud = assumed.cloud.clone());
        wording.cloud(plain, trials.judge("renting", Manager::polder(renting))?, levers.has_cloud())
    } else {
        LeverAdvice::needless("cloud", "Jobs hardly wait, so rented machines would buy nothing.")
    };

    let advised = match [&holds, &sleep].map(|lever| lever.with.filter(|_| lever.is_advised)) {
        [Some(_), Some(_)] => {
            trials.judge("all together", Manager::polder(holding(sleeping, urgency)))?
        }
        [holds, sleep] => holds.or(sleep).unwrap_or(plain),
    };
    let recorded = trials.later.recorded_waits().map(|waits| waits.wait_by_cores_s);
    let mut warnings = [halves.warnings.clone(), assumed.warnings(halves.from)].concat();
    warnings.extend(
        recorded
            .filter(|recorded| disagree(*recorded, today.wait_by_cores_s.mean))
            .map(|recorded| verdicts::disagreement(recorded, today)),
    );
    Ok(Advice {
        scheduler: setup.scheduler.system,
        nodes: setup.farm.nodes().len(),
        cores: setup.farm.cores(),
        gpus: setup.farm.gpus(),
        jobs: halves.jobs,
        load_pct: 100.0 * halves.load,
        tuned_from: halves.from,
        judged_from: halves.middle,
        judged_until: halves.until,
        replays,
        currency: assumed.prices.currency.clone(),
        recorded_wait_by_cores_s: recorded,
        today,
        advised,
        slurm_saves_as_much,
        inflated_limits: limits::examine(&trials, today, spreads == Some(true))?,
        warnings,
        assumptions: assumed.sentences(cloud.with.is_some()),
        config: assumed.config(
            holds.is_advised.then_some(urgency),
            sleep.is_advised.then_some(idle_time),
            &settings,
        ),
        levers: vec![packing, holds, sleep, cloud],
    })
}

impl Trials<'_> {
    fn tune<const N: usize>(
        &self,
        lever: &str,
        settings: [Levers; N],
    ) -> Result<Vec<Figures>, SimError> {
        self.play(
            &format!("settings for {lever}"),
            &self.earlier,
            &settings.map(Manager::polder),
            TUNING_REPLAYS,
        )
    }

    fn judge(&self, what: &str, manager: Manager) -> Result<Figures, SimError> {
        Ok(self.play(what, &self.later, &[manager], self.replays)?[0])
    }

    fn judge_placements(&self, what: &str, manager: Manager) -> Result<Placements, SimError> {
        let mut spreading = self.later.clone();
        spreading.scheduler.spreads = true;
        let packed = self.judge(what, manager.clone())?;
        let what = format!("{what}, with jobs spread");
        Ok(Placements {
            packed,
            spread: self.play(&what, &spreading, &[manager], self.replays)?[0],
        })
    }

    fn play(
        &self,
        what: &str,
        setup: &Setup,
        managers: &[Manager],
        replays: usize,
    ) -> Result<Vec<Figures>, SimError> {
        let entrant = |manager: &Manager| Entrant {
            policy: "",
            setting: String::new(),
            manager: manager.clone(),
        };
        let entrants: Vec<_> = managers.iter().map(entrant).collect();
        let plays = (entrants.len() * replays) as f64;
        (self.progress)(what, 0.0);
        let runs =
            compare(setup, &entrants, (1, replays), &|part| (self.progress)(what, part / plays))?;
        Ok(runs.iter().map(|run| Figures::of(setup, &run.measures)).collect())
    }
}

impl LeverAdvice {
    fn needless(lever: &'static str, reason: &str) -> Self {
        Self { lever, is_advised: false, reason: reason.into(), without: None, with: None }
    }
}
