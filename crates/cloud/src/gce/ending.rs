//! How a worker at Google comes to be deleted, with its disks, when polder is not there to do it.

use polder_model::{RentOrder, Seconds, Timestamp, WorkerTemplate, shell_word};

use crate::script::compact;

const SCRIPT: &str = include_str!("../scripts/google.sh");
/// Time to send jobs back to their queues. With the 30 s by which Google may be late, it is within
/// the two minutes past its lifetime that a machine commits.
const TIME_TO_LEAVE: Seconds = Seconds(30);

pub fn deleted_at(ends_at: Timestamp) -> Timestamp {
    ends_at + TIME_TO_LEAVE
}

pub fn has_service_account(template: &WorkerTemplate) -> bool {
    template.extra.get("serviceAccounts").is_some_and(|accounts| accounts[0].is_object())
}

/// `project` is the project's URL.
pub fn before_poweroff(
    project: &str,
    order: &RentOrder,
    template: &WorkerTemplate,
) -> Option<String> {
    let deleted_at = deleted_at(order.ends_at?);
    let own_url = has_service_account(template)
        .then(|| format!("{project}/zones/{}/instances/{}", order.zone, order.machine));
    Some(format!(
        "own_url={} deleted_at={}\n{}",
        shell_word(&own_url.unwrap_or_default()),
        deleted_at.0,
        compact(SCRIPT),
    ))
}
