//! Takes hosts through a roll, a few at a time: empty it, run the command, wait for it, test it, reopen it.

use polder_model::{
    Action, Decision, Downtime, DowntimeCause, Name, Placeholder, Reason, Resources, RunOrder,
    Seconds, Template, Threshold, Timestamp,
};

use super::DrainEvent;
use super::hosts::{Host, Hosts};
use super::memory::{DrainMemory, DrainOrder, Roll, RollStage, RollState, RunState, Told, Turn};
use crate::Plan;
use crate::drain::{Drain, Goal};

/// A host takes short jobs until the moment at which its own have this chance to have ended.
const USUAL_CHANCE: f64 = 0.3;
/// To end by a set time, a roll that is behind aims as early as the first, and one that is ahead as
/// late as the second.
const CHANCES_IN_TIME: [f64; 2] = [0.1, 0.9];
/// That moment is moved only by more than this part of the time that is left.
const NOTABLE_MOVE: i64 = 5;
/// Short jobs fill most of the idle cores, so the time that a host takes counts for this much more.
const PRICE_OF_TIME: f64 = 10.0;
/// For so long `status` still shows a roll that has ended.
const SHOWN_FOR: Seconds = Seconds::days(1);

/// Returns the commands to begin.
pub(super) fn advance(hosts: &Hosts, memory: &mut DrainMemory, plan: &mut Plan) -> Vec<Decision> {
    let (input, now) = (hosts.input, hosts.input.now);
    let Some(mut roll) = memory.roll.take() else { return Vec::new() };
    if let Some(ended) = roll.ended {
        memory.roll = Some(roll).filter(|_| now - ended < SHOWN_FOR);
        return Vec::new();
    }
    let is_whole = input.snapshot.gaps.is_empty();
    let can_go = |name: &Name| {
        let is_capped = || memory.closed_for(name, now) == Some(DowntimeCause::Cap);
        hosts.get(name).is_some_and(|host| match host.is_asleep() {
            true => {
                !is_capped() && host.may_be_woken() && !plan.memory.power.is_out_of_reach(name, now)
            }
            false => host.is_in_service() && host.can_drain() && !host.has_person(),
        })
    };
    // A machine that has just been woken is still closed by the power lever.
    let is_waking = |name: &Name| plan.memory.power.is_on_its_way(name);
    roll.put_back(|name| plan.memory.paused || (is_whole && !can_go(name) && !is_waking(name)));
    let candidates = Vec::from_iter(roll.waiting.iter().filter(|name| can_go(name)).cloned());

    let mut commands = Vec::new();
    for (name, mut turn) in std::mem::take(&mut roll.turns) {
        match step(hosts, &roll, &name, &mut turn) {
            Step::Wait => {}
            Step::Run(decision) => commands.push(*decision),
            Step::Done => {
                roll.done += 1;
                roll.emptying_s += (turn.command_began - turn.began).0;
                roll.closed_s += (now - turn.command_began).0;
                continue;
            }
            Step::Failed(why) => {
                keep_closed(&name, &why, memory, now);
                roll.failed.insert(name, why);
                roll.failures += 1;
                continue;
            }
        }
        roll.turns.insert(name, turn);
    }
    let failed = |roll: &Roll| Vec::from_iter(roll.failed.clone());
    let has_more = !roll.waiting.is_empty()
        || roll
            .turns
            .values()
            .any(|turn| turn.command_began >= now || turn.stage == RollStage::Emptying);
    if roll.state == RollState::Going && roll.failures >= roll.order.max_failures && has_more {
        for begun in commands.extract_if(.., |command| command.reason == Reason::RollTurn) {
            roll.turns.remove(begun.action.node());
            roll.waiting.insert(begun.action.node().clone());
        }
        roll.halt(RollState::Stopped);
        plan.drain_events
            .push(DrainEvent::RollStopped { failed: failed(&roll), left: roll.waiting.len() });
    }
    if roll.state == RollState::Going && !plan.memory.paused && is_whole {
        begin_turns(hosts, &mut roll, candidates);
        plan.drain_events.extend(warning(&mut roll, now));
    }
    if roll.turns.is_empty() && (roll.waiting.is_empty() || roll.state == RollState::Cancelled) {
        roll.ended = Some(now);
        if roll.state != RollState::Cancelled {
            roll.state = RollState::Done;
            plan.drain_events.push(DrainEvent::RollDone { done: roll.done, failed: failed(&roll) });
        }
    }
    memory.roll = Some(roll);
    commands
}

