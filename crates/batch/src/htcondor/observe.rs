//! One look at a running pool.

use std::collections::HashMap;

use polder_classad::{Ad, Ads};
use polder_model::{ObservationFailure, Seconds, Snapshot, Timestamp, printable};
use polder_process::{CallError, CallErrorKind, in_parallel};
use polder_tools::htcondor::{Fields, Tools};

use super::attributes::Wanted;
use super::jobs::ScheddQueue;
use super::power::Power;
use super::schedds::{self, Schedd};
use super::slot_cache::SlotCache;
use super::{HtCondor, allowances, empty, holds, running, slots, view};
use crate::notices::Notices;

/// Each round follows one more step of attributes that name others. The next cycle goes on.
const MAX_ROUNDS: usize = 8;

pub(super) fn observe(pool: &mut HtCondor, now: Timestamp) -> Result<Snapshot, CallError> {
    let mut notices = std::mem::take(&mut pool.pending_notices);
    let tools = &pool.tools;
    let listed = schedds::list(tools)?;
    let mut gaps = pool.roster.missing(tools, &listed, now);
    let templates = pool.cloud.as_ref().map(|cloud| &cloud.ads[..]).unwrap_or_default();
    let (slots, answers) = read_both_sides(
        tools,
        &mut pool.slots,
        &listed,
        pool.power.as_ref(),
        templates,
        &mut pool.wanted,
        &mut notices,
    )?;
    tools.ensure_not_stopped()?;
    notices.unreadable("slot", &slots.problems);
    let mut slots = slots.ads;
    add_gpu_properties(tools, &pool.wanted, &mut slots)?;
    if let Some(power) = &mut pool.power {
        power.survey(&mut slots, Some(tools), now, &mut notices);
    }
    add_dynamic_slots(tools, &mut slots)?;

    let mut queue = ScheddQueue::default();
    for (schedd, answer) in listed.iter().zip(&answers) {
        gaps.extend(schedd.gap(answer));
        match answer {
            Ok(answer) => {
                notices.unreadable("job", &answer.problems);
                queue.add(&schedd.daemon.name, &answer.ads, &pool.wanted, now);
            }
            Err(_) if schedd.guests.is_some() => notices.add(format!(
                "jobs flock in from {}, whose queue cannot be read, so polder does nothing for them; run `polder check`",
                printable(&schedds::source(&schedd.daemon.name))
            )),
            Err(_) => {}
        }
    }
    tools.ensure_not_stopped()?;
    pool.dates.fill_in(tools, &listed, &mut queue.groups);
    let mut offered = pool.power.as_ref().map(|it| it.offered(&pool.wanted)).unwrap_or_default();
    pool.cloud.iter().for_each(|cloud| cloud.offer(&mut offered));
    let mut view = view::build(slots, offered, queue, now, &mut notices);
    pool.cloud.iter_mut().for_each(|cloud| cloud.complete(&mut view, now));
    if let Some(power) = &mut pool.power {
        power.complete(&mut view);
        power.ask_about_flocking(tools, &listed, &mut view);
    }
    let needs_priorities = pool.power.as_ref().is_some_and(Power::needs_priorities)
        && !view.snapshot.demand.is_empty();
    let negotiator = (&mut pool.knobs, &mut pool.priorities, needs_priorities);
    if let Err(error) = allowances::charge(tools, &listed, negotiator, &mut view, &mut notices) {
        gaps.push(ObservationFailure::NoAnswer {
            source: "the collector".into(),
            error: error.message,
        });
    }
    let failure = pool.priorities.failure.clone().filter(|_| needs_priorities);
    gaps.extend(
        failure
            .map(|error| ObservationFailure::NoAnswer { source: "the negotiator".into(), error }),
    );
    // This is the last call, so it fails too if any before it was cut short by a stop.
    let match_period = match_period(tools).or_else(|error| match error.kind {
        CallErrorKind::Cancelled => Err(error),
        _ => Ok(None),
    })?;
    (pool.last_seen, pool.contacts, pool.evidence) = (now, view.contacts, view.evidence);
    pool.holds.follow(holds::Seen { contacts: &pool.contacts, at: now });
    Ok(Snapshot { match_period, gaps, notices: notices.into_list(), ..view.snapshot })
}

