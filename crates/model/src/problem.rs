//! What is wrong with a config: in itself, with what it names, or in what it was made from.

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// The keys and positions that lead to it from its lever's table, as in `machines.0.no_wake`.
    pub place: String,
    pub message: String,
}

impl Mistake {
    pub fn unless(holds: bool, place: &str, message: &str) -> Result<(), Mistake> {
        if holds { Ok(()) } else { Err(Mistake { place: place.into(), message: message.into() }) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Whether orders will fail, as opposed to a risk that the site may have chosen.
    pub is_fault: bool,
    pub what: String,
    pub mend: String,
}

/// Another tool's config, as polder's.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Imported {
    /// Text for polder.toml.
    pub config: String,
    /// What was not carried over, and what in the file does not do what it seems to.
    pub warnings: Vec<String>,
}
