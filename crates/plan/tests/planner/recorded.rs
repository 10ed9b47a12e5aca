//! Each small farm in `tests/plans` must get the plan that is recorded beside it. After a change
//! that is meant, run this with `POLDER_RECORD=1`, and read the difference.
#![allow(clippy::disallowed_methods, reason = "the test reads its inputs")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use polder_model::{HoldPolicy, Node, NodeClasses, Resources, Seconds};
use polder_plan::starts;
use serde::Deserialize;

use crate::world::World;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Farm {
    holds: HoldPolicy,
    /// Each owner is a group and an account.
    weights: BTreeMap<String, f64>,
    run_times: BTreeMap<String, Seconds>,
    nodes: Vec<Alike>,
    queue: Vec<Alike>,
}

/// Nodes or jobs.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Alike {
    count: Option<u32>,
    cores: Option<u32>,
    gib: Option<u32>,
    gpus: u32,
    running: Vec<Alike>,
    owner: String,
    nodes: Option<u32>,
    waited: Seconds,
    matches: Option<bool>,
}

impl Alike {
    fn size(&self) -> Resources {
        let cores = self.cores.unwrap_or(1);
        Resources { gpus: self.gpus, ..Resources::new(cores, self.gib.unwrap_or(2 * cores) * 1024) }
    }

    fn each(all: &[Self]) -> impl Iterator<Item = &Self> {
        all.iter().flat_map(|alike| std::iter::repeat_n(alike, alike.count.unwrap_or(1) as usize))
    }
}

fn world_of(farm: Farm) -> World {
    let mut world = World::new(1, &[]);
    world.withdraw("narrow");
    world.policy.holds = farm.holds;
    for (index, node) in Alike::each(&farm.nodes).enumerate() {
        let (name, total) = (format!("n{index}").into(), node.size());
        world.snapshot.nodes.push(Node { name, total, free: total, ..Node::default() });
        Alike::each(&node.running).for_each(|job| world.start(index, &job.owner, job.size()));
    }
    for jobs in &farm.queue {
        let since = world.now - jobs.waited;
        let demand = world.queue(&jobs.owner, jobs.size(), jobs.count.unwrap_or(1).into());
        (demand.span.nodes, demand.waiting_since) = (jobs.nodes.unwrap_or(1), since);
        if jobs.matches == Some(false) {
            demand.fits = NodeClasses::default();
        }
    }
    world.share_by_owner(&Vec::from_iter(
        farm.weights.iter().map(|(name, weight)| (&**name, *weight)),
    ));
    world.snapshot.job_classes.iter_mut().for_each(|class| class.group = class.owner.clone());
    let classes = world.snapshot.job_classes.clone().into_iter();
    world.teach_classes(
        classes.filter_map(|class| Some((farm.run_times.get(&*class.owner).copied()?, class))),
    );
    world
}

fn plan_in_words(world: &mut World) -> String {
    let plan = world.cycle();
    let starts =
        starts(&world.snapshot, &plan, &world.forecasts, &world.policy, world.snapshot.taken_at);
    let fates = plan.outcomes.iter().zip(starts).map(|(outcome, start)| {
        let class =
            &world.snapshot.job_classes[world.snapshot.demand[outcome.demand].class as usize];
        let start = start.map(|start| format!(", to start {}", start.of_all())).unwrap_or_default();
        format!("{} of {}{start}: {}\n", outcome.count, class.owner, outcome.fate)
    });
    let backfill = plan.memory.holds().flat_map(|(node, hold)| {
        hold.backfill.iter().map(move |rule| {
            format!(
                "{} may backfill {node}, leaving {} cores\n",
                rule.class.owner, rule.leave_cores
            )
        })
    });
    let decisions = plan.decisions.iter().map(|decision| format!("{decision}\n"));
    decisions.chain(backfill).chain(fates).collect()
}

#[test]
fn each_farm_gets_its_recorded_plan() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plans")).unwrap();
    let mut inputs = Vec::from_iter(files.map(|file| file.unwrap().path()));
    inputs.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    assert!(!inputs.is_empty());
    for input in inputs {
        let farm = toml::from_str(&fs::read_to_string(&input).unwrap()).unwrap();
        let (plan, record) = (plan_in_words(&mut world_of(farm)), input.with_extension("txt"));
        if std::env::var_os("POLDER_RECORD").is_some() {
            fs::write(&record, &plan).unwrap();
        }
        assert_eq!(plan, fs::read_to_string(&record).unwrap_or_default(), "{}", input.display());
    }
}
