//! Closes and reopens hosts, by a drain or an offline mark whose note names its owner.

use std::collections::{BTreeMap, BTreeSet};

use polder_model::{Action, Name, host_of, short};
use polder_process::{CallResult, failed, in_parallel};

use super::{Host, HostState, Job, Listing, System};

const CLOSED_BY: &str = "closed by ";

/// A site's own note stays, so that it can be put back.
pub(crate) fn closing_note(before: &str, owner: &str) -> String {
    let separator = if before.is_empty() { "" } else { "; " };
    format!("{before}{separator}{CLOSED_BY}{owner}")
}

/// If a polder has closed the host: the note that it had before, and that polder's name. A note
/// can outlive its mark, so it proves nothing alone.
pub(crate) fn own_note(host: &Host) -> Option<(&str, &str)> {
    let (before, owner) = host.note.rsplit_once(CLOSED_BY).filter(|_| host.is_drained)?;
    let is_polder = owner.starts_with("polder") && !owner.contains(' ');
    is_polder.then(|| (before.trim_end_matches("; "), owner))
}

pub(super) fn is_ours(host: &Host, owner: &str) -> bool {
    own_note(host).is_some_and(|(_, closer)| closer == owner)
}

/// Gives an outcome for each action. The cycle's own, older listing can only forbid one.
pub(super) fn apply(
    system: &dyn System,
    listing: &Listing,
    owner: &str,
    actions: &[&Action],
) -> Vec<CallResult> {
    let mut outcomes: Vec<CallResult> = vec![Ok(()); actions.len()];
    // Each turn has at most one action for each host, so all of a turn can share their looks.
    let (mut turns, mut counts) = (Vec::<Vec<usize>>::new(), BTreeMap::<&Name, usize>::new());
    for (position, action) in actions.iter().enumerate() {
        let turn = counts.entry(action.node()).or_default();
        turns.resize(turns.len().max(*turn + 1), Vec::new());
        turns[*turn].push(position);
        *turn += 1;
    }
    let mut failures = BTreeSet::new();
    for turn in turns {
        let (stopped, going): (Vec<usize>, Vec<usize>) =
            turn.iter().partition(|it: &&usize| failures.contains(actions[**it].node()));
        for position in stopped {
            outcomes[position] = Err(failed("not tried, after an earlier failure"));
        }
        let chosen: Vec<_> = going.iter().map(|position| actions[*position]).collect();
        for (position, outcome) in going.into_iter().zip(take_turn(system, listing, owner, &chosen))
        {
            failures.extend(outcome.is_err().then_some(actions[position].node()));
            outcomes[position] = outcome;
        }
    }
    outcomes
}

fn take_turn<'a>(
    system: &dyn System,
    listing: &'a Listing,
    owner: &str,
    actions: &[&'a Action],
) -> Vec<CallResult> {
    let look = |names: Vec<&Name>| {
        let hosts = if names.is_empty() { Ok(Vec::new()) } else { system.look(&names) };
        hosts.map(|hosts| {
            hosts.into_iter().map(|host| (host.name.clone(), host)).collect::<BTreeMap<_, _>>()
        })
    };
    // A roll is for a whole machine, which may have several vnodes.
    let parts =
        |name: &'a Name| listing.hosts.iter().filter(move |host| host_of(&host.name) == &**name);
    let named = actions.iter().flat_map(|action| match action {
        Action::Run(order) => parts(&order.host).map(|host| &host.name).collect(),
        _ => vec![action.node()],
    });
    let before = match look(named.collect()) {
        Ok(hosts) => hosts,
        Err(error) => return vec![Err(error); actions.len()],
    };
    let begun = in_parallel(actions, |it| match (it, before.get(it.node())) {
        (Action::CloseRental { machine }, None) => (*it, confirm_unused(listing, machine)),
        (Action::Run(order), _) => {
            let mut looks =
                parts(&order.host).map(|part| confirm_ready(part, before.get(&part.name)));
            (
                *it,
                looks
                    .next()
                    .unwrap_or_else(|| Err(failed("it is not listed")))
                    .and_then(|()| looks.collect()),
            )
        }
        (_, host) => (*it, begin(system, owner, it, host)),
    });
    // A job can land just before a mark, and Torque's tool reports no failure to set one.
    let is_marked = |action: &Action, outcome: &CallResult| {
        let marks = matches!(
            action,
            Action::CloseMachine { .. } | Action::CloseRental { .. } | Action::Reopen { .. }
        );
        marks && outcome.is_ok() && before.contains_key(action.node())
    };
    let after =
        look(begun.iter().filter(|it| is_marked(it.0, &it.1)).map(|it| it.0.node()).collect());
    in_parallel(&begun, |(action, outcome)| match &after {
        _ if !is_marked(action, outcome) => outcome.clone(),
        Ok(after) => {
            after.get(action.node()).map_or(Ok(()), |it| confirm(system, owner, action, it))
        }
        Err(error) => Err(error.clone()),
    })
}

