//! The drivers, against fake clouds, moto and OpenStack. All run where there is no network but loopback.

mod config;
mod contract;
mod dialects;
mod ending;
mod gcpm;
mod guard;
mod moto;
mod openstack;

use std::path::Path;

use polder_cloud::Clouds;
use polder_control::{Cloud, Enrolment, WorkerCommands};
use polder_lab::{Dialect, FakeCloud, wait_for};
use polder_model::{
    Action, CloudError, CloudPolicy, Instance, InstanceRef, InstanceState, RentOrder, Role, Seconds,
};
use polder_process::{Clock, SystemClock};
use tempfile::TempDir;

const OWNER: &str = "polder-0123456789ab";

struct AnyPool;

impl Enrolment for AnyPool {
    fn commands(&self, order: &RentOrder) -> Result<WorkerCommands, String> {
        Ok(WorkerCommands { run: format!("join {}", order.request_id), stop: "leave".into() })
    }
}

/// The drivers of a config with the provider `it`, a template `worker` and a required `cache`.
struct Rig {
    clouds: Clouds,
    policy: CloudPolicy,
    zones: [&'static str; 2],
    orders: u32,
}

fn config(dialect: Dialect, provider_keys: &str, template_keys: &str) -> String {
    let (image, kind) = match dialect {
        Dialect::Ec2 => ("ami-12c6146b", ", machine_type = 'c5.large'"),
        Dialect::OpenStack => ("worker", ", machine_type = 'm1.small'"),
        _ => ("worker", ""),
    };
    let common = format!(
        "provider = 'it'\nimage = '{image}'\nshapes = [{{ cores = 2, memory = '4GiB'{kind} }}]"
    );
    format!(
        "max_cores = 10\njoin = {{ collector = 'cm', signing_key_file = 'key', trust_domain = 'cm' }}\n\
         [providers.it]\nzones = {:?}\nmax_calls_per_second = 100\n{provider_keys}\n\
         [[templates]]\nname = 'cache'\nrequired = true\n{common}\n\
         [[templates]]\nname = 'worker'\n{common}\n{template_keys}\n",
        dialect.zones()
    )
}

fn fake(dialect: Dialect) -> (FakeCloud, TempDir) {
    let folder = TempDir::new().expect("a temporary folder");
    (FakeCloud::start(dialect, folder.path(), Path::new("/")), folder)
}

/// A state folder that cannot be written.
const NO_STATE: &str = "/dev/null";

impl Rig {
    fn new(dialect: Dialect, config: &str) -> Self {
        Self::with_state(dialect, config, Path::new(NO_STATE))
    }

    fn with_state(dialect: Dialect, config: &str, state_dir: &Path) -> Self {
        let policy: CloudPolicy = toml::from_str(config).expect("the config is valid");
        assert_eq!(polder_cloud::validate(&policy), Ok(()));
        let clouds = Clouds::new(&policy, AnyPool, state_dir, Default::default())
            .expect("it has all it needs");
        Self { clouds: clouds.patient(), policy, zones: dialect.zones(), orders: 0 }
    }

    fn on(dialect: Dialect, fake: &FakeCloud) -> Self {
        Self::new(dialect, &config(dialect, &fake.provider_keys, ""))
    }

    fn order(&mut self, machine: &str) -> RentOrder {
        let now = SystemClock.now();
        self.orders += 1;
        let worker = RentOrder {
            machine: machine.into(),
            provider: "it".into(),
            zone: self.zones[0].into(),
            template: "worker".into(),
            shape: self.policy.templates[usize::from(machine != "cache")].shapes[0].name(),
            request_id: format!("00000000-0000-4000-8000-{:012}", self.orders).into(),
            ordered_at: now,
            join_by: now + Seconds::minutes(15),
            ends_at: Some(now + Seconds::hours(2)),
            ..RentOrder::default()
        };
        let market = polder_model::Market::OnDemand;
        match machine {
            "cache" => RentOrder {
                template: "cache".into(),
                role: Role::Required,
                ends_at: None,
                market,
                ..worker
            },
            _ => worker,
        }
    }

    fn send(&mut self, order: &RentOrder) {
        self.clouds.begin(OWNER, &Action::Rent(order.clone().into()));
    }

    /// Orders a machine, and waits until it is listed.
    fn rent(&mut self, machine: &str) -> RentOrder {
        let order = self.order(machine);
        self.send(&order);
        self.wait_until(|listed| listed.iter().any(|it| &*it.name == machine));
        order
    }

    fn rent_and_boot(&mut self, machine: &str) -> Instance {
        self.rent(machine);
        self.wait_for_state(machine, InstanceState::Running)
    }

    #[track_caller]
    fn wait_for_state(&mut self, machine: &str, state: InstanceState) -> Instance {
        let is_it = |it: &Instance| &*it.name == machine && it.state == state;
        self.wait_until(|listed| listed.iter().any(is_it)).into_iter().find(is_it).expect("it is")
    }

    fn list(&mut self) -> Result<Vec<Instance>, CloudError> {
        self.clouds.begin_listing(OWNER, SystemClock.now());
        self.clouds.listings().remove(0).1.map(|listing| listing.instances)
    }

    #[track_caller]
    fn wait_until(&mut self, holds: impl Fn(&[Instance]) -> bool) -> Vec<Instance> {
        let mut listed = Vec::new();
        wait_for("the list to change", 60, || {
            listed = self.list().expect("it can be listed");
            assert_eq!(self.clouds.failures(), []);
            holds(&listed)
        });
        listed
    }

    /// A failure may show only after a listing.
    #[track_caller]
    fn failure(&mut self) -> CloudError {
        let mut failures = Vec::new();
        wait_for("the order to fail", 60, || {
            let _ = self.list();
            failures = self.clouds.failures();
            !failures.is_empty()
        });
        assert_eq!(failures.len(), 1);
        failures.remove(0).1
    }

    fn tell(&mut self, action: fn(InstanceRef) -> Action, instance: &Instance) {
        let Instance { name, zone, id, .. } = instance.clone();
        self.clouds.begin(
            OWNER,
            &action(InstanceRef { machine: name, provider: "it".into(), zone, ids: vec![id] }),
        );
    }
}
