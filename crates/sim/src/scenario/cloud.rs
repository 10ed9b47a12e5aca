//! Checks a scenario's `[cloud]`, which needs prices but no driver.

use polder_model::CloudPolicy;

use super::{Validation, require};
use crate::Fault;

/// Bounds the time that a run takes.
const MAX_RENTED_CORES: u32 = 100_000;

pub(super) fn validate(cloud: &CloudPolicy, faults: &[Fault]) -> Validation {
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
        let is_priced = |(shape, market): (&polder_model::Shape, _)| {
            shape.cores > 0 && cloud.cost(template, shape, market).is_some()
        };
        require(
            !template.shapes.is_empty() && template.offers().all(is_priced),
            &key,
            "needs shapes, each with cores, and a price in each market that it may use",
        )?;
    }
    let zones = cloud.providers.values().flat_map(|provider| provider.zones()).count();
    for (number, fault) in (1..).zip(faults) {
        let exists = fault.zone.is_none_or(|zone| (1..=zones).contains(&zone));
        let key = format!("fault {number}, zone");
        require(exists, &key, "is not a zone of the provider; they count from 1")?;
    }
    Ok(())
}