/// A host that has failed must take no job until someone has looked at it.
fn keep_closed(name: &Name, why: &str, memory: &mut DrainMemory, now: Timestamp) {
    memory.orders.push(DrainOrder {
        hosts: [name.clone()].into(),
        downtime: Downtime { from: now, until: None, cause: DowntimeCause::Drain },
        reason: format!("it failed in a roll: {why}").into(),
        has_deadline: false,
        told: Told { empty: true, ..Told::default() },
    });
}

enum Step {
    Wait,
    Run(Box<Decision>),
    Done,
    Failed(String),
}

fn step(hosts: &Hosts, roll: &Roll, name: &Name, turn: &mut Turn) -> Step {
    let (input, now, order) = (hosts.input, hosts.input.now, &roll.order);
    let (host, is_whole) = (hosts.get(name), input.snapshot.gaps.is_empty());
    let downtime = Downtime { from: turn.closes_at, until: None, cause: DowntimeCause::Roll };
    let is_ready = host.is_some_and(|host| {
        host.is_in_service() && host.is_empty() && downtime.contains(now) && host.shows(&downtime)
    });
    let run = |turn: &mut Turn, words: &[String], id: String, reason| {
        let id = Name::from(format!("{}/{name}-{id}", roll.began.0));
        turn.run = Some((id.clone(), RunState::Running));
        let (host, command) = (name.clone(), fill(words, name));
        let order = RunOrder { host, id, command, timeout_s: order.timeout_s };
        Step::Run(Box::new(Decision { action: Action::Run(order.into()), reason }))
    };
    if turn.stage != RollStage::Emptying {
        turn.was_down |= is_whole && host.is_none_or(Host::is_down);
    }
    let ended = turn.run.take_if(|(_, state)| *state != RunState::Running).map(|(_, state)| state);
    match (turn.stage, ended) {
        (RollStage::Emptying, _) if is_ready && is_whole => {
            (turn.stage, turn.command_began) = (RollStage::Command, now);
            turn.started = host.and_then(Host::started);
            return run(turn, &order.command, "command".into(), Reason::RollTurn);
        }
        (RollStage::Emptying, _) => {
            let moment = host
                .filter(|_| is_whole)
                .map_or(turn.closes_at, |host| closing_time(host, turn, now));
            let moved = (moment - turn.closes_at).0.abs();
            if (moment <= now) != (turn.closes_at <= now)
                || (moment > now
                    && moved * NOTABLE_MOVE
                        > (moment - now).0 + input.policy.interval.0 * NOTABLE_MOVE)
            {
                turn.closes_at = moment;
            }
        }
        (RollStage::Command, Some(RunState::NotBegun)) => turn.stage = RollStage::Emptying,
        (RollStage::Command, Some(RunState::Failed(why))) => {
            return Step::Failed(format!("the command {why}"));
        }
        (RollStage::Command, Some(_)) => {
            (turn.stage, turn.command_ended) = (RollStage::Returning, now)
        }
        (RollStage::Health, Some(RunState::Succeeded)) => turn.stage = RollStage::Reopening,
        (RollStage::Health, Some(state)) => {
            turn.stage = RollStage::Returning;
            if let RunState::Failed(why) = state {
                turn.last_error = Some(format!("the health command {why}"));
            }
        }
        (RollStage::Command | RollStage::Health, None) => {}
        (RollStage::Returning, _) => {
            // A reboot that was only set off would kill any job that landed before it.
            let waited = now - turn.command_ended;
            let has_settled = turn.was_down
                || host.and_then(Host::started) != turn.started
                || waited >= order.settle_s;
            let is_overdue = Seconds(waited.0 - order.settle_s.0) > order.timeout_s;
            if is_overdue && is_whole && (turn.health_checks > 0 || !is_ready) {
                let why = turn.last_error.take().filter(|_| is_ready);
                return Step::Failed(
                    why.unwrap_or_else(|| format!("it was not back within {}", order.timeout_s)),
                );
            }
            if is_ready && has_settled {
                (turn.stage, turn.health_checks) = (RollStage::Health, turn.health_checks + 1);
                return run(
                    turn,
                    &order.health,
                    format!("health-{}", turn.health_checks),
                    Reason::RollHealth,
                );
            }
        }
        (RollStage::Reopening, _) => return Step::Done,
    }
    Step::Wait
}

/// It goes only by the jobs that were there first, or each short job would shelter the next.
fn closing_time(host: &Host, turn: &Turn, now: Timestamp) -> Timestamp {
    let moment = match turn.aim {
        None => host.empty_at(USUAL_CHANCE, turn.began),
        Some(aim) => {
            let [early, late] = CHANCES_IN_TIME.map(|chance| host.empty_at(chance, turn.began));
            aim.max(early).min(late)
        }
    };
    moment.max(now)
}

