//! Reads the names and addresses of machines.

use std::net::IpAddr;

use polder_model::{Endpoint, Name, is_host_name};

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
