//! The fake cloud's instances and faults, whichever dialect it speaks.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Dialect;
use super::guest::{Guest, Image};

#[derive(Clone, Debug, Default)]
pub struct Vm {
    pub id: u64,
    pub name: String,
    pub zone: String,
    pub labels: BTreeMap<String, String>,
    pub is_spot: bool,
    pub is_stopped: bool,
    /// Why it was never built, and stays in OpenStack's ERROR.
    pub fault: Option<&'static str>,
    pub script: String,
    pub shutdown_script: String,
    /// The body or parameters that made it.
    pub request: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub stocked_out: Vec<String>,
    /// Google's zones that do not offer the machine type.
    pub lacking_the_type: Vec<String>,
    /// The AWS account has never had a spot instance, and the caller may not make the role for that.
    pub lacks_spot_role: bool,
    /// The most instances that there may be.
    pub quota: Option<usize>,
    /// So many of the next changes are made, and not answered.
    pub replies_to_lose: usize,
    /// So many of the next changes are refused for their rate.
    pub changes_to_throttle: usize,
    /// The most changes in any such stretch of time.
    pub rate_limit: Option<(usize, Duration)>,
    pub page_size: Option<usize>,
    /// Every page of a list but the first fails.
    pub later_pages_fail: bool,
    /// Lists are answered, successfully, by a proxy's page.
    pub lists_are_garbage: bool,
    pub credentials_expired: bool,
    /// Nova cannot reach the database that has the servers.
    pub cell_is_down: bool,
    /// Nova leaves each change unanswered for so long, and has yet to begin on it.
    pub backlog: Duration,
}

pub(super) enum Refusal {
    NoCapacity,
    Quota,
}

#[derive(Default)]
pub(super) struct State {
    pub vms: Vec<Vm>,
    pub faults: Faults,
    /// What was wrong with requests.
    pub complaints: Vec<String>,
    /// By request id, the answer that it first had.
    pub requests: BTreeMap<String, Value>,
    pub image: Option<Image>,
    pub guests: BTreeMap<u64, Guest>,
    pub made: u64,
    pub throttled: u64,
    /// Keystone's tokens that are still good.
    pub tokens: Vec<String>,
    pub tokens_issued: u64,
    pub sign_ins: u64,
    /// A line for the head of the reply that is being made.
    pub reply_header: String,
    /// Volumes that outlive their servers.
    pub volumes_kept: usize,
    changes: VecDeque<Instant>,
}

impl State {
    pub fn create(&mut self, vm: Vm) -> Result<u64, Refusal> {
        if self.faults.stocked_out.contains(&vm.zone) {
            return Err(Refusal::NoCapacity);
        }
        if self.faults.quota.is_some_and(|most| self.vms.len() >= most) {
            return Err(Refusal::Quota);
        }
        let id = self.add(vm);
        self.start(id);
        Ok(id)
    }

    pub fn add(&mut self, vm: Vm) -> u64 {
        self.made += 1;
        // As at Google, too large for a double.
        let id = (1 << 62) + self.made;
        self.vms.push(Vm { id, ..vm });
        id
    }

    pub fn find(&mut self, id: u64) -> Option<&mut Vm> {
        self.vms.iter_mut().find(|vm| vm.id == id)
    }

    pub fn start(&mut self, id: u64) {
        let Some(vm) = self.vms.iter_mut().find(|vm| vm.id == id) else { return };
        vm.is_stopped = false;
        self.guests.extend(self.image.as_ref().map(|image| (id, image.boot(vm))));
    }

    pub fn stop(&mut self, id: u64) {
        self.guests.remove(&id);
        self.find(id).into_iter().for_each(|vm| vm.is_stopped = true);
    }

    pub fn delete(&mut self, id: u64) {
        self.guests.remove(&id);
        self.vms.retain(|vm| vm.id != id);
    }

    pub fn notice_power_offs(&mut self, dialect: Dialect) {
        let ended = self.guests.iter_mut().filter_map(|(id, guest)| guest.is_off().then_some(*id));
        for id in ended.collect::<Vec<_>>() {
            if dialect == Dialect::Ec2 { self.delete(id) } else { self.stop(id) }
        }
    }

    /// Counts a change against the rate limit.
    pub fn is_throttled(&mut self) -> bool {
        let is_over = self.faults.rate_limit.is_some_and(|(most, window)| {
            self.changes.retain(|at| at.elapsed() < window);
            self.changes.len() >= most
        });
        let is_refused = is_over || take_one(&mut self.faults.changes_to_throttle);
        self.throttled += u64::from(is_refused);
        self.changes.extend((!is_refused).then(Instant::now));
        is_refused
    }

    pub fn issue_token(&mut self, token: String) {
        self.reply_header = format!("X-Subject-Token: {token}\r\n");
        self.tokens.push(token);
        self.tokens_issued += 1;
    }

    pub fn loses_reply(&mut self) -> bool {
        take_one(&mut self.faults.replies_to_lose)
    }

    /// One page of the instances that pass `filter`, with the next page's token; `None` if it fails.
    pub fn page(
        &self,
        token: Option<&str>,
        most: usize,
        filter: impl Fn(&Vm) -> bool,
    ) -> Option<(Vec<&Vm>, Option<String>)> {
        let first =
            token.map_or(0, |token| token.parse().expect("it is a token that was given out"));
        let size = self.faults.page_size.unwrap_or(most).min(most);
        let matching: Vec<_> = self.vms.iter().filter(|vm| filter(vm)).skip(first).collect();
        let next = (matching.len() > size).then(|| (first + size).to_string());
        (first == 0 || !self.faults.later_pages_fail)
            .then(|| (matching.into_iter().take(size).collect(), next))
    }
}

impl Vm {
    pub fn address(&self) -> String {
        format!("10.0.{}.{}", self.id >> 8 & 255, self.id & 255)
    }
}

fn take_one(count: &mut usize) -> bool {
    std::mem::replace(count, count.saturating_sub(1)) > 0
}