/// The words for one host. With no placeholder among them, its name comes last.
pub(super) fn fill(words: &[String], host: &str) -> Vec<String> {
    let templates = Vec::from_iter(words.iter().filter_map(|word| word.parse::<Template>().ok()));
    let value = |placeholder| match placeholder {
        Placeholder::Host => Ok::<_, ()>(host.split('.').next().unwrap_or(host).to_owned()),
        _ => Ok(host.to_owned()),
    };
    let is_named = templates.iter().any(|template| template.placeholders().next().is_some());
    let filled = templates.iter().filter_map(|template| template.fill(value).ok());
    filled.chain((!is_named && !words.is_empty()).then(|| host.to_owned())).collect()
}

fn begin_turns(hosts: &Hosts, roll: &mut Roll, candidates: Vec<Name>) {
    let (now, room) = (hosts.input.now, (roll.order.max as usize).saturating_sub(roll.turns.len()));
    let known = candidates
        .into_iter()
        .filter(|_| room > 0)
        .filter_map(|name| Some((hosts.get(&name)?, name)));
    let mut ranked = Vec::from_iter(known.map(|(host, name)| {
        ((!host.is_empty(), host.is_asleep(), cost(hosts, host).to_bits()), name, host)
    }));
    ranked.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    let rounds = (roll.waiting.len() as i64 + i64::from(roll.order.max) - 1)
        / i64::from(roll.order.max.max(1));
    let closed_s = roll.closed_s / i64::from(roll.done.max(1));
    let aim = roll.order.by.map(|by| now + Seconds((by - now).0 / rounds.max(1) - closed_s));
    for (_, name, host) in ranked.into_iter().take(room) {
        let mut turn = Turn {
            stage: RollStage::Emptying,
            began: now,
            closes_at: now,
            aim,
            command_began: Timestamp::default(),
            command_ended: Timestamp::default(),
            started: None,
            was_down: false,
            health_checks: 0,
            run: None,
            last_error: None,
        };
        turn.closes_at = closing_time(host, &turn, now);
        roll.waiting.remove(&name);
        roll.turns.insert(name, turn);
    }
}

/// For each core, the time to empty the host and its idle time meanwhile. Every host has its turn
/// in the end, so it is the best moment that counts and not the smallest host.
fn cost(hosts: &Hosts, host: &Host) -> f32 {
    let input = hosts.input;
    let idle = host.positions.iter().map(|position| {
        let block = Resources::new(input.attainable[*position].cores, 0);
        let goal = Goal {
            block,
            ahead: Resources::default(),
            wide: Threshold::from_cores(u32::MAX),
            filler: None,
        };
        let drain = Drain::new(
            &input.snapshot.nodes[*position],
            goal,
            &input.outlook,
            Resources::default(),
        );
        let estimate = drain.estimate();
        estimate.idle_core_hours()
            + PRICE_OF_TIME * f64::from(estimate.wait_s) * f64::from(block.cores) / 3600.0
    });
    (idle.sum::<f64>() / f64::from(host.cores().max(1))).max(0.0) as f32 + 0.0
}

fn warning(roll: &mut Roll, now: Timestamp) -> Option<DrainEvent> {
    let is_stuck = roll.turns.is_empty() && !roll.waiting.is_empty();
    if is_stuck != std::mem::replace(&mut roll.told_stuck, is_stuck) && is_stuck {
        return Some(DrainEvent::RollWaits { nodes: roll.waiting.iter().cloned().collect() });
    }
    let (by, expected) = (roll.order.by?, roll.expected_end(now));
    (expected > by && !std::mem::replace(&mut roll.told_late, true))
        .then_some(DrainEvent::RollLate { by, expected })
}

impl Roll {
    /// If the hosts that wait take as long as those before them.
    pub(super) fn expected_end(&self, now: Timestamp) -> Timestamp {
        let emptying = self.turns.values().map(|turn| (turn.closes_at - turn.began).0);
        let begun = i64::from(self.done) + self.turns.len() as i64;
        let closed = self.closed_s / i64::from(self.done.max(1));
        let each = (self.emptying_s + emptying.sum::<i64>()) / begun.max(1) + closed;
        let left = Vec::from_iter(
            self.turns.values().map(|turn| (turn.closes_at - now).0.max(0) + closed),
        );
        let work = left.iter().sum::<i64>() + each.saturating_mul(self.waiting.len() as i64);
        now + Seconds(left.into_iter().fold(work / i64::from(self.order.max.max(1)), i64::max))
    }
}
