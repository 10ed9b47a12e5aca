//! What a job asks for, and how a startd rounds it.

use std::sync::LazyLock;

use polder_classad::{Ad, Expr, Scope, Value};
use polder_model::Resources;

use polder_tools::htcondor::Fields;

/// In the order of [`Resources::amounts`].
pub(super) const ATTRIBUTES: [&str; 4] =
    ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"];

/// Under these names a worker advertises its `MODIFY_REQUEST_EXPR_*`.
pub(super) const ROUNDING: [&str; 3] =
    ["PolderRequestCpus", "PolderRequestMemory", "PolderRequestDisk"];
/// Whether it refuses a job whose rounded request does not fit, rather than not round it.
pub(super) const MUST_ROUND: &str = "PolderMustModify";

pub(super) static USUAL_ROUNDING: LazyLock<[Expr; 3]> = LazyLock::new(|| {
    ["quantize(RequestCpus,{1})", "quantize(RequestMemory,{128})", "quantize(RequestDisk,{1024})"]
        .map(|text| Expr::parse(text).expect("the expression is valid"))
});

const MEMORY_QUANTUM_MIB: u32 = 128;

/// What the job asks of this slot, or the attribute that is not a usable number.
pub(super) fn of(job: &Ad, slot: Option<&Ad>, now: i64) -> Result<Resources, &'static str> {
    from_values(job, |name| job.eval(name, slot, now))
}

/// The same, where `value_of` evaluates the job's attributes.
pub(super) fn from_values(
    job: &Ad,
    mut value_of: impl FnMut(&str) -> Value,
) -> Result<Resources, &'static str> {
    let mut amount = |name: &'static str, unit: f64| match value_of(name) {
        Value::Undefined if job.get(name).is_none() || name == "RequestGPUs" => Ok(0),
        value => in_units(&value, unit).ok_or(name),
    };
    Ok(Resources {
        cores: amount("RequestCpus", 1.0)?.max(1),
        memory_mib: amount("RequestMemory", 1.0)?,
        disk_mib: amount("RequestDisk", 1024.0)?,
        gpus: amount("RequestGPUs", 1.0)?,
        ..Resources::default()
    })
}

fn in_units(value: &Value, unit: f64) -> Option<u32> {
    value.as_real().filter(|number| *number >= 0.0).map(|number| (number / unit).ceil() as u32)
}

/// A worker's own way to round requests.
#[derive(Clone, PartialEq)]
pub(super) struct Rounding {
    expressions: [Expr; 3],
    pub is_binding: bool,
}

impl Rounding {
    /// `None` if the slot does not say, or is not cut to size.
    pub fn of(slot: &Ad) -> Option<Self> {
        let [cores, memory, disk] = ROUNDING.map(|name| slot.get(name).cloned());
        let expressions = [cores?, memory?, disk?];
        slot.is_true("PartitionableSlot")
            .then(|| Self { expressions, is_binding: slot.is_true(MUST_ROUND) })
    }

    pub fn is_usual(&self) -> bool {
        !self.is_binding && self.expressions == *USUAL_ROUNDING
    }

    /// Gives the job the expressions, as which the startd evaluates them. [`Self::apply`] needs that.
    pub fn added_to(&self, job: &Ad) -> Ad {
        let mut job = job.clone();
        ROUNDING
            .iter()
            .zip(&self.expressions)
            .for_each(|(name, expr)| job.insert(name, expr.clone()));
        job
    }

    /// What has no value stays as it is, and a fraction is cut off.
    pub fn apply(request: Resources, mut value_of: impl FnMut(&str) -> Value) -> Resources {
        let mut amount =
            |position: usize, unit| in_units(&value_of(ROUNDING[position]).as_int()?.into(), unit);
        Resources {
            cores: amount(0, 1.0).unwrap_or(request.cores).max(1),
            memory_mib: amount(1, 1.0).unwrap_or(request.memory_mib),
            disk_mib: amount(2, 1024.0).unwrap_or(request.disk_mib),
            ..request
        }
    }
}

/// Whether the slot's rounding gives the same in its own ad as in the job's, for which it is written.
pub(super) fn can_slot_round(slot: &Ad) -> bool {
    let is_unscoped =
        |expr: &Expr| expr.references().iter().all(|name| name.scope == Scope::Unscoped);
    ROUNDING.iter().all(|name| slot.get(name).is_some_and(is_unscoped))
}

/// The slot that a startd cuts for this request, with the default `MODIFY_REQUEST_EXPR_*`.
pub(super) fn rounded(request: Resources) -> Resources {
    let memory_mib = request.memory_mib.max(1).checked_next_multiple_of(MEMORY_QUANTUM_MIB);
    Resources {
        memory_mib: memory_mib.unwrap_or(u32::MAX),
        disk_mib: request.disk_mib.max(1),
        ..request
    }
}