/// Asks each side again until it has given all that any expression names.
pub(super) fn read_both_sides(
    tools: &Tools,
    cache: &mut SlotCache,
    listed: &[Schedd],
    power: Option<&Power>,
    templates: &[Ad],
    wanted: &mut Wanted,
    notices: &mut Notices,
) -> Result<(Ads, Vec<Result<Ads, CallError>>), CallError> {
    let mut read_slots = |wanted: &Wanted| cache.read(tools, wanted.of_slots());
    let mut asked = wanted.clone();
    let mut slots = read_slots(&asked)?;
    let mut answers = in_parallel(listed, |schedd| schedd.read(tools, &asked));
    for round in 1.. {
        let jobs: Vec<_> = answers.iter().flatten().flat_map(|answer| &answer.ads).collect();
        let mut unlisted = power.map(|power| power.examples(&asked)).unwrap_or_default();
        unlisted.extend_from_slice(templates);
        *wanted = asked.revised(&slots.ads, &unlisted, &jobs);
        let next = wanted.together_with(&asked);
        let slots_lack = !next.of_slots().is_subset(&asked.of_slots());
        let jobs_lack = !next.of_job_groups().is_subset(&asked.of_job_groups())
            || !next.of_single_jobs().is_subset(&asked.of_single_jobs());
        if wanted.is_cut || round == MAX_ROUNDS {
            let notice = "some job or slot names more attributes than polder fetches, \
                          so it may be taken not to match";
            notices.add(notice.to_owned());
        }
        if round == MAX_ROUNDS || !(slots_lack || jobs_lack || next.has_more_roots_than(&asked)) {
            break;
        }
        if slots_lack {
            slots = read_slots(&next)?;
        }
        if jobs_lack {
            let earlier: Vec<_> = listed.iter().zip(answers).collect();
            // One that failed is not asked again, or a hung one would cost a timeout each round.
            answers = in_parallel(&earlier, |(schedd, answer)| match answer {
                Ok(_) => schedd.read(tools, &next),
                Err(error) => Err(error.clone()),
            });
        }
        asked = next;
    }
    for name in wanted.stand_ins() {
        notices.add(format!(
            "a slot's expression names each job's {name}; polder judges a group of like jobs by \
             its first job's id, and by the date of the oldest"
        ));
    }
    Ok((slots, answers))
}

fn add_dynamic_slots(tools: &Tools, slots: &mut Vec<Ad>) -> Result<(), CallError> {
    if slots.iter().any(running::needs_dynamic_slots) {
        let place = ["Name", "SlotID", "DynamicSlot"];
        let query = tools.status(["-constraint", "DynamicSlot =?= true"]);
        slots.extend(query.only(place.into_iter().chain(running::FIELDS)).ads()?.ads);
    }
    Ok(())
}

/// Each GPU's properties are in an attribute named for that GPU, which no projection can foresee.
fn add_gpu_properties(tools: &Tools, wanted: &Wanted, slots: &mut [Ad]) -> Result<(), CallError> {
    let has_gpus = |slot: &Ad| slot.amount("TotalSlotGPUs") > 0;
    if !wanted.names_of_slots("AvailableGPUs") || !slots.iter().any(has_gpus) {
        return Ok(());
    }
    let constraint = format!("{} && TotalSlotGPUs > 0", slots::NOT_DYNAMIC);
    let whole = tools.status(["-constraint", &constraint]).ads()?.ads;
    let whole: HashMap<_, _> = whole.iter().map(|slot| (slot.text("Name"), slot)).collect();
    for slot in slots {
        let gpus = whole.get(&slot.text("Name")).into_iter().flat_map(|it| empty::gpu_ads(it));
        gpus.for_each(|(name, properties)| slot.insert(name, properties.clone()));
    }
    Ok(())
}

const PERIODS: [&str; 3] =
    ["LastNegotiationCyclePeriod0", "LastNegotiationCyclePeriod1", "LastNegotiationCyclePeriod2"];

fn match_period(tools: &Tools) -> Result<Option<Seconds>, CallError> {
    let negotiators = tools.status(["-negotiator"]).only(PERIODS).ads()?.ads;
    let periods = negotiators.iter().flat_map(|ad| PERIODS.map(|name| ad.int(name)));
    Ok(periods.flatten().filter(|period| *period > 0).max().map(Seconds))
}
