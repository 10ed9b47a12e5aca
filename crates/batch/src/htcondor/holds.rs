//! The ad in the collector from which workers fetch their holds and downtimes.
//!
//! It has an attribute for each held worker, and `Others` for the rest. Each is a record of the
//! form `UNTIL INTERVAL;NAME = VALUE;...`, which `fetch_holds.sh` reads. A host with downtimes has an
//! attribute too, to which it adds `RunTimes`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use polder_classad::quote;
use polder_model::{Action, Downtimes, Hold, Name, Seconds, SeenHold, Timestamp, host_of};
use polder_process::{CallError, CallResult, failed};
use polder_tools::htcondor::Tools;

use super::slots::Contact;
use super::{downtimes, rule};

/// How long a worker waits between two fetches while no polder acts, as in its config.
const USUAL_FETCH_INTERVAL: i64 = 25;
const LONGEST_FETCH_INTERVAL: i64 = 60;
/// A fetch takes the collector about half a millisecond. These keep it under a tenth of a core.
const FETCHES_A_SECOND_BY_OTHERS: usize = 120;
const FETCHES_A_SECOND_BY_HELD: usize = 50;
/// From a change of the ad until a worker that fetches it just then has applied it, at most.
const TIME_TO_APPLY: i64 = 2;
const LEAST_LIFETIME: Seconds = Seconds::minutes(10);
/// With downtimes, for the hosts that are off and have yet to hear of theirs.
const LONGEST_LIFETIME: Seconds = Seconds::days(365);

pub(super) struct Holds {
    /// The loop's, unless holds are off.
    pub interval: Option<Seconds>,
    by_node: BTreeMap<Name, Entry>,
    downtimes: Downtimes,
    /// Whether the ad has been sent since the last observation.
    is_sent: bool,
}

struct Entry {
    owner: Name,
    hold: Hold,
    /// Kept, so that a hold outlasts a collector that has yet to list its worker again.
    slot: Option<rule::Slot>,
}

/// What the last observation found.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub contacts: &'a HashMap<Name, Contact>,
    pub at: Timestamp,
}

impl Default for Holds {
    fn default() -> Self {
        Self {
            interval: Some(Seconds(1)),
            by_node: BTreeMap::new(),
            downtimes: Downtimes::default(),
            is_sent: false,
        }
    }
}

impl Holds {
    pub fn adopt(&mut self, owner: &str, holds: Vec<(Name, Hold)>) {
        let entry = |(node, hold)| (node, Entry { owner: owner.into(), hold, slot: None });
        self.by_node.extend(holds.into_iter().map(entry));
    }

    pub fn follow(&mut self, seen: Seen) {
        self.by_node.retain(|_, entry| entry.hold.until > seen.at);
        for (node, entry) in &mut self.by_node {
            let slot = seen.contacts.get(node).and_then(|contact| contact.slot.clone());
            entry.slot = slot.or(entry.slot.take());
        }
        self.is_sent = false;
    }

    pub fn keep_downtimes(
        &mut self,
        tools: &Tools,
        seen: Seen,
        owner: &str,
        downtimes: &Downtimes,
    ) -> CallResult {
        let are_any = !downtimes.hosts.is_empty() || !self.downtimes.hosts.is_empty();
        if !are_any || (self.is_sent && self.downtimes == *downtimes) {
            return Ok(());
        }
        self.downtimes.clone_from(downtimes);
        self.send(tools, seen, owner)
    }

    /// Carries out holds and releases in one step, and gives an outcome for each.
    pub fn apply(
        &mut self,
        tools: &Tools,
        seen: Seen,
        owner: &str,
        actions: &[&Action],
    ) -> Vec<CallResult> {
        let noted: Vec<_> = actions.iter().map(|action| self.note(seen, owner, action)).collect();
        let sent =
            if noted.iter().any(Result::is_ok) { self.send(tools, seen, owner) } else { Ok(()) };
        noted.into_iter().map(|noted| noted.and(sent.clone())).collect()
    }

    /// Sends the ad in each cycle, since a collector forgets it when it restarts, and since it tells
    /// the workers how often to ask.
    pub fn uphold(&mut self, tools: &Tools, seen: Seen, owner: &str) -> CallResult {
        let has_readers = self.interval.is_some() && readers(seen) > 0;
        let is_due = !self.is_sent && (has_readers || !self.by_node.is_empty());
        if is_due { self.send(tools, seen, owner) } else { Ok(()) }
    }

    fn note(&mut self, seen: Seen, owner: &str, action: &Action) -> CallResult {
        let (node, contact) = (action.node(), seen.contacts.get(action.node()));
        let Action::Hold { hold, .. } = action else {
            if self.by_node.get(node).is_some_and(|entry| *entry.owner == *owner) {
                self.by_node.remove(node);
            }
            return Ok(());
        };
        let contact =
            contact.ok_or_else(|| failed(format!("the collector does not list {node:?}")))?;
        let is_anothers = |hold: &&SeenHold| *hold.owner != *owner && hold.until > seen.at;
        if let Some(SeenHold { owner, until }) = contact.machine_hold.as_ref().filter(is_anothers) {
            return Err(failed(format!(
                "another manager, {owner:?}, holds {node:?} until {until}"
            )));
        }
        if contact.slot.is_none() {
            return Err(failed(format!("{node:?} lacks the config from `polder setup worker`")));
        }
        rule::owner_literal(owner)?;
        let entry = Entry { owner: owner.into(), hold: hold.clone(), slot: contact.slot.clone() };
        self.by_node.insert(node.clone(), entry);
        Ok(())
    }

