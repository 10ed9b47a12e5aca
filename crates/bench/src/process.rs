//! The program that is measured, and the memory of a process.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The one that was built with this benchmark.
pub fn polder_program() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("polder"))
}

/// `None` once the process has ended.
pub fn peak_mb(process: u32) -> Option<f64> {
    status_mb(process, "VmHWM:")
}

/// A field of this process's status, in words.
pub fn own_memory(field: &str) -> Result<String> {
    let mb = status_mb(std::process::id(), &format!("{field}:"));
    Ok(format!("{:.0} MB", mb.with_context(|| format!("there is no {field}"))?))
}

fn status_mb(process: u32, label: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(kib.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}
