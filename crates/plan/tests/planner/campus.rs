//! Machines that a test sleeps, wakes and gives jobs by hand, with every plan checked.

use polder_model::{
    Action, CannotHold, Demand, Mac, Machine, MachineState, Name, Node, Offer, PendingReason,
    Personality, Presence, Reach, Resources, RunningJob, Seconds, Timestamp,
};
use polder_plan::Plan;

use crate::world::{World, actions};

pub const BOOT: Seconds = Seconds::minutes(4);

pub struct Campus {
    pub world: World,
    pub pcs: Vec<Pc>,
    /// Whether the scheduler starts the jobs that fit.
    pub schedules: bool,
}

#[derive(Clone, Default)]
pub struct Pc {
    pub name: Name,
    pub size: Resources,
    pub personality: usize,
    pub is_awake: bool,
    pub is_dead: bool,
    pub has_person: bool,
    pub may_hide_person: bool,
    pub closed_by: Option<Name>,
    pub up_at: Option<Timestamp>,
    pub jobs: Vec<RunningJob>,
    pub mac: Option<Mac>,
}

impl Pc {
    fn free(&self) -> Resources {
        self.size - self.jobs.iter().map(|job| job.size).sum()
    }

    fn is_vacant(&self) -> bool {
        self.is_awake && self.jobs.is_empty() && !self.has_person
    }
}

impl Campus {
    /// `config` is the `[power]` table. A node's class is its personality.
    pub fn new(config: &str) -> Self {
        let mut world = World::new(1, &[]);
        world.withdraw("narrow");
        world.policy.interval = Seconds(60);
        world.policy.power = toml::from_str(config).expect("the config is valid");
        Self { world, pcs: Vec::new(), schedules: true }
    }

    pub fn add(&mut self, prefix: &str, count: usize, size: Resources, is_awake: bool) {
        self.pcs.extend((0..count).map(|number| Pc {
            name: format!("{prefix}{number:0width$}", width = (count - 1).to_string().len()).into(),
            size,
            is_awake,
            mac: Some(Mac([2; 6])),
            ..Pc::default()
        }));
        self.pcs.sort_by(|a, b| a.name.cmp(&b.name));
    }

    pub fn queue(&mut self, owner: &str, request: Resources, count: u64) -> &mut Demand {
        self.world.queue(owner, request, count)
    }

    pub fn observe(&mut self) {
        let World { snapshot, policy, now, .. } = &mut self.world;
        let holds: Vec<_> = snapshot.nodes.drain(..).map(|node| (node.name, node.hold)).collect();
        snapshot.machines.clear();
        snapshot.demand.retain(|demand| demand.count > 0);
        for pc in &mut self.pcs {
            pc.is_awake |= pc.up_at.take_if(|at| *at <= *now).is_some();
            let draining = pc.closed_by.clone().map(|reason| CannotHold::Draining { reason });
            let in_use = pc.has_person.then(|| CannotHold::Closed { state: "Owner".into() });
            let presence = pc.is_awake.then(|| Presence {
                nodes: vec![snapshot.nodes.len()],
                heard_at: *now,
                busy_at: None,
                has_person: pc.has_person,
                may_hide_person: pc.may_hide_person,
                closed_by: pc.closed_by.clone().filter(|owner| &**owner != "admin"),
            });
            snapshot.nodes.extend(pc.is_awake.then(|| Node {
                name: pc.name.clone(),
                class: pc.personality as u32,
                total: pc.size,
                free: pc.free(),
                running: pc.jobs.clone(),
                barrier: draining.or(in_use),
                hold: holds.iter().find(|it| it.0 == pc.name).and_then(|it| it.1.clone()),
                ..Node::default()
            }));
            let Some(group) = policy.power.group_of(&pc.name) else { continue };
            let personalities = policy.power.machines[group].personalities.len().max(1) as u32;
            let offers = |class| vec![Offer { class, total: pc.size, fixed_slot: None }];
            snapshot.machines.push(Machine {
                name: pc.name.clone(),
                group,
                reach: Reach { mac: pc.mac, ..Reach::default() },
                personalities: (0..personalities)
                    .map(|it| Personality { offers: offers(it) })
                    .collect(),
                personality: pc.personality,
                presence,
                idle_watts: None,
            });
        }
    }

    /// Plans, checks, acts, schedules, and lets a minute pass.
    #[track_caller]
    pub fn cycle(&mut self) -> Plan {
        self.observe();
        let now = self.world.now;
        let plan = self.world.cycle();
        for action in plan
            .decisions
            .iter()
            .map(|decision| &decision.action)
            .filter(|it| it.lever() == polder_model::Lever::Power)
        {
            let pc = self.pcs.iter_mut().find(|pc| pc.name == *action.node()).expect("it exists");
            match action {
                Action::CloseMachine { .. } => pc.closed_by = Some("us".into()),
                Action::Reopen { .. } => pc.closed_by = None,
                Action::Wake(_) if pc.is_dead || pc.is_awake => {}
                Action::Wake(_) => pc.up_at = pc.up_at.or(Some(now + BOOT)),
                _ => {
                    assert!(pc.is_vacant() && pc.closed_by.as_deref() == Some("us"), "{action}");
                    pc.is_awake = false;
                    if let Action::Switch(order) = action {
                        pc.personality = usize::from(order.personality.as_deref() == Some("linux"));
                        (pc.up_at, pc.closed_by) = (Some(now + BOOT), None);
                    }
                }
            }
        }
        if self.schedules {
            self.schedule();
        }
        plan
    }

    fn schedule(&mut self) {
        let is_open = |pc: &&mut Pc| pc.is_awake && pc.closed_by.is_none() && !pc.has_person;
        for pc in self.pcs.iter_mut().filter(is_open) {
            for demand in &mut self.world.snapshot.demand {
                let size = demand.request;
                while demand.count > 0
                    && demand.fits.contains(pc.personality as u32)
                    && size.fits_in(pc.free())
                {
                    demand.count -= 1;
                    let (class, started) = (Some(demand.class), self.world.now);
                    pc.jobs.push(RunningJob { class, size, started, ..RunningJob::default() });
                }
            }
        }
    }

    /// Every action of the next minutes, as `3: wake pc1`. Closing goes with what follows it.
    #[track_caller]
    pub fn minutes(&mut self, count: usize) -> Vec<String> {
        let mut all = Vec::new();
        for minute in 0..count {
            let actions = actions(&self.cycle()).into_iter().filter(|it| !it.starts_with("close"));
            all.extend(actions.map(|action| format!("{minute}: {action}")));
        }
        all
    }

    pub fn waiting(&self) -> u64 {
        self.world.snapshot.demand.iter().map(|demand| demand.count).sum()
    }

    #[track_caller]
    pub fn fates(&mut self, owner: &str) -> Vec<(u64, PendingReason)> {
        self.observe();
        self.world.fates(&self.world.plan_only(), owner)
    }

    #[track_caller]
    pub fn state(&mut self, index: usize) -> MachineState {
        self.observe();
        self.world.plan_only().machines.swap_remove(index).state
    }
}
