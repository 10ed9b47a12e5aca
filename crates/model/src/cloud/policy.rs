//! The `[cloud]` table of the config. With no template in it, the lever rents nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{
    AttributeValue, Budget, Endpoint, HourlyCost, Market, Megabytes, Name, Provider, Rate,
    Resources, Seconds, Share,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudPolicy {
    pub providers: BTreeMap<Name, Provider>,
    pub templates: Vec<WorkerTemplate>,
    pub budget: Budget,
    pub max_cores: Option<u32>,
    /// Jobs that the farm is forecast to start within this time are left to it.
    pub max_wait: Seconds,
    /// How sure polder must be that a job ends within a machine's life.
    pub confidence: Share,
    /// For jobs that declare no run time, and of whose kind too few have ended.
    pub assumed_run_time: Seconds,
    /// What a rented core is taken to send home in an hour.
    pub output_per_core_hour: Megabytes,
    /// The beginnings of the names of the owners whose jobs test workers refuse.
    pub primary_accounts: Vec<Name>,
    /// The first part of every worker's name.
    pub prefix: Name,
    /// How long an orphan, or a worker that has left the pool, is let be.
    pub grace: Seconds,
    /// The first wait after a stock-out, a quota error or a template's failures.
    pub cool_down: Seconds,
    /// So many failed boots or unused machines in a row pause a template.
    pub max_failures: u32,
    pub join: Join,
}

impl Default for CloudPolicy {
    fn default() -> Self {
        Self {
            providers: BTreeMap::new(),
            templates: Vec::new(),
            budget: Budget::default(),
            max_cores: None,
            max_wait: Seconds::minutes(15),
            confidence: Share::percent(99.0),
            assumed_run_time: Seconds::hours(8),
            output_per_core_hour: Megabytes(0),
            primary_accounts: Vec::new(),
            prefix: "polder".into(),
            grace: Seconds::minutes(10),
            cool_down: Seconds::minutes(10),
            max_failures: 3,
            join: Join::default(),
        }
    }
}

impl CloudPolicy {
    /// How often a rented worker reports to the pool, given the time between polder's cycles.
    pub fn heartbeat(interval: Seconds) -> Seconds {
        interval.clamp(Seconds(2), Seconds(60))
    }

    pub fn template(&self, name: &str) -> Option<&WorkerTemplate> {
        self.templates.iter().find(|template| *template.name == *name)
    }

    pub fn shape(&self, template: &str, shape: &str) -> Option<(&WorkerTemplate, &Shape)> {
        let template = self.template(template)?;
        Some((template, template.shapes.iter().find(|it| *it.name() == *shape)?))
    }

    /// `None` if the config lacks a price, which is never taken to mean that it is free.
    pub fn cost(
        &self,
        template: &WorkerTemplate,
        shape: &Shape,
        market: Market,
    ) -> Option<HourlyCost> {
        let prices = &self.providers.get(&template.provider)?.prices;
        let (whole, units) = match market {
            Market::Spot => (shape.spot_price, prices.spot),
            Market::OnDemand => (shape.on_demand_price, prices.on_demand),
        };
        let disk = prices.disk_gib.map(|price| price.usd_per_hour * shape.disk_gib() as f64);
        let output = if template.required { 0.0 } else { self.output_per_core_hour.gib() };
        let egress = prices.egress_gib.0 * output * f64::from(shape.cores);
        if let Some(whole) = whole {
            let (cores, disk) = (whole.usd_per_hour, disk.unwrap_or(0.0));
            return Some(HourlyCost { cores, disk, egress, ..HourlyCost::default() });
        }
        let units = units?;
        let gpu = if shape.gpus == 0 { Rate::default() } else { units.gpu? };
        Some(HourlyCost {
            cores: units.core.usd_per_hour * f64::from(shape.cores),
            memory: units.memory_gib.usd_per_hour * shape.memory.gib(),
            gpus: gpu.usd_per_hour * f64::from(shape.gpus),
            disk: disk?,
            egress,
        })
    }

    /// Takes relative paths to start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.providers.values_mut().for_each(|provider| provider.resolve_paths(folder));
        let ad_files = self.templates.iter_mut().filter_map(|template| template.ad_file.as_mut());
        ad_files.chain(&mut self.join.signing_key).for_each(|path| *path = folder.join(&path));
    }

    pub fn is_primary(&self, owner: &str) -> bool {
        self.primary_accounts.iter().any(|start| owner.starts_with(&**start))
    }
}

