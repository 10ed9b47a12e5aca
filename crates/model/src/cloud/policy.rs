//! The `[cloud]` table of the config. With no template in it, the lever rents nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AttributeValue, Budget, Driver, Endpoint, HourlyCost, Market, Megabytes, Name, Provider, Rate,
    Resources, Seconds, Share,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CloudPolicy {
    /// Each is one account at one cloud.
    pub providers: BTreeMap<Name, Provider>,
    /// Machines that are made from one image, and live alike. With none, nothing is rented.
    pub templates: Vec<WorkerTemplate>,
    /// Limits on spending, over periods of UTC.
    pub budget: Budget,
    /// Over all workers, without required machines.
    pub max_cores: Option<u32>,
    /// Jobs that the farm should start within this are left to it.
    pub max_wait: Seconds,
    /// How sure polder must be that a job ends in a worker's life, from 90% to 99.9%.
    #[schemars(extend("default" = "99%"))]
    pub confidence: Share,
    /// On the farm's cores, for jobs with no forecast and no `PolderRunTime`.
    pub assumed_run_time: Seconds,
    /// What a rented core is taken to send home in an hour.
    #[schemars(extend("default" = "0MiB"))]
    pub output_per_core_hour: Megabytes,
    /// Up to 20 beginnings of the owners' names that test workers refuse. It needs `max_cores` or a
    /// budget.
    #[schemars(length(max = 20))]
    pub primary_accounts: Vec<Name>,
    /// The start of each worker's name.
    pub prefix: Name,
    /// How long an orphan, or a worker that has left the pool, is let be.
    pub grace: Seconds,
    /// The first wait after a stock-out, a quota error or a template's failures.
    pub cool_down: Seconds,
    /// Failed boots or unused machines in a row that pause a template.
    #[schemars(range(min = 1))]
    pub max_failures: u32,
    /// How workers get into an HTCondor pool.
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

    /// Of each of a template's offers that has a price.
    pub fn costs(&self, template: &WorkerTemplate) -> impl Iterator<Item = HourlyCost> {
        template.offers().filter_map(|(shape, market)| self.cost(template, shape, market))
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

    /// Fills in what depends on a template's provider: OpenStack has no spot market.
    pub fn fill_defaults(&mut self) {
        for template in &mut self.templates {
            let driver = self.providers.get(&template.provider).and_then(|it| it.driver);
            if driver == Some(Driver::Openstack) {
                template.market.get_or_insert(Market::OnDemand);
            }
        }
    }

    /// Takes relative paths to start at `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.providers.values_mut().for_each(|provider| provider.resolve_paths(folder));
        let ad_files = self.templates.iter_mut().filter_map(|template| template.ad_file.as_mut());
        ad_files.chain(&mut self.join.signing_key_file).for_each(|path| *path = folder.join(&path));
    }

    pub fn is_primary(&self, owner: &str) -> bool {
        self.primary_accounts.iter().any(|start| owner.starts_with(&**start))
    }
}

/// Machines that are made from one image, and live alike.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["name", "provider", "shapes"]))]
pub struct WorkerTemplate {
    /// Small letters, digits and dashes.
    pub name: Name,
    /// The name of one of `cloud.providers`.
    pub provider: Name,
    /// What its machines boot from.
    ///
    /// Required, except with the `command` driver.
    pub image: String,
    /// Its sizes of machine.
    pub shapes: Vec<Shape>,
    /// It is no worker, but one [machine that workers need](cloud.md#other-kinds-of-machine), of
    /// this name and one shape. It must run before any worker is rented.
    pub required: bool,
    /// A required machine is always on demand.
    ///
    /// Default: `"spot"`, but `"on_demand"` on OpenStack.
    pub market: Option<Market>,
    /// How long spot must have been refused before on-demand machines stand in.
    ///
    /// Default: never.
    pub on_demand_after: Option<Seconds>,
    /// The share of spot machines that the cloud takes back in an hour, until polder has
    /// [learned](cloud.md#what-polder-learns) it.
    #[schemars(extend("default" = "3%"))]
    pub preempted_per_hour: Share,
    /// Of its cores, where the farm's have 1, until polder has learned it.
    #[schemars(range(min = 0.01, max = 100))]
    pub speed: f64,
    /// How long a boot usually takes, until polder has learned it.
    pub boot_time: Seconds,
    /// How long a boot may take.
    pub boot_timeout: Seconds,
    /// How long a worker is kept with no job.
    ///
    /// Default: learned, from 5 to 20 minutes.
    pub idle_time: Option<Seconds>,
    /// A worker takes the jobs that should end this long after its order; at most 14 days.
    pub lifetime: Seconds,
    /// How much longer a worker may live while a job still runs, up to 14 days in all.
    ///
    /// Default: as long as `lifetime`.
    pub overtime: Option<Seconds>,
    /// One-shot: how long a worker takes jobs after it joins, for about one job a slot.
    pub off_timer: Option<Seconds>,
    /// How long an idle worker is kept stopped, to be started again.
    pub keep_stopped: Option<Seconds>,
    /// `"whole"` is for one job at a time.
    pub slot: Slot,
    /// What the image advertises, for matching only.
    pub attributes: BTreeMap<String, AttributeValue>,
    /// A worker's saved `condor_status -long`, for matching only.
    pub ad_file: Option<PathBuf>,
    /// A ClassAd expression added to `START`, without `$(MACRO)`s.
    pub start: Option<String>,
    /// HTCondor config, up to 64 KiB.
    pub worker_config: String,
    /// Shell text for a machine's start, up to 64 KiB.
    pub startup_hook: String,
    /// Shell text for a machine's end, up to 64 KiB.
    pub shutdown_hook: String,
    /// For [GCPM's images](gcpm.md#images-built-for-gcpm).
    pub gcpm_image: Option<GcpmImage>,
    /// Google's series for custom types, such as `n2`.
    pub series: Option<String>,
    /// Further [fields of the instance](cloud-drivers.md), laid over what the driver sends.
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
            idle_time: None,
            lifetime: Seconds::hours(24),
            overtime: None,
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
    /// The least and the most that an idle worker is kept, where `idle_time` is not set.
    pub const LEARNED_IDLE_TIMES: [Seconds; 2] = [Seconds::minutes(5), Seconds::minutes(20)];

