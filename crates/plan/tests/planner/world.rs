//! A farm that a test sets up by hand. Plans are checked, and their holds take effect at once.

use polder_model::{
    Action, Demand, FinishedJob, Hold, HoldPolicy, JobClass, Node, OfferedJob, PendingReason,
    Policy, Priorities, Resources, RunningJob, Seconds, SeenDowntimes, SeenHold, Snapshot,
    Timestamp,
};
use polder_plan::{Forecasts, Memory, Plan, check, plan, show_downtimes};

pub struct World {
    pub snapshot: Snapshot,
    pub memory: Memory,
    pub forecasts: Forecasts,
    pub policy: Policy,
    pub now: Timestamp,
}

pub fn cores(cores: u32) -> Resources {
    Resources::new(cores, cores * 2048)
}

impl World {
    /// Nodes `n0`, `n1` and so on, with these cores free and single-core jobs on the rest. More
    /// such jobs wait. No limit but the defaults applies.
    pub fn new(node_cores: u32, free: &[u32]) -> Self {
        assert!(free.len() <= 10, "names must sort as positions do");
        let now = Timestamp(1_800_000_000);
        let mut world = World {
            snapshot: Snapshot { taken_at: now, ..Snapshot::default() },
            memory: Memory::default(),
            forecasts: Forecasts::default(),
            policy: Policy {
                owner: "us".into(),
                interval: Seconds(30),
                holds: HoldPolicy::default(),
                power: Default::default(),
                cloud: Default::default(),
                drains: Default::default(),
            },
            now,
        };
        for (index, free) in free.iter().enumerate() {
            let total = cores(node_cores);
            let name = format!("n{index}");
            world.snapshot.nodes.push(Node {
                name: name.into(),
                total,
                free: total,
                ..Node::default()
            });
            (*free..node_cores).for_each(|_| world.start(index, "narrow", cores(1)));
        }
        world.queue("narrow", cores(1), 500);
        world
    }

    pub fn without_limits(mut self) -> Self {
        self.policy.holds.max_idle_cores = "100%".parse().ok();
        self.policy.holds.max_wide_share = "100%".parse().ok();
        self
    }

    /// Makes each owner who has a job an account, with this weight or else with 1.
    pub fn share_by_owner(&mut self, weights: &[(&str, f64)]) {
        let Snapshot { shares, job_classes, .. } = &mut self.snapshot;
        *shares = Default::default();
        for JobClass { owner, .. } in job_classes.iter() {
            let weight = weights
                .iter()
                .find(|(name, _)| *name == &**owner)
                .map_or(1.0, |(_, weight)| *weight);
            let known = shares.accounts.iter().position(|account| account.name == *owner);
            let account =
                known.map_or_else(|| shares.add(owner.clone(), None, weight), |at| at as u32);
            shares.of_class.push(account);
        }
    }

    /// As on Slurm and PBS.
    pub fn closing_nodes_whole(mut self) -> Self {
        self.snapshot.nodes.iter_mut().for_each(|node| node.closes_whole = true);
        self
    }

    pub fn class(&mut self, owner: &str, cores: u32) -> u32 {
        let class = JobClass { owner: owner.into(), cores, ..JobClass::default() };
        let classes = &mut self.snapshot.job_classes;
        classes.iter().position(|it| *it == class).unwrap_or_else(|| {
            classes.push(class);
            classes.len() - 1
        }) as u32
    }

    /// Sets how many such jobs wait, and returns their group. Single-core jobs come last in line.
    pub fn queue(&mut self, owner: &str, request: Resources, count: u64) -> &mut Demand {
        let class = self.class(owner, request.cores);
        let demand = &mut self.snapshot.demand;
        let position =
            demand.iter().position(|demand| demand.class == class).unwrap_or_else(|| {
                let fits = [0].into_iter().collect();
                demand.push(Demand {
                    class,
                    request,
                    fits,
                    waiting_since: self.now,
                    standing: Priorities {
                        job_priority: (request != cores(1)).into(),
                        ..Priorities::default()
                    },
                    ..Demand::default()
                });
                demand.len() - 1
            });
        demand[position].count = count;
        &mut demand[position]
    }

    pub fn withdraw(&mut self, owner: &str) {
        let classes = &self.snapshot.job_classes;
        self.snapshot.demand.retain(|demand| &*classes[demand.class as usize].owner != owner);
    }

