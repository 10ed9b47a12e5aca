//! What it costs to empty nodes for a downtime, a roll or a power cap, beside tuned rivals.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use polder_model::{Seconds, System};
use polder_process::on_every_core;
use polder_sim::{
    Drainer, Levers, Manager, NextNode, Scenario, Setup, Works, WorksOutcome, play_works,
};
use polder_traces::read_trace;

use crate::{fairness, workloads};

/// Half of them, since each rival is tuned afresh on each. Caps were tuned on the first half.
pub fn held_out(part: &str) -> Range<u64> {
    let first = workloads::HELD_OUT.start + if part == "cap" { 10 } else { 0 };
    first..first + 10
}

const BACKLOGS: &str = include_str!("../../sim/scenarios/backlogs.toml");
/// The shortest of 8 hours, a day and 3 days that each class's jobs keep to.
const DECLARED: [(&str, &str); 4] =
    [("short", "8h"), ("medium", "3d"), ("long", "3d"), ("wide", "1d")];
const CAP_SHARE: f64 = 0.6;
/// For each core of a machine: asleep, idle, and what a job adds.
const WATTS: [f64; 3] = [0.3, 4.0, 8.0];
/// Each halves the range in which a rival's best setting lies.
const TUNING_STEPS: u32 = 7;

struct Case {
    name: String,
    setup: Setup,
    seed: u64,
    /// Between two downtimes.
    every: Seconds,
}

fn cases(part: &str, seeds: Range<u64>, traces: &Path) -> Result<Vec<Case>> {
    let of_scenario = |name: String, text: &str, seed| -> Result<Case> {
        let setup = Setup::from_scenario(Scenario::parse(text)?, &Levers::default());
        let setup =
            setup.counting(Seconds::days(4), Seconds::days(if part == "roll" { 24 } else { 13 }));
        Ok(Case { name, setup, seed, every: Seconds::days(4) })
    };
    let declared = DECLARED.iter().fold(BACKLOGS.to_owned(), |text, (owner, limit)| {
        text.replace(
            &format!("owner = \"{owner}\","),
            &format!("owner = \"{owner}\", time_limit = \"{limit}\","),
        )
    });
    let mut cases = vec![
        of_scenario("backlogs".into(), BACKLOGS, seeds.start)?,
        of_scenario("backlogs, with limits".into(), &declared, seeds.start)?,
    ];
    for seed in seeds {
        cases.push(of_scenario(format!("workload {seed}"), &workloads::scenario(seed), seed)?);
    }
    for (file, farm) in fairness::TRACES.into_iter().step_by(2).filter(|_| traces.is_dir()) {
        let mut setup = fairness::setup(read_trace(&traces.join(file))?, farm)?;
        setup.scheduler.system = System::Htcondor;
        let days = (setup.counted().0 / 86_400).min(130);
        let setup = setup.counting(Seconds::days(days / 6), Seconds::days(days));
        cases.push(Case {
            name: file.split('-').next().unwrap_or(file).into(),
            setup,
            seed: 1,
            every: Seconds::days(21),
        });
    }
    Ok(cases)
}

/// `part` is `downtime`, `roll` or `cap`.
pub fn run(part: &str, seeds: Range<u64>, traces: &Path) -> Result<()> {
    let play = match part {
        "downtime" => downtime,
        "roll" => roll,
        _ => cap,
    };
    println!("{part}: idle core-hours of polder and of the best rival, and their ratio");
    let cases = cases(part, seeds, traces)?;
    let ratios = on_every_core(&cases, |case| -> Result<f64> {
        let (own, rival, words) = play(case).with_context(|| case.name.clone())?;
        // A farm with room to spare loses nothing either way.
        let ratio = if rival < 1.0 { "-".into() } else { format!("{:.2}", own / rival) };
        println!("{:>22} {own:9.0} {rival:9.0} {ratio:>6}  {words}", case.name);
        Ok(own / rival)
    });
    let ratios: Vec<f64> = ratios.into_iter().collect::<Result<_>>()?;
    let generated = cases.iter().zip(ratios).filter(|(case, _)| case.name.starts_with("workload"));
    workloads::print_summary(generated.map(|(_, ratio)| ratio).collect());
    Ok(())
}

/// One setup under each manager. Holds are off, so that only the draining differs.
struct Contest<'a> {
    setup: &'a Setup,
    seed: u64,
    works: Works,
    /// The cores that the scheduler leaves idle by itself.
    usual_idle: f64,
}

impl<'a> Contest<'a> {
    fn new(setup: &'a Setup, seed: u64, works: Works) -> Result<Self> {
        let usual_idle = play_works(setup, &Manager::default(), seed)?.idle_core_hours;
        Ok(Self { setup, seed, works, usual_idle })
    }

    fn play(&self, manager: Manager) -> Result<WorksOutcome> {
        let outcome =
            play_works(self.setup, &Manager { works: Some(self.works), ..manager }, self.seed)?;
        ensure!(outcome.jobs_killed == 0, "a job was killed");
        Ok(WorksOutcome { idle_core_hours: outcome.idle_core_hours - self.usual_idle, ..outcome })
    }

    fn polder(&self) -> Result<WorksOutcome> {
        self.play(Manager::polder(
            self.setup.levers.with(|levers| levers.holds.enabled = Some(false)),
        ))
    }

    fn rival(&self, drainer: Drainer) -> Result<WorksOutcome> {
        self.play(Manager { drainer: Some(drainer), ..Manager::default() })
    }

