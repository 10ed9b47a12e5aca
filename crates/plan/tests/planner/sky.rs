//! A cloud that a test works by hand, beside a [`World`]. Its templates are of node class 1.

use std::ops::{Deref, DerefMut};

use polder_model::{
    Action, CannotHold, Demand, Instance, InstanceState, Listing, Name, Node, NotRented, Offer,
    RentOrder, RentedWorker, Resources, Seconds, Timestamp,
};
use polder_plan::Plan;

use crate::world::World;

pub struct Sky {
    world: World,
    pub instances: Vec<Instance>,
    pub orders: Vec<RentOrder>,
    /// Whether the cloud answers.
    pub is_listed: bool,
    /// When the pool last heard from its rented workers, if not just now.
    pub heard_at: Option<Timestamp>,
}

impl Deref for Sky {
    type Target = World;
    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Sky {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

pub const SHAPE: &str = "shapes = [{ cores = 1, memory = '8GiB', spot_price = '$1/h' }]";

impl Sky {
    /// With no farm, and one template `w` of the provider `p`.
    pub fn new(cloud_keys: &str, template_keys: &str) -> Self {
        let mut world = World::new(8, &[]);
        world.withdraw("narrow");
        Self::beside(world, cloud_keys, template_keys)
    }

    pub fn beside(mut world: World, cloud_keys: &str, template_keys: &str) -> Self {
        let text = format!(
            "providers.p.prices.egress_gib = 0.1\n{cloud_keys}\n[[templates]]\nname = 'w'\nprovider = 'p'\n{template_keys}"
        );
        world.policy.cloud = toml::from_str(&text).expect("the config is valid");
        let offer =
            |shape: &polder_model::Shape| Offer { class: 1, total: shape.room(), fixed_slot: None };
        world.snapshot.cloud.offers = world
            .policy
            .cloud
            .templates
            .iter()
            .map(|template| template.shapes.iter().map(offer).collect())
            .collect();
        Self { world, instances: Vec::new(), orders: Vec::new(), is_listed: true, heard_at: None }
    }

    /// Jobs that match both the farm and the templates.
    pub fn wait(&mut self, owner: &str, request: Resources, count: u64) -> &mut Demand {
        let demand = self.world.queue(owner, request, count);
        demand.fits = [0, 1].into_iter().collect();
        demand
    }

    /// Brings the clouds' and the pool's views up to date.
    pub fn look(&mut self) {
        let (now, snapshot) = (self.world.now, &mut self.world.snapshot);
        self.instances.sort_by(|a, b| a.name.cmp(&b.name));
        let listing =
            Listing { provider: "p".into(), taken_at: now, instances: self.instances.clone() };
        snapshot.cloud.listings = self.is_listed.then_some(listing).into_iter().collect();
        snapshot.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let rented = snapshot.nodes.iter().enumerate().filter(|(_, node)| node.class == 1);
        let worker = |(node, it): (usize, &Node)| RentedWorker {
            name: it.name.clone(),
            node,
            heard_at: self.heard_at.unwrap_or(now),
            speed: 1.0,
            ..RentedWorker::default()
        };
        snapshot.cloud.workers = rented.map(worker).collect();
    }

    /// Plans and checks. Orders make running instances, and the rest is obeyed at once.
    #[track_caller]
    pub fn cycle(&mut self) -> Plan {
        self.look();
        let plan = self.world.cycle();
        for decision in &plan.decisions {
            let name = decision.action.node();
            match &decision.action {
                Action::Rent(order) => {
                    self.instances.retain(|instance| instance.name != *name);
                    self.add(name, true);
                    self.orders.push(RentOrder::clone(order));
                }
                Action::StopInstance(_) => self.set_state(name, InstanceState::Stopped),
                Action::DeleteInstance(_) => {
                    self.instances.retain(|instance| instance.name != *name);
                    self.leave(name);
                }
                _ => {}
            }
        }
        plan
    }

    /// Every action of so many minutes, in words.
    #[track_caller]
    pub fn minutes(&mut self, minutes: i64) -> Vec<String> {
        let until = self.now + Seconds::minutes(minutes);
        let mut said = Vec::new();
        while self.now < until {
            said.extend(crate::world::actions(&self.cycle()));
        }
        said
    }

    pub fn add(&mut self, name: &str, is_ours: bool) {
        let internal_address = Some([10, 0, 0, self.instances.len() as u8 + 1].into());
        let (name, state) = (Name::from(name), InstanceState::Running);
        self.instances.push(Instance {
            id: name.clone(),
            name,
            state,
            is_ours,
            internal_address,
            ..Instance::default()
        });
    }

    pub fn set_state(&mut self, name: &str, state: InstanceState) {
        self.instances
            .iter_mut()
            .filter(|instance| *instance.name == *name)
            .for_each(|it| it.state = state);
        self.leave(name);
    }

    /// Puts a machine into the pool, with a job of this owner's if there is one.
    pub fn join(&mut self, name: &Name, owner: Option<&str>) {
        let total = Resources::new(1, 8192);
        self.leave(name);
        self.snapshot.nodes.push(Node {
            name: name.clone(),
            class: 1,
            total,
            free: total,
            barrier: Some(CannotHold::Rented),
            ..Node::default()
        });
        let node = self.snapshot.nodes.len() - 1;
        owner.into_iter().for_each(|owner| self.start(node, owner, Resources::new(1, 0)));
    }

    pub fn leave(&mut self, name: &str) {
        self.snapshot.nodes.retain(|node| *node.name != *name);
    }

    pub fn name(&self, order: usize) -> Name {
        self.orders[order].machine.clone()
    }

    pub fn why_not(&self, plan: &Plan, owner: &str) -> Option<NotRented> {
        let is_theirs = |demand: usize| {
            *self.snapshot.job_classes[self.snapshot.demand[demand].class as usize].owner == *owner
        };
        plan.outcomes
            .iter()
            .filter(|outcome| is_theirs(outcome.demand))
            .find_map(|it| it.not_rented.clone())
    }
}
