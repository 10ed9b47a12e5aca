//! What has lately gone wrong, so that polder tries something else and comes back later.

use std::collections::BTreeMap;

use polder_model::{
    CloudError, CloudErrorKind, CloudPolicy, JobClass, Market, Name, RentOrder, Seconds, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::memory::BackOff;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LaunchBackOffs {
    pub shortages: Vec<Shortage>,
    pub templates: BTreeMap<Name, Failures>,
    /// Machines of a template that came for a class of jobs, and went unused.
    pub unused: Vec<(Name, JobClass, Failures)>,
}

/// A zone that has refused a shape, and has not delivered one since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shortage {
    pub provider: Name,
    pub shape: Name,
    pub market: Market,
    pub zone: Name,
    pub since: Timestamp,
    pub back_off: BackOff,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Failures {
    pub in_a_row: u32,
    pub back_off: BackOff,
    pub cause: String,
    failed_at: Timestamp,
    /// When the last machine that did well was ordered.
    proven_at: Timestamp,
}

impl Failures {
    /// A few bad machines among many good ones show late and together, and are not held against
    /// the rest.
    fn add(&mut self, order: &RentOrder, cause: &str, policy: &CloudPolicy, now: Timestamp) {
        if order.ordered_at <= self.proven_at {
            return;
        }
        (self.in_a_row, self.failed_at) = (self.in_a_row.saturating_add(1), now);
        cause.clone_into(&mut self.cause);
        // Machines that were ordered before a pause do not lengthen it.
        if self.in_a_row >= policy.max_failures && order.ordered_at >= self.back_off.until {
            self.back_off.strike(policy.cool_down, now);
        }
    }

    fn clear(&mut self, order: &RentOrder) {
        *self = Self { proven_at: self.proven_at.max(order.ordered_at), ..Self::default() };
    }
}

impl Shortage {
    pub fn is_of(&self, provider: &str, shape: &str, market: Market) -> bool {
        *self.provider == *provider && *self.shape == *shape && self.market == market
    }

    fn is_for(&self, order: &RentOrder) -> bool {
        self.is_of(&order.provider, &order.shape, order.market) && self.zone == order.zone
    }
}

impl LaunchBackOffs {
    pub fn note_refusal(
        &mut self,
        order: &RentOrder,
        error: &CloudError,
        policy: &CloudPolicy,
        now: Timestamp,
    ) {
        match error.kind {
            CloudErrorKind::NoCapacity | CloudErrorKind::Quota => {
                let shortage = self.shortage(order, now);
                shortage.cause.clone_from(&error.message);
                // Stock comes back by itself, but a quota stays until someone raises it.
                if error.kind == CloudErrorKind::NoCapacity {
                    shortage.back_off = BackOff::warning(now + policy.cool_down);
                } else if order.ordered_at >= shortage.back_off.until {
                    shortage.back_off.strike(policy.cool_down, now);
                }
            }
            CloudErrorKind::Invalid | CloudErrorKind::Denied => {
                self.note_failed_boot(order, &error.message, policy, now);
            }
            CloudErrorKind::Throttled | CloudErrorKind::Unknown => {}
        }
    }

    fn shortage(&mut self, order: &RentOrder, now: Timestamp) -> &mut Shortage {
        let position =
            self.shortages.iter().position(|shortage| shortage.is_for(order)).unwrap_or_else(
                || {
                    self.shortages.push(Shortage {
                        provider: order.provider.clone(),
                        shape: order.shape.clone(),
                        market: order.market,
                        zone: order.zone.clone(),
                        since: now,
                        back_off: BackOff::default(),
                        cause: String::new(),
                    });
                    self.shortages.len() - 1
                },
            );
        &mut self.shortages[position]
    }

    pub fn note_failed_boot(
        &mut self,
        order: &RentOrder,
        cause: &str,
        policy: &CloudPolicy,
        now: Timestamp,
    ) {
        self.templates.entry(order.template.clone()).or_default().add(order, cause, policy, now);
    }

    pub fn note_boot(&mut self, order: &RentOrder) {
        self.templates.entry(order.template.clone()).or_default().clear(order);
        self.shortages.retain(|shortage| {
            !shortage.is_for(order) || order.ordered_at < shortage.back_off.until
        });
    }

    pub fn note_use(
        &mut self,
        order: &RentOrder,
        class: &JobClass,
        was_used: bool,
        policy: &CloudPolicy,
        now: Timestamp,
    ) {
        let is_it = |it: &(Name, JobClass, Failures)| it.0 == order.template && it.1 == *class;
        let position = self.unused.iter().position(is_it).unwrap_or_else(|| {
            self.unused.push((order.template.clone(), class.clone(), Failures::default()));
            self.unused.len() - 1
        });
        let failures = &mut self.unused[position].2;
        if was_used {
            failures.clear(order);
        } else {
            failures.add(order, "", policy, now);
        }
    }

    pub fn forget_the_past(&mut self, policy: &CloudPolicy, now: Timestamp) {
        // A shortage that nobody has met again says nothing of how long it has lasted.
        self.shortages.retain(|shortage| now - shortage.back_off.until <= policy.cool_down);
        self.templates.retain(|name, _| policy.template(name).is_some());
        let last_news = |it: &Failures| it.back_off.until.max(it.proven_at).max(it.failed_at);
        self.unused.retain(|(_, _, failures)| now - last_news(failures) < Seconds::hours(4));
    }
}
