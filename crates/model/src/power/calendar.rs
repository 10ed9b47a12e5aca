//! Stretches of local time, such as teaching hours, nights and closure dates.

use serde::Deserialize;

use crate::Timestamp;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calendar {}

impl Calendar {
    pub fn contains(&self, _moment: Timestamp) -> bool {
        false
    }
}
