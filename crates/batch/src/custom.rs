//! Chooses the custom resources that are counted.

use polder_model::{CUSTOM_RESOURCES, Name, short};

use crate::notices::Notices;

/// All of `names` if they are few enough, so that each keeps its position from cycle to cycle.
pub(crate) fn most_wanted(
    mut names: Vec<Name>,
    is_wanted: impl Fn(&str) -> bool,
    notices: &mut Notices,
) -> Vec<Name> {
    if names.len() > CUSTOM_RESOURCES {
        names.retain(|name| is_wanted(name));
    }
    if let Some(name) = names.get(CUSTOM_RESOURCES) {
        notices.add(format!(
            "waiting jobs ask for more than {CUSTOM_RESOURCES} custom resources, so polder does not count how much of {} is free",
            short(name)
        ));
    }
    names.truncate(CUSTOM_RESOURCES);
    names
}
