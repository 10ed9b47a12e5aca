//! The settings that only the negotiator itself can tell.

use std::collections::HashMap;

use polder_classad::{Ad, Expr};
use polder_model::{Seconds, Timestamp};
use polder_tools::htcondor::{Call, Tools};

use crate::notices::Notices;

/// A negotiator answers only between its cycles, so it is seldom asked.
const LAST_FOR: Seconds = Seconds::minutes(5);
const RETRY_AFTER: Seconds = Seconds(20);

/// Its concurrency limits and `NEGOTIATOR_USE_SLOT_WEIGHTS`, by name in lower case.
#[derive(Default)]
pub(in crate::htcondor) struct Knobs {
    values: HashMap<String, f64>,
    good_until: Option<Timestamp>,
}

impl Knobs {
    pub fn query(tools: &Tools) -> Call<'_> {
        tools.negotiator("condor_config_val").args(["-dump", "-expand", "_LIMIT|USE_SLOT_WEIGHTS"])
    }

    pub(super) fn get(&self, name: &str) -> Option<f64> {
        self.values.get(&format!("negotiator.{name}")).or_else(|| self.values.get(name)).copied()
    }

    pub(super) fn refresh(&mut self, tools: &Tools, now: Timestamp, notices: &mut Notices) {
        if self.good_until.is_some_and(|until| now < until && until <= now + LAST_FOR) {
            return;
        }
        match Self::query(tools).text() {
            Ok(dump) => {
                *self = Self { values: numbers_in(&dump), good_until: Some(now + LAST_FOR) }
            }
            Err(error) => {
                self.good_until = Some(now + RETRY_AFTER);
                notices.add(format!(
                    "concurrency limits cannot be read from the negotiator, so only those read \
                     before apply: {error}"
                ));
            }
        }
    }
}

fn numbers_in(dump: &str) -> HashMap<String, f64> {
    let number = |line: &str| {
        let (name, value) = line.split_once('=').filter(|_| !line.starts_with('#'))?;
        let value = Expr::parse(value).ok()?.eval(&Ad::new(), None, 0);
        let number = value.as_real().or(value.as_bool().map(f64::from))?;
        Some((name.trim().to_lowercase(), number)).filter(|_| number.is_finite())
    };
    dump.lines().filter_map(number).collect()
}