    /// With all its overtime.
    pub fn longest_life(&self) -> Seconds {
        let overtime = self.overtime.unwrap_or(self.lifetime).0.max(0);
        Seconds(self.lifetime.0.saturating_add(overtime)).min(Self::LONGEST_LIFETIME)
    }

    pub fn market(&self) -> Market {
        self.market.unwrap_or(if self.required { Market::OnDemand } else { Market::Spot })
    }

    /// Each shape in its own market, and in any that may stand in.
    pub fn offers(&self) -> impl Iterator<Item = (&Shape, Market)> {
        let markets = [Some(self.market()), self.on_demand_after.map(|_| Market::OnDemand)];
        markets
            .into_iter()
            .flatten()
            .flat_map(|it| self.shapes.iter().map(move |shape| (shape, it)))
    }

    /// After this long with no job a worker ends itself. polder, if it runs, is there sooner.
    pub fn own_idle_time(&self, interval: Seconds) -> Seconds {
        let kept = self.idle_time.unwrap_or(Self::LEARNED_IDLE_TIMES[1]);
        Seconds(kept.0.saturating_add(self.boot_time.max(interval * 10).0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// Jobs share the machine.
    Partitionable,
    /// One job has it all.
    Whole,
}

/// One size of machine.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    /// The machine's cores.
    pub cores: u32,
    /// The machine's memory.
    pub memory: Megabytes,
    /// The machine's disk.
    #[serde(default = "default_disk")]
    #[schemars(extend("default" = "50GiB"))]
    pub disk: Megabytes,
    /// The machine's GPUs.
    #[serde(default)]
    pub gpus: u32,
    /// A swap file on the disk.
    pub swap: Option<Megabytes>,
    /// The cloud's name for it. Required for `ec2`, and for `openstack`, where it is the flavour.
    ///
    /// Default: a custom type.
    pub machine_type: Option<Name>,
    /// For the whole spot machine, to which `disk_gib` is added.
    ///
    /// Default: from the provider's `prices`.
    pub spot_price: Option<Rate>,
    /// For the whole on-demand machine, to which `disk_gib` is added.
    ///
    /// Default: from the provider's `prices`.
    pub on_demand_price: Option<Rate>,
    /// The most machines of this shape.
    pub max_machines: Option<u32>,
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
        Resources { disk_mib, gpus: self.gpus, ..Resources::new(self.cores, memory_mib) }
    }
}

/// What an image that was built for GCPM expects to be told.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GcpmImage {
    /// The image's `ADMIN`.
    pub admin: String,
    /// The image's `OWNER`.
    pub owner: String,
    /// The image's `DOMAIN`.
    pub domain: String,
    /// The worker fetches the pool's password from this bucket, and needs no token.
    pub password_bucket: Option<String>,
}

/// How workers get into the pool.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Join {
    /// `HOST` or `HOST:PORT`, as workers reach it.
    ///
    /// Required.
    pub collector: Option<Endpoint>,
    /// The file of the key that signs workers' tokens, named as on the collector and not `POOL`.
    ///
    /// Required, unless all workers use a `password_bucket`.
    pub signing_key_file: Option<PathBuf>,
    /// The collector's `TRUST_DOMAIN`.
    ///
    /// Required, unless all workers use a `password_bucket`.
    pub trust_domain: Option<String>,
    /// How long a job waits for a spot worker that has vanished, before it is requeued.
    pub job_lease: Seconds,
    /// Giving this table turns on a list of the workers' addresses at the collector.
    pub allow_list: Option<AllowList>,
}

impl Default for Join {
    fn default() -> Self {
        Self {
            collector: None,
            signing_key_file: None,
            trust_domain: None,
            job_lease: Seconds::minutes(5),
            allow_list: None,
        }
    }
}

/// A setting of the collector that polder keeps filled with the workers' addresses.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AllowList {
    /// The collector's setting to fill.
    pub setting: Name,
    /// Whether to list external addresses, in place of internal ones.
    pub external: bool,
    /// Instances, hosts or addresses that are always listed. polder never touches them.
    pub static_workers: Vec<Name>,
}

impl Default for AllowList {
    fn default() -> Self {
        Self { setting: "WNS".into(), external: false, static_workers: Vec::new() }
    }
}
