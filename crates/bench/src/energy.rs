//! Wasted energy against wait, for polder and each baseline, on the simulated campus.

use anyhow::{Context, Result};
use polder_sim::{Measures, Run, compare, entrants, is_outdone};

use crate::waste::{SEEDS, built_in};

pub fn campus() -> Result<()> {
    let campus = built_in("campus")?;
    let entrants = entrants(&campus);
    let by_seed = SEEDS.map(|seed| compare(&campus, &entrants, (seed, 1), &|_| {}));
    let means = averaged(&by_seed.into_iter().collect::<Result<Vec<_>, _>>()?);
    println!("campus, the mean of seeds {SEEDS:?}");
    print_means(&means);

    let of = |policy: &'static str| means.iter().filter(move |it| it.policy == policy);
    let find = |policy, setting: &str| {
        of(policy).find(|it| it.setting == setting).context("the sweep lacks a standard setting")
    };
    let polder: Vec<&Mean> = of("polder").collect();
    println!("Against Huddersfield's script:");
    print_beside(find("huddersfield", "published")?, &polder);
    print_beside(find("huddersfield", "published, no start delay")?, &polder);
    println!("Against each of rooster's settings that no other beats:");
    let front = of("rooster").filter(|it| !is_outdone(it.point(), of("rooster").map(Mean::point)));
    front.for_each(|rival| print_beside(rival, &polder));

    println!("polder's default alone, against the published settings:");
    let default = [find("polder", "default")?];
    print_beside(find("huddersfield", "published")?, &default);
    print_beside(find("rooster", "published")?, &default);
    println!("polder's default alone, against the least wasteful rooster that is as quick:");
    let as_quick = of("rooster").filter(|it| it.wait_s <= default[0].wait_s);
    match as_quick.min_by(|a, b| a.wasted_kwh.total_cmp(&b.wasted_kwh)) {
        Some(rival) => println!("  {rival}; polder wastes {:.0} kWh", default[0].wasted_kwh),
        None => println!("  rooster has no setting so quick"),
    }
    Ok(())
}

/// One setting's figures over all seeds. Waits are weighted by each seed's number of jobs.
struct Mean {
    policy: &'static str,
    setting: String,
    wasted_kwh: f64,
    total_kwh: f64,
    wait_s: f64,
    wait_p95_s: f64,
    /// Jobs and owners, over all seeds together.
    harmed: u64,
}

impl Mean {
    fn point(&self) -> (f64, f64) {
        (self.wasted_kwh, self.wait_s)
    }
}

impl std::fmt::Display for Mean {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Mean { policy, setting, wasted_kwh, wait_s, .. } = self;
        write!(f, "{policy} ({setting}): {wasted_kwh:.0} kWh at {:.1} min", wait_s / 60.0)
    }
}

fn averaged(by_seed: &[Vec<Run>]) -> Vec<Mean> {
    let average = |(index, first): (usize, &Run)| {
        let all = || by_seed.iter().map(|runs| &runs[index].measures);
        let sum = |figure: fn(&Measures) -> f64| all().map(figure).sum::<f64>();
        let (seeds, jobs) = (by_seed.len() as f64, sum(|it| it.waits.jobs as f64));
        Mean {
            policy: first.policy,
            setting: first.setting.clone(),
            wasted_kwh: sum(|it| it.energy.wasted_kwh) / seeds,
            total_kwh: sum(|it| it.energy.total_kwh) / seeds,
            wait_s: sum(|it| it.waits.wait_mean_s * it.waits.jobs as f64) / jobs,
            wait_p95_s: sum(|it| it.waits.wait_p95_s * it.waits.jobs as f64) / jobs,
            harmed: all().map(|it| it.jobs_killed + it.owners_interrupted).sum(),
        }
    };
    by_seed[0].iter().enumerate().map(average).collect()
}

fn print_means(means: &[Mean]) {
    println!(
        "  {:12} {:48} {:>10} {:>10} {:>10} {:>10} {:>7}",
        "policy", "setting", "wasted", "total", "mean wait", "95%", "harmed"
    );
    for Mean { policy, setting, wasted_kwh, total_kwh, wait_s, wait_p95_s, harmed } in means {
        let (mean, p95) = (wait_s / 60.0, wait_p95_s / 60.0);
        println!(
            "  {policy:12} {setting:48} {wasted_kwh:6.0} kWh {total_kwh:6.0} kWh {mean:6.1} min \
             {p95:6.1} min {harmed:7}"
        );
    }
}

/// Prints the least wasteful of polder's settings that are as quick as a rival.
fn print_beside(rival: &Mean, polder: &[&Mean]) {
    let as_quick = polder.iter().filter(|it| it.wait_s <= rival.wait_s);
    println!("  {rival}");
    match as_quick.min_by(|a, b| a.wasted_kwh.total_cmp(&b.wasted_kwh)) {
        Some(best) => {
            println!("    {best}, {:.2} of that waste", best.wasted_kwh / rival.wasted_kwh)
        }
        None => println!("    polder has no setting so quick"),
    }
}
