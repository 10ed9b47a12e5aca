//! A farm with a cloud beside it, and perhaps machines that sleep: for the cloud lever, and for all
//! levers at once.

mod baseline;
mod chaos;
mod crash;
mod drivers;
mod manager;
mod meter;
mod provider;
mod run;
mod site;
mod sleepers;
mod sweep;
mod view;

pub use baseline::{Gcpm, SeparateTools};
pub use chaos::with_random_faults;
pub use manager::{Levers, Manager};
pub use meter::Measures;
pub use run::{Moment, Run, compare, simulate};
pub(crate) use sleepers::Sleepers;
pub use sweep::{entrants, standard_entrants};

use crate::scenario::require;
use crate::{Scenario, ScenarioError};

/// Bounds the time that a run takes.
const MAX_RENTED_CORES: u32 = 100_000;

pub(crate) fn validate(scenario: &Scenario) -> Result<(), ScenarioError> {
    let Some(cloud) = &scenario.cloud else {
        return require(
            scenario.sleepers.is_none(),
            "sleepers",
            "needs a [cloud]; for power alone, start from campus",
        );
    };
    let is_bounded = cloud.max_cores.is_some_and(|cores| cores <= MAX_RENTED_CORES);
    require(is_bounded, "cloud.max_cores", "must be set, to at most 100,000")?;
    require(cloud.providers.len() == 1, "cloud.providers", "must have one provider")?;
    require(
        cloud.templates.iter().any(|template| !template.required),
        "cloud.templates",
        "must have a template of workers",
    )?;
    for template in &cloud.templates {
        let key = format!("template {:?}", template.name);
        let is_sound = cloud.providers.contains_key(&template.provider)
            && (0.01..=100.0).contains(&template.speed)
            && template.lifetime <= polder_model::WorkerTemplate::LONGEST_LIFETIME
            && template.boot_time < template.boot_timeout
            && template.boot_timeout < template.lifetime;
        require(
            is_sound,
            &key,
            "needs its provider, a speed from 0.01 to 100, and boot_time < boot_timeout < lifetime <= 14d",
        )?;
        let is_priced = |shape: &polder_model::Shape| {
            shape.cores > 0
                && template.markets().all(|it| cloud.cost(template, shape, it).is_some())
        };
        require(
            !template.shapes.is_empty() && template.shapes.iter().all(is_priced),
            &key,
            "needs shapes, each with cores, and a price in each market that it may use",
        )?;
    }
    let zones = cloud.providers.values().flat_map(|provider| provider.zones()).count();
    for (number, fault) in (1..).zip(&scenario.faults) {
        let exists = fault.zone.is_none_or(|zone| (1..=zones).contains(&zone));
        let key = format!("fault {number}, zone");
        require(exists, &key, "is not a zone of the provider; they count from 1")?;
    }
    let has_nodes = |it: &Sleepers| it.nodes <= scenario.farm.nodes().len();
    require(
        scenario.sleepers.as_ref().is_none_or(has_nodes),
        "sleepers.nodes",
        "must be at most the farm's nodes",
    )
}
