//! What `polder check` reports.

use serde::Serialize;

/// The result of one test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// What was tested: `tools`, `collector`, `schedd NAME`, `workers`, `rights` and so on.
    pub subject: String,
    pub found: String,
    /// What to do about it, unless all is well.
    pub mend: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Ok,
    /// polder works, but not everywhere or not at its best.
    Warning,
    /// polder cannot do its job.
    Fault,
}

impl Finding {
    pub fn fine(subject: &str, found: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, subject: subject.into(), found: found.into(), mend: None }
    }

    pub fn warning(subject: &str, found: impl Into<String>, mend: &str) -> Self {
        Self { severity: Severity::Warning, mend: Some(mend.into()), ..Self::fine(subject, found) }
    }

    pub fn fault(subject: &str, found: impl Into<String>, mend: &str) -> Self {
        Self { severity: Severity::Fault, ..Self::warning(subject, found, mend) }
    }
}

/// Workers share their config, so a few stand for all, and each costs two logins.
pub const SAMPLE: usize = 16;
