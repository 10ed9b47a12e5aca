//! What a job asks for, and how a startd rounds it.

use polder_classad::{Ad, Value};
use polder_model::Resources;

/// In the order of [`Resources::amounts`].
pub(super) const ATTRIBUTES: [&str; 4] =
    ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs"];

const MEMORY_QUANTUM_MIB: u32 = 128;

/// What the job asks of this slot, or the attribute that is not a usable number.
pub(super) fn of(job: &Ad, slot: Option<&Ad>, now: i64) -> Result<Resources, &'static str> {
    let amount = |name: &'static str, unit: f64| match job.eval(name, slot, now) {
        Value::Undefined if job.get(name).is_none() || name == "RequestGPUs" => Ok(0),
        value => {
            let number = value.as_real().filter(|number| *number >= 0.0);
            number.map(|number| (number / unit).ceil() as u32).ok_or(name)
        }
    };
    Ok(Resources {
        cores: amount("RequestCpus", 1.0)?.max(1),
        memory_mib: amount("RequestMemory", 1.0)?,
        disk_mib: amount("RequestDisk", 1024.0)?,
        gpus: amount("RequestGPUs", 1.0)?,
    })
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
