//! The format of `/etc/ethers`: a MAC address, then a host name or an IP address.

use std::path::Path;

use polder_model::{ListedMachine, Mac, Reach};

use super::{Entry, InventoryError, Place, cells};

pub fn read<'a>(file: &'a Path, text: &str) -> Result<Vec<Entry<'a>>, InventoryError> {
    let entry = |(line, text)| {
        let place = Place { file, line };
        Ok(Entry { place, machine: machine(text).map_err(|cause| place.error(cause))? })
    };
    lines(text).map(entry).collect()
}

/// The numbered lines that are not empty, without their comments.
pub fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    let contents = text.lines().map(|line| line.split('#').next().unwrap_or(line).trim());
    (1..).zip(contents).filter(|(_, line)| !line.is_empty())
}

/// Whether a line is meant as an entry, even if its MAC address has a slip in it.
pub fn is_entry(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or(line);
    let has_groups = first.matches([':', '-']).count() >= 4 && !first.contains([',', ';']);
    has_groups || first.parse::<Mac>().is_ok()
}

fn machine(line: &str) -> Result<ListedMachine, String> {
    let words: Vec<_> = line.split_whitespace().take(3).collect();
    let [mac, name] = words[..] else {
        return Err(format!("{line:?} is not a MAC address followed by one name or IP address"));
    };
    let mac = mac.parse::<Mac>().map_err(|error| error.to_string())?;
    let reach = Reach { mac: Some(mac), address: name.parse().ok(), bmc: None };
    Ok(ListedMachine { name: cells::name(name)?, reach, ..Default::default() })
}
