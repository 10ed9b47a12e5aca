//! Oddities to tell the administrator. Each is shown once, so its text must not vary by cycle.

use std::collections::BTreeSet;

use polder_classad::{Ad, Problem};
use polder_model::short;

/// Users write much of what is quoted, and must not be able to fill the log.
const MAX_NOTICES: usize = 50;

#[derive(Default)]
pub(crate) struct Notices(BTreeSet<String>);

impl Notices {
    pub fn add(&mut self, notice: String) {
        if self.0.len() < MAX_NOTICES {
            self.0.insert(notice);
        }
    }

    /// `whose` is `slot` or `job`.
    pub fn unreadable(&mut self, whose: &str, problems: &[Problem]) {
        for Problem { attribute, cause, .. } in problems.iter().take(MAX_NOTICES / 5) {
            self.add(format!("a {whose}'s attribute {}: {}", short(attribute), short(cause)));
        }
    }

    pub fn unknown_functions<'a>(&mut self, ads: impl IntoIterator<Item = &'a Ad>) {
        let names: BTreeSet<_> = ads.into_iter().flat_map(Ad::unknown_functions).collect();
        for name in names.iter().take(MAX_NOTICES / 2) {
            self.add(format!(
                "the ClassAd function {}() is unknown to polder; a call to it evaluates to error",
                short(name)
            ));
        }
    }

    pub fn into_list(self) -> Vec<String> {
        self.0.into_iter().collect()
    }
}