const TAKEN: &str = "it has just been taken by a job";

/// The second look before a roll's command. `listed` is from the cycle's own listing.
fn confirm_ready(listed: &Host, now: Option<&Host>) -> CallResult {
    match now {
        _ if !listed.is_in_downtime => Err(failed("it is not closed yet")),
        Some(host) if host.is_busy => Err(failed("it has a job")),
        Some(Host { state: HostState::Up, is_drained: false, .. }) => Ok(()),
        _ => Err(failed("it is no longer up")),
    }
}

/// A host that has been taken out of its partitions is not listed, and its jobs run on.
fn confirm_unused(listing: &Listing, name: &Name) -> CallResult {
    let has_job = listing.jobs.iter().flat_map(Job::places).any(|(host, _)| host == name);
    match has_job || !listing.is_whole {
        true => Err(failed("it is not listed, but the queue may still have a job on it")),
        false => Ok(()),
    }
}

fn begin(system: &dyn System, owner: &str, action: &Action, host: Option<&Host>) -> CallResult {
    let host = match (action, host) {
        (Action::UnlistRental { machine }, _)
            if host.is_none_or(|it| it.rented_speed.is_some()) =>
        {
            return system.forget(machine);
        }
        (_, None) => return Err(failed(format!("{} does not list it", system.server()))),
        (_, Some(host)) => host,
    };
    match action {
        Action::Reopen { .. } if is_ours(host, owner) => system.open(host),
        Action::Reopen { .. } => Ok(()),
        Action::CloseMachine { .. } | Action::CloseRental { .. } | Action::Sleep(_)
            if host.is_busy =>
        {
            Err(failed(TAKEN))
        }
        Action::CloseRental { .. } | Action::RetireRental { .. } if host.is_drained => Ok(()),
        Action::CloseMachine { .. } if is_ours(host, owner) => Ok(()),
        Action::CloseMachine { .. } if host.is_drained => {
            Err(failed(format!("someone else has closed it: {:?}", short(&host.note))))
        }
        Action::CloseMachine { .. } if host.state != HostState::Up => {
            Err(failed("it is no longer up"))
        }
        Action::CloseMachine { .. } | Action::CloseRental { .. } | Action::RetireRental { .. } => {
            system.close(host, owner)
        }
        Action::Sleep(_) if matches!(host.state, HostState::Asleep { .. }) => Ok(()),
        Action::Sleep(_) if is_ours(host, owner) => system.power_down(host),
        Action::Sleep(_) => Err(failed("it is no longer closed by polder")),
        _ => Err(failed(format!("{} has no way to do that", system.server()))),
    }
}

fn confirm(system: &dyn System, owner: &str, action: &Action, host: &Host) -> CallResult {
    let refused =
        || Err(failed(format!("{} did not change it; run `polder check`", system.server())));
    match action {
        Action::Reopen { .. } if is_ours(host, owner) => refused(),
        Action::Reopen { .. } => Ok(()),
        Action::CloseMachine { .. } if !is_ours(host, owner) => refused(),
        Action::CloseMachine { .. } if host.is_busy => system.open(host).and(Err(failed(TAKEN))),
        // A rented host stays closed, since it may already be ending itself.
        _ if host.is_busy => Err(failed(TAKEN)),
        _ if host.is_drained => Ok(()),
        _ => refused(),
    }
}
