//! Checks the `[power]` table for what no single key shows, and makes its paths whole.

use std::path::Path;

use polder_model::{Mistake, Name, PowerPolicy, Seconds};

pub fn validate(power: &PowerPolicy) -> Result<(), Mistake> {
    let require = Mistake::unless;
    let calendars = |names: &[Name], place: &str| {
        names.iter().try_for_each(|name| {
            let message = format!("there is no calendar {name:?}; add [power.calendars.{name}]");
            require(power.calendars.contains_key(name), place, &message)
        })
    };
    let timeouts = Seconds(1)..=Seconds::minutes(10);
    require(timeouts.contains(&power.timeout), "timeout", "must be from 1s to 10m")?;
    require(power.silent_after >= Seconds(1), "silent_after", "must be at least 1s")?;
    require(power.wake.max_tries >= 1, "wake.max_tries", "must be at least 1")?;
    for (position, tariff) in power.tariffs.iter().enumerate() {
        calendars(&tariff.during, &format!("tariffs.{position}.during"))?;
        require(
            !tariff.during.is_empty() || position + 1 == power.tariffs.len(),
            &format!("tariffs.{position}"),
            "a tariff without `during` always applies, so it must be the last",
        )?;
    }
    for (position, group) in power.machines.iter().enumerate() {
        let at = |key: &str| format!("machines.{position}.{key}");
        let message = "a group needs `names`, such as [\"lab-*\"]; no other machine is managed";
        require(!group.names.is_empty(), &at("names"), message)?;
        require(group.boot_timeout >= Seconds(1), &at("boot_timeout"), "must be at least 1s")?;
        calendars(&group.stay_awake, &at("stay_awake"))?;
        calendars(&group.no_sleep, &at("no_sleep"))?;
        calendars(&group.no_wake, &at("no_wake"))?;
        polder_power::validate(group).map_err(|message| Mistake { place: at(""), message })?;
        for (number, personality) in group.personalities.iter().enumerate() {
            let at = |key: &str| at(&format!("personalities.{number}.{key}"));
            let is_first =
                group.personalities[..number].iter().all(|it| it.name != personality.name);
            require(
                is_first && !personality.name.is_empty(),
                &at("name"),
                "each needs its own name",
            )?;
            require(
                !personality.attributes.is_empty(),
                &at("attributes"),
                "a personality needs `attributes` to be known by, such as { OpSys = \"LINUX\" }",
            )?;
            calendars(&personality.required_during, &at("required_during"))?;
        }
    }
    Ok(())
}

pub fn resolve_paths(power: &mut PowerPolicy, folder: &Path) {
    power.resolve_driver_paths(folder);
    let personalities = power.machines.iter_mut().flat_map(|group| &mut group.personalities);
    let ad_files = personalities.filter_map(|personality| personality.ad_file.as_mut());
    ad_files.chain(&mut power.inventory_files).for_each(|path| *path = folder.join(&path));
}