    pub fn start(&mut self, node: usize, owner: &str, size: Resources) {
        let class = Some(self.class(owner, size.cores));
        let node = &mut self.snapshot.nodes[node];
        assert!(size.fits_in(node.free), "the story starts a job that does not fit");
        node.free -= size;
        node.running.push(RunningJob { class, size, started: self.now, ..RunningJob::default() });
    }

    /// Ends the oldest `count` jobs of this width on a node.
    pub fn end(&mut self, node: usize, width: u32, count: usize) {
        let node = &mut self.snapshot.nodes[node];
        for _ in 0..count {
            let position = node.running.iter().position(|job| job.size.cores == width);
            node.free += node.running.remove(position.expect("such a job runs")).size;
        }
    }

    /// Teaches the forecasts that an owner's jobs run for about this long.
    pub fn teach(&mut self, lessons: &[(&str, u32, Seconds)]) {
        self.teach_classes(lessons.iter().map(|(owner, cores, run_time)| {
            (*run_time, JobClass { owner: (*owner).into(), cores: *cores, ..JobClass::default() })
        }));
    }

    pub fn teach_classes(&mut self, lessons: impl Iterator<Item = (Seconds, JobClass)>) {
        let mut jobs = Vec::new();
        for (run_time, class) in lessons {
            let spread = (0..200).map(|step| Seconds(run_time.0 * (160 + step * 2 / 5) / 200));
            jobs.extend(spread.map(|run_time| FinishedJob {
                class: class.clone(),
                ended: self.now,
                run_time,
            }));
        }
        self.forecasts
            .learn_history(&jobs, &Snapshot { taken_at: self.now, ..Snapshot::default() });
    }

    pub fn plan_only(&self) -> Plan {
        let mut snapshot = self.snapshot.clone();
        show_downtimes(&mut snapshot, &self.memory, self.now);
        plan(&snapshot, &self.memory, &self.forecasts, &self.policy, self.now)
    }

    /// Plans, checks, acts, and lets one interval pass.
    #[track_caller]
    pub fn cycle(&mut self) -> Plan {
        let plan = self.plan_only();
        assert_eq!(check(&self.snapshot, &self.memory, &plan, &self.policy, self.now), []);
        for decision in &plan.decisions {
            let Some(index) = self.snapshot.node_index(decision.action.node()) else { continue };
            let seen = &mut self.snapshot.nodes[index].hold;
            match &decision.action {
                Action::Hold { hold, .. } => {
                    *seen = Some(SeenHold { owner: "us".into(), until: hold.until })
                }
                Action::Release { .. } => *seen = None,
                _ => {}
            }
        }
        self.memory = plan.memory.clone();
        for node in &mut self.snapshot.nodes {
            let downtimes = self.memory.downtimes().of(&node.name).to_vec();
            node.downtimes =
                (!downtimes.is_empty()).then(|| SeenDowntimes { owner: "us".into(), downtimes });
        }
        self.now = self.now + self.policy.interval;
        plan
    }

    /// Every action of the next cycles, in words.
    #[track_caller]
    pub fn cycles(&mut self, count: usize) -> Vec<String> {
        (0..count).flat_map(|_| actions(&self.cycle())).collect()
    }

    /// Each held node with its reserved cores, as `n0:8`.
    pub fn held(&self) -> Vec<String> {
        self.memory.holds().map(|(node, hold)| format!("{node}:{}", hold.reserve.cores)).collect()
    }

    pub fn hold(&self, node: &str) -> &Hold {
        self.memory.holds().find(|(name, _)| &***name == node).expect("the node is held").1
    }

    /// The fates of an owner's waiting jobs.
    pub fn fates(&self, plan: &Plan, owner: &str) -> Vec<(u64, PendingReason)> {
        let owner_of = |demand: usize| {
            &*self.snapshot.job_classes[self.snapshot.demand[demand].class as usize].owner
        };
        let theirs = plan.outcomes.iter().filter(|outcome| owner_of(outcome.demand) == owner);
        theirs.map(|outcome| (outcome.count, outcome.fate.clone())).collect()
    }
}

pub fn actions(plan: &Plan) -> Vec<String> {
    plan.decisions.iter().map(|decision| decision.action.to_string()).collect()
}

pub const NOTHING: [&str; 0] = [];

/// Whether a node under this hold takes an ordinary job of one node.
pub fn admits(hold: &Hold, free: Resources, in_blocks: Resources, request: Resources) -> bool {
    let class = &JobClass::default();
    hold.admits(
        free,
        in_blocks,
        OfferedJob { request, class, is_preemptable: false, has_several_nodes: false },
    )
}
