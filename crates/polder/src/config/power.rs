//! Checks the `[power]` table for what no single key shows, and makes its paths whole.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use polder_model::{CapPeriod, Mistake, Name, PowerPolicy, Seconds};

use super::Config;
use crate::files::read_text;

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
    for (position, cap) in power.caps.iter().enumerate() {
        let at = |key: &str| format!("caps.{position}.{key}");
        calendars(&cap.during, &at("during"))?;
        let by_calendar = (cap.max_watts.is_some(), !cap.during.is_empty());
        let message = "a cap needs either `max_watts` and `during`, or a `file`";
        require(by_calendar == (cap.file.is_none(), cap.file.is_none()), &at(""), message)?;
        let message = "a cap needs a group of [[power.machines]] that has `watts`, and that polder puts to sleep";
        require(
            power.machines.iter().any(|group| {
                group.watts.is_some() && group.sleep != polder_model::SleepDriver::Site
            }),
            &at(""),
            message,
        )?;
        let unmanaged = power.unmanaged_watts.unwrap_or(0.0);
        let message = format!(
            "this is less than the {unmanaged} W that the unmanaged machines draw; raise it, or correct power.unmanaged_watts"
        );
        require(cap.max_watts.is_none_or(|most| most >= unmanaged), &at("max_watts"), &message)?;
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
    let tables = power.caps.iter_mut().filter_map(|cap| cap.file.as_mut());
    ad_files
        .chain(tables)
        .chain(&mut power.inventory_files)
        .for_each(|path| *path = folder.join(&path));
}

impl Config {
    /// The rows of every cap's table, as they are now.
    pub fn cap_table(&self) -> Result<Vec<CapPeriod>, String> {
        let read = |file: &std::path::PathBuf| -> Result<Vec<CapPeriod>> {
            let text = read_text(file)?.replace("\r\n", "\n").replace('\r', "\n");
            polder_formats::caps::read(&text, &TimeZone::system())
                .with_context(|| file.display().to_string())
        };
        let tables: Result<Vec<_>> =
            self.power.caps.iter().filter_map(|cap| cap.file.as_ref()).map(read).collect();
        tables.map(|tables| tables.concat()).map_err(|error| format!("{error:#}"))
    }
}
