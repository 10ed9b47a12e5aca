//! Reads the values in a table's cells.

use std::net::IpAddr;

use polder_model::{Endpoint, Name, is_host_name};

/// Whether a cell only says that nothing is known.
pub fn is_blank(cell: &str) -> bool {
    ["", "-", "--", "\u{2013}", "\u{2014}", "?", "n/a", "#n/a", "na", "none", "null", "unknown"]
        .iter()
        .any(|blank| cell.eq_ignore_ascii_case(blank))
}

pub fn name(cell: &str) -> Result<Name, String> {
    let name = cell.strip_suffix('.').unwrap_or(cell);
    // Digits and dots alone are an address with a slip in it.
    let is_numeric =
        name.contains('.') && name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if is_host_name(name) && (!is_numeric || name.parse::<IpAddr>().is_ok()) {
        return Ok(name.into());
    }
    Err(format!("{cell:?} is not a host name or an IP address; write it as the pool knows it"))
}

pub fn address(cell: &str) -> Result<IpAddr, String> {
    cell.parse().map_err(|_| format!("{cell:?} is not an IP address such as 192.0.2.17"))
}

/// A spreadsheet often holds the link to the controller's web page.
pub fn controller(cell: &str) -> Result<Name, String> {
    let address = cell.strip_prefix("https://").unwrap_or(cell).trim_end_matches('/');
    name(&address.parse::<Endpoint>().map_err(|error| error.to_string())?.host)?;
    Ok(address.into())
}

pub fn count(cell: &str) -> Result<u32, String> {
    match number(cell)? {
        count if count.fract() == 0.0 && count <= 1e6 => Ok(count as u32),
        _ => Err(format!("{cell:?} is not a whole number up to a million")),
    }
}

pub fn watts(cell: &str) -> Result<f64, String> {
    let (figure, unit) = split_unit(cell);
    match (number(figure)?, unit.as_str()) {
        (watts @ ..=1e6, "" | "w" | "watt" | "watts") => Ok(watts),
        _ => Err(format!("{cell:?} is not a number of watts")),
    }
}

pub fn memory_mib(cell: &str, title_unit: Option<f64>) -> Result<u32, String> {
    let (figure, unit) = split_unit(cell);
    let bytes = if unit.is_empty() { title_unit } else { unit_bytes(&unit) }.ok_or_else(|| {
        format!(
            "{cell:?} has no known unit; write it as in \"16 GB\", or title the column \
             \"Memory (GB)\" or \"Memory (MB)\""
        )
    })?;
    match (number(figure)? * bytes / f64::from(1 << 20)).round() {
        mib @ 128.0..=1e8 => Ok(mib as u32),
        mib => Err(format!("{cell:?} comes to {mib} MiB, which no machine has; check its unit")),
    }
}

/// Memory is sold, and HTCondor counts it, in powers of two, however the unit is spelled.
pub fn unit_bytes(unit: &str) -> Option<f64> {
    let power = match unit {
        "b" | "bytes" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    Some(1024_f64.powi(power))
}

fn split_unit(cell: &str) -> (&str, String) {
    // A word alone is no unit, and the error should quote it.
    let figure = Some(cell.trim_end_matches(char::is_alphabetic))
        .filter(|it| !it.is_empty())
        .unwrap_or(cell);
    (figure.trim_end(), cell[figure.len()..].to_lowercase())
}

/// With a decimal point or comma, and with its thousands marked or an exponent.
fn number(cell: &str) -> Result<f64, String> {
    let text = cell.strip_prefix('+').unwrap_or(cell);
    if text.contains(['e', 'E']) {
        let number = text.replace(',', ".").parse().ok().filter(|number| *number >= 0.0);
        return number.ok_or_else(|| format!("{cell:?} is not a number"));
    }
    let (whole, fraction) = match text.rfind(['.', ',']).map(|at| text.split_at(at)) {
        Some((whole, rest)) if !whole.contains(&rest[..1]) => (whole, &rest[1..]),
        _ => (text, ""),
    };
    let groups: Vec<_> = whole.split([',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}']).collect();
    let plain = format!("{}.{fraction}", groups.concat());
    let is_sound = groups.iter().skip(1).all(|group| group.len() == 3)
        && plain.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let number = plain.parse().ok().filter(|_| is_sound);
    let number = number.ok_or_else(|| format!("{cell:?} is not a number"))?;
    if fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        return Err(format!(
            "{cell:?} could have decimals or thousands; write {whole}{fraction}, or give it \
             more or fewer than three decimals"
        ));
    }
    Ok(number)
}