    /// The fewest idle core-hours of any setting that is good enough, with that setting. A higher one
    /// is more cautious.
    fn tune(
        &self,
        range: Range<f64>,
        drainer: impl Fn(f64) -> Drainer,
        is_good: impl Fn(&WorksOutcome) -> bool,
    ) -> Result<Option<(f64, f64)>> {
        let (mut low, mut high, mut best) = (range.start, range.end, None);
        for _ in 0..TUNING_STEPS {
            let middle = (low * high).sqrt();
            let outcome = self.rival(drainer(middle))?;
            if is_good(&outcome) {
                high = middle;
                best = best
                    .filter(|(idle, _)| *idle < outcome.idle_core_hours)
                    .or(Some((outcome.idle_core_hours, middle)));
            } else {
                low = middle;
            }
        }
        Ok(best)
    }
}

fn hours(hours: f64) -> Seconds {
    Seconds((hours * 3600.0) as i64)
}

fn downtime(case: &Case) -> Result<(f64, f64, String)> {
    let notice = Seconds(case.every.0 - Seconds::days(1).0);
    let contest =
        Contest::new(&case.setup, case.seed, Works::Downtimes { every: case.every, notice })?;
    let own = contest.polder()?;
    let is_good = |rival: &WorksOutcome| rival.overruns <= own.overruns;
    let fixed = |ahead| Drainer::FixedTime { ahead: hours(ahead), nodes: usize::MAX };
    let fixed = contest.tune(2.0..notice.0 as f64 / 3000.0, fixed, is_good)?;
    let declared = contest.tune(0.03..1.1, |share| Drainer::DeclaredTime { share }, is_good)?;
    let best = match fixed.into_iter().chain(declared).map(|(idle, _)| idle).reduce(f64::min) {
        Some(idle) => idle,
        // With more jobs overrunning than under polder, it has the benefit of the doubt.
        None => contest.rival(Drainer::DeclaredTime { share: 1.0 })?.idle_core_hours,
    };
    let show = |tuned: Option<(f64, f64)>| {
        tuned.map_or("never".into(), |(idle, at)| format!("{idle:.0} at {at:.2}"))
    };
    Ok((
        own.idle_core_hours,
        best,
        format!(
            "{} overran; hours ahead {}; share of declared {}",
            own.overruns,
            show(fixed),
            show(declared)
        ),
    ))
}

fn roll(case: &Case) -> Result<(f64, f64, String)> {
    let max = case.setup.farm().nodes().len().div_ceil(10) as u32;
    let contest = Contest::new(&case.setup, case.seed, Works::Roll { max })?;
    let own = contest.polder()?;
    let orders =
        [NextNode::ByName, NextNode::FewestJobs, NextNode::YoungestJobs, NextNode::OldestJobs];
    let rivals: Vec<_> = orders
        .into_iter()
        .map(|next| contest.rival(Drainer::OneByOne(next)))
        .collect::<Result<_>>()?;
    let best = rivals
        .iter()
        .min_by(|a, b| a.idle_core_hours.total_cmp(&b.idle_core_hours))
        .context("there are rivals")?;
    let took =
        |outcome: &WorksOutcome| outcome.took.map_or(f64::INFINITY, |time| time.0 as f64 / 3600.0);
    let quickest = rivals.iter().map(took).fold(f64::INFINITY, f64::min);
    let words = format!(
        "{max} at once; took {:.1} h, that rival {:.1} h, the quickest {quickest:.1} h",
        took(&own),
        took(best)
    );
    Ok((own.idle_core_hours, best.idle_core_hours, words))
}

fn cap(case: &Case) -> Result<(f64, f64, String)> {
    let mut setup = case.setup.clone();
    let (nodes, [asleep, idle, busy]) = (setup.farm().nodes(), WATTS);
    let mut config = format!(
        "calendars.evening = {{ time_zone = 'UTC', hours = ['16:00-20:00'] }}\ncaps = [{{ max_watts = {}, during = ['evening'] }}]\n",
        CAP_SHARE * (idle + busy) * setup.farm().cores() as f64
    );
    for alike in nodes.chunk_by(|a, b| a.size.cores == b.size.cores) {
        let (names, cores) =
            (Vec::from_iter(alike.iter().map(|node| &*node.name)), f64::from(alike[0].size.cores));
        let watts = format!(
            "{{ asleep = {}, idle = {}, per_busy_core = {busy} }}",
            asleep * cores,
            idle * cores
        );
        config += &format!(
            "[[machines]]\nnames = {names:?}\nsleep = 'command'\nidle_time = '999d'\nwatts = {watts}\n"
        );
    }
    let count = nodes.len();
    setup.levers.power = toml::from_str(&config)?;
    let contest = Contest::new(&setup, case.seed, Works::Caps)?;
    let own = contest.polder()?;
    // A thousandth of what the cap allows counts as met.
    let allowed_kwh =
        CAP_SHARE * (idle + busy) * setup.farm().cores() as f64 * setup.counted().0 as f64
            / 6.0
            / 3.6e6;
    let is_good =
        |rival: &WorksOutcome| rival.kwh_over_caps <= own.kwh_over_caps.max(allowed_kwh / 1000.0);
    let mut best = (f64::INFINITY, 0.0, 0);
    for share in [0.42, 0.46, 0.52, 0.6, 0.75, 1.0] {
        let nodes = (share * count as f64).ceil() as usize;
        let tuned = contest.tune(
            0.1..24.0,
            |ahead| Drainer::FixedTime { ahead: hours(ahead), nodes },
            is_good,
        )?;
        best = tuned
            .filter(|(idle, _)| *idle < best.0)
            .map_or(best, |(idle, ahead)| (idle, ahead, nodes));
    }
    let over = 100.0 * own.kwh_over_caps / allowed_kwh;
    Ok((
        own.idle_core_hours,
        best.0,
        format!(
            "{over:.2}% over the cap; the rival closes {} of {count} nodes {:.1} h ahead",
            best.2, best.1
        ),
    ))
}