    fn send(&mut self, tools: &Tools, seen: Seen, owner: &str) -> CallResult {
        self.is_sent = true;
        let ours = self.by_node.values().filter(|entry| *entry.owner == *owner);
        let of_others = fetch_interval(self.interval, readers(seen));
        let of_held =
            (ours.clone().count().div_ceil(FETCHES_A_SECOND_BY_HELD) as i64).clamp(1, of_others);
        let longest =
            ours.clone().map(|entry| entry.hold.until - seen.at).fold(LEAST_LIFETIME, Seconds::max);
        let has_downtimes = !self.downtimes.hosts.is_empty();
        let lifetime = if has_downtimes { LONGEST_LIFETIME } else { longest };
        let mut ad = head(owner, lifetime) + &format!("Others = \"0 {of_others};\"\n");
        if has_downtimes {
            // A startd's name need not end in its host's.
            let workers = seen
                .contacts
                .iter()
                .filter_map(|(node, it)| Some((host_of(node), host_of(&it.slot.as_ref()?.worker))));
            let hosts: HashMap<_, _> = workers.collect();
            for (host, of_host) in &self.downtimes.hosts {
                let host = hosts.get(&**host).copied().unwrap_or(host);
                add_record(&mut ad, ("Drain", host), &downtimes::settings(owner, of_host)?);
            }
            let _ = writeln!(ad, "RunTimes = {}", quote(&downtimes::run_times(&self.downtimes)));
        }
        for Entry { hold, slot, .. } in ours {
            let Some(slot) = slot else { continue };
            let settings = rule::settings(owner, slot, hold)?.join(";");
            add_record(
                &mut ad,
                ("Hold", &slot.worker),
                &format!("{} {of_held};{settings}", hold.until.0.max(0)),
            );
        }
        tools
            .advertise("UPDATE_AD_GENERIC", &ad)
            .map_err(|error| CallError { message: format!("{error}; run `polder check`"), ..error })
    }
}

/// Asks these workers to show `mark` as `PolderProbe`. It takes the path of a hold, and changes
/// nothing else.
pub(super) fn send_probe<'a>(
    tools: &Tools,
    mark: &str,
    workers: impl Iterator<Item = &'a Name>,
) -> CallResult {
    let mut ad = head(mark, Seconds(LONGEST_FETCH_INTERVAL * 2));
    workers.for_each(|worker| {
        add_record(&mut ad, ("Hold", worker), &format!("0 1;PolderProbe = {}", quote(mark)))
    });
    tools.advertise("UPDATE_AD_GENERIC", &ad)
}

pub(super) fn withdraw_probe(tools: &Tools, mark: &str) -> CallResult {
    let query =
        format!("MyType = \"Query\"\nTargetType = \"PolderHolds\"\nName = {}\n", quote(mark));
    tools.advertise("INVALIDATE_ADS_GENERIC", &query)
}

/// The longest that any of so many workers waits between two fetches.
pub(super) fn longest_fetch_interval(workers: usize) -> Seconds {
    Seconds(fetch_interval(None, workers))
}

fn fetch_interval(of_loop: Option<Seconds>, workers: usize) -> i64 {
    let wanted = of_loop.map_or(i64::MAX, |interval| interval.0 - TIME_TO_APPLY);
    let affordable = workers.div_ceil(FETCHES_A_SECOND_BY_OTHERS) as i64;
    wanted.min(USUAL_FETCH_INTERVAL).max(affordable).clamp(1, LONGEST_FETCH_INTERVAL)
}

fn readers(seen: Seen) -> usize {
    seen.contacts.values().filter(|contact| contact.slot.is_some()).count()
}

fn head(name: &str, lifetime: Seconds) -> String {
    format!("MyType = \"PolderHolds\"\nName = {}\nClassAdLifetime = {}\n", quote(name), lifetime.0)
}

/// A worker's name may hold any character, and an attribute's may not.
fn add_record(ad: &mut String, (kind, worker): (&str, &str), record: &str) {
    let key: String = worker.bytes().map(|byte| format!("{byte:02x}")).collect();
    let _ = writeln!(ad, "{kind}_{key} = {}", quote(record));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_ask_within_an_interval_unless_the_collector_could_not_bear_it() {
        let cases = [(30, 8), (30, 3000), (2, 8), (2, 3000), (600, 8), (30, 50_000)];
        let intervals =
            cases.map(|(interval, workers)| fetch_interval(Some(Seconds(interval)), workers));
        assert_eq!(intervals, [25, 25, 1, 25, 25, 60]);
    }
}