/// Machines that are made from one image, and live alike.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerTemplate {
    pub name: Name,
    pub provider: Name,
    pub image: String,
    pub shapes: Vec<Shape>,
    /// It is no worker, but one machine of this name that must run before any worker is rented.
    pub required: bool,
    pub market: Option<Market>,
    /// Once spot machines have been refused for this long, on-demand ones may stand in.
    pub on_demand_after: Option<Seconds>,
    /// The share of spot machines that the cloud takes back in an hour.
    pub preempted_per_hour: Share,
    /// Its cores' speed, where the farm's own have 1.
    pub speed: f64,
    pub boot_time: Seconds,
    pub boot_timeout: Seconds,
    pub idle_time: Seconds,
    pub lifetime: Seconds,
    /// If set, a worker takes jobs only for this long after it joins: about one job a slot.
    pub off_timer: Option<Seconds>,
    /// If set, a worker that is done is stopped, and kept for this long to be started again.
    pub keep_stopped: Option<Seconds>,
    pub slot: Slot,
    /// What the image's workers advertise, for matching.
    pub attributes: BTreeMap<String, AttributeValue>,
    /// The same, as a real worker's saved ad.
    pub ad_file: Option<PathBuf>,
    /// What the site adds to the worker's rule, in the batch system's own language.
    pub start: Option<String>,
    /// Lines for the worker's batch config.
    pub worker_config: String,
    pub startup_hook: String,
    pub shutdown_hook: String,
    pub gcpm_image: Option<GcpmImage>,
    /// Google's machine series for custom types, such as `n2`.
    pub series: Option<String>,
    /// Laid over what the driver sends to create an instance.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Default for WorkerTemplate {
    fn default() -> Self {
        Self {
            name: Name::default(),
            provider: Name::default(),
            image: String::new(),
            shapes: Vec::new(),
            required: false,
            market: None,
            on_demand_after: None,
            preempted_per_hour: Share::percent(3.0),
            speed: 1.0,
            boot_time: Seconds::minutes(3),
            boot_timeout: Seconds::minutes(15),
            idle_time: Seconds::minutes(5),
            lifetime: Seconds::hours(24),
            off_timer: None,
            keep_stopped: None,
            slot: Slot::Partitionable,
            attributes: BTreeMap::new(),
            ad_file: None,
            start: None,
            worker_config: String::new(),
            startup_hook: String::new(),
            shutdown_hook: String::new(),
            gcpm_image: None,
            series: None,
            extra: Default::default(),
        }
    }
}

impl WorkerTemplate {
    /// Budgets look no further ahead than next month.
    pub const LONGEST_LIFETIME: Seconds = Seconds::days(14);

    pub fn market(&self) -> Market {
        self.market.unwrap_or(if self.required { Market::OnDemand } else { Market::Spot })
    }

    /// Its own, and any that may stand in.
    pub fn markets(&self) -> impl Iterator<Item = Market> + use<> {
        [Some(self.market()), self.on_demand_after.map(|_| Market::OnDemand)].into_iter().flatten()
    }

    /// After this long with no job a worker ends itself. polder, if it runs, is there sooner.
    pub fn own_idle_time(&self, interval: Seconds) -> Seconds {
        Seconds(self.idle_time.0.saturating_add(self.boot_time.max(interval * 10).0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// Jobs share the machine.
    Partitionable,
    /// One job has it all.
    Whole,
}

/// One size of machine.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    pub cores: u32,
    pub memory: Megabytes,
    #[serde(default = "default_disk")]
    pub disk: Megabytes,
    #[serde(default)]
    pub gpus: u32,
    pub swap: Option<Megabytes>,
    /// Without it, a custom type of these cores and this memory.
    pub machine_type: Option<Name>,
    pub spot_price: Option<Rate>,
    pub on_demand_price: Option<Rate>,
    pub max: Option<u32>,
    /// How many are kept idle.
    #[serde(default)]
    pub spares: u32,
}

fn default_disk() -> Megabytes {
    Megabytes(50 * 1024)
}

impl Shape {
    /// What is taken to be filled by the image and by logs.
    const SYSTEM_DISK: Megabytes = Megabytes(10 * 1024);

    /// What tells it from its template's other shapes.
    pub fn name(&self) -> Name {
        let custom = || format!("custom-{}-{}", self.cores, self.memory.0).into();
        self.machine_type.clone().unwrap_or_else(custom)
    }

    pub fn disk_gib(&self) -> u64 {
        self.disk.0.div_ceil(1024)
    }

    /// What its jobs can have.
    pub fn room(&self) -> Resources {
        let taken = Self::SYSTEM_DISK.0.saturating_add(self.swap.map_or(0, |swap| swap.0));
        let disk = self.disk.0.saturating_sub(taken).max(1024);
        let [memory_mib, disk_mib] =
            [self.memory.0, disk].map(|it| it.try_into().unwrap_or(u32::MAX));
        Resources { cores: self.cores, memory_mib, disk_mib, gpus: self.gpus }
    }
}

/// What an image that was built for GCPM expects to be told.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GcpmImage {
    pub admin: String,
    pub owner: String,
    pub domain: String,
    /// If set, the worker fetches the pool's password from this bucket, and needs no token.
    pub password_bucket: Option<String>,
}

/// How workers get into the pool.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Join {
    /// As the workers reach it.
    pub collector: Option<Endpoint>,
    /// The key that signs workers' tokens. The collector has it under the same file name.
    pub signing_key: Option<PathBuf>,
    /// The collector's `TRUST_DOMAIN`.
    pub trust_domain: Option<String>,
    /// How long a job waits for a spot worker that has gone silent, before it is requeued.
    pub job_lease: Seconds,
    pub allow_list: Option<AllowList>,
}

impl Default for Join {
    fn default() -> Self {
        Self {
            collector: None,
            signing_key: None,
            trust_domain: None,
            job_lease: Seconds::minutes(5),
            allow_list: None,
        }
    }
}

/// A setting of the collector that polder keeps filled with the workers' addresses.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AllowList {
    pub setting: Name,
    /// Whether the collector sees the workers' external addresses, rather than their internal ones.
    pub external: bool,
    /// Instances or hosts that are always on the list. polder never touches them.
    pub static_workers: Vec<Name>,
}

impl Default for AllowList {
    fn default() -> Self {
        Self { setting: "WNS".into(), external: false, static_workers: Vec::new() }
    }
}
