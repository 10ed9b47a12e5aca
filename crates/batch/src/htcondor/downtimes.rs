//! Downtimes on HTCondor workers: the expression that has the meaning of [`Downtimes::admits`], and
//! the second look before a roll's command. They travel in the same ad as the holds.

use std::collections::HashMap;

use polder_classad::Ad;
use polder_model::{Downtime, DowntimeCause, Downtimes, Name, SeenDowntimes, host_of};
use polder_process::{CallError, CallResult, Clock, SystemClock, failed};
use polder_tools::htcondor::{Fields, Tools};

use super::class_rules::time_needed;
use super::power::{ask_startd, has_job};
use super::rule::owner_literal;
use super::slots::Contact;

/// Lists a worker's downtimes, each as its owner's name and its label.
pub(super) const SHOWN: &str = "PolderDowntimes";

pub(super) fn shown(slot: &Ad) -> Option<SeenDowntimes> {
    let text = slot.text(SHOWN)?;
    let (owners, downtimes): (Vec<_>, Vec<_>) =
        text.split(' ').filter_map(Downtime::from_label).unzip();
    Some(SeenDowntimes { owner: (*owners.first()?).into(), downtimes })
}

/// One host's attributes, each after a `;`. With no downtimes, they end those that it has.
pub(super) fn settings(owner: &str, downtimes: &[Downtime]) -> Result<String, CallError> {
    owner_literal(owner)?;
    let labels = Vec::from_iter(downtimes.iter().map(|it| format!("{owner}_{}", it.label())));
    Ok(format!(";{SHOWN} = \"{}\";PolderDrainAdmit = {}", labels.join(" "), admit(downtimes)))
}

/// The attributes that all hosts share.
pub(super) fn run_times(all: &Downtimes) -> String {
    let each = DowntimeCause::ALL.into_iter().map(|cause| {
        let (times, is_used) = (
            all.run_times_for(cause),
            all.hosts.values().flatten().any(|downtime| downtime.cause == cause),
        );
        let time =
            if is_used { time_needed(&times.rules, Some(times.others_s)) } else { "0".into() };
        format!(";{} = {time}", time_attribute(cause))
    });
    each.collect()
}

fn time_attribute(cause: DowntimeCause) -> &'static str {
    ["PolderDrainTime", "PolderRollTime", "PolderCapTime"][cause as usize]
}

fn admit(downtimes: &[Downtime]) -> String {
    const LIMIT: &str = "(TARGET.AllowedJobDuration ?: TARGET.AllowedExecuteDuration)";
    let keeps_out = downtimes.iter().map(|downtime| {
        let time = time_attribute(downtime.cause);
        let left = format!("{} - time()", downtime.from.0);
        let is_over = downtime.until.map(|until| format!("time() >= {} || ", until.0));
        let is_limited = format!("isInteger({LIMIT}) && {LIMIT} > 0 && {LIMIT} < {left}");
        format!("({}MY.{time} < {left} || {is_limited})", is_over.unwrap_or_default())
    });
    let keeps_out =
        Vec::from_iter(keeps_out.chain(downtimes.is_empty().then(|| "true".into()))).join(" && ");
    // A site's PREEMPT or IS_OWNER may name START. So a job that runs passes, and with none it is undefined.
    format!(
        "ifThenElse(TARGET.RequestCpus >= 0, MY.Activity =?= \"Busy\" && TARGET.JobStatus =?= 2 || {keeps_out}, false)"
    )
}

/// Asks each of a host's startds itself, since the collector's ads can be minutes old.
pub(super) fn second_look(
    tools: &Tools,
    contacts: &HashMap<Name, Contact>,
    owner: &str,
    host: &str,
) -> CallResult {
    let own = contacts.iter().filter(|(node, _)| host_of(node).eq_ignore_ascii_case(host));
    let mut startds = Vec::from_iter(own.map(|(_, contact)| &contact.startd));
    startds.sort_by_key(|startd| &startd.name);
    startds.dedup();
    if startds.is_empty() {
        return Err(failed("the collector does not list it"));
    }
    startds.into_iter().try_for_each(|startd| {
        let slots = ask_startd(tools, startd)?;
        let is_its = |slot: &Ad| {
            slot.text("Name").is_some_and(|name| host_of(&name).eq_ignore_ascii_case(host))
        };
        let is_closed = |slot: &Ad| {
            let now = slot.time("MyCurrentTime").unwrap_or_else(|| SystemClock.now());
            let ours = shown(slot).filter(|seen| *seen.owner == *owner);
            ours.is_some_and(|seen| {
                seen.downtimes.iter().any(|it| it.contains(now) && it.until.is_none())
            })
        };
        match () {
            () if slots.is_empty() || !slots.iter().all(is_its) => {
                Err(failed("the startd at its address shows no slot of it"))
            }
            () if slots.iter().any(has_job) => Err(failed("it has a job")),
            () if !slots.iter().all(is_closed) => Err(failed("it is not closed yet")),
            () => Ok(()),
        }
    })
}

#[cfg(test)]
mod tests {
    use polder_classad::{Expr, Value};
    use polder_model::{ClassRule, DrainMethod, JobClass, RunTimes, Seconds, Timestamp};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn class() -> impl Strategy<Value = JobClass> {
        let name = || select(&["", "ann", "Ann", "run_$INT(Step)", "a;b\"\\\n'"][..]);
        (name(), name(), 1..3_u32).prop_map(|(owner, batch, cores)| JobClass {
            owner: owner.into(),
            batch: batch.into(),
            cores,
            ..JobClass::default()
        })
    }

    fn times() -> impl Strategy<Value = RunTimes> {
        let rule = (class(), 1..60_i64).prop_map(|(JobClass { owner, batch, cores, .. }, time)| {
            ClassRule { owner, cores, batch: Some(batch), needs_s: Some(Seconds(time)) }
        });
        (vec(rule, 0..9), 1..60_i64)
            .prop_map(|(rules, others)| RunTimes { rules, others_s: Seconds(others) })
    }

    fn downtime() -> impl Strategy<Value = Downtime> {
        let cause = select(&DowntimeCause::ALL[..]);
        (980..1070_i64, prop::option::of(1..30_i64), cause).prop_map(|(from, length, cause)| {
            Downtime { from: Timestamp(from), until: length.map(|it| Timestamp(from + it)), cause }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_expression_equals_the_definition(
            run_times in [times(), times(), times()],
            downtimes in vec(downtime(), 0..3),
            (class, limit) in (class(), prop::option::of(1..60_i64)),
        ) {
            let all = Downtimes { hosts: [("n1".into(), downtimes.clone())].into(), run_times };
            let record = settings("polder-1", &downtimes).unwrap() + &super::run_times(&all);
            prop_assert!(!record.contains(['$', '\\', '\n', '\'']));
            let mut slot = Ad::default();
            for (name, value) in record.split(';').skip(1).map(|setting| setting.split_once(" = ").unwrap()) {
                slot.insert(name, Expr::parse(value).unwrap());
            }
            prop_assert_eq!(shown(&slot).map(|seen| seen.downtimes).unwrap_or_default(), downtimes);
            let mut job = Ad::default();
            job.insert_value("Owner", &*class.owner);
            job.insert_value("JobBatchName", &*class.batch);
            job.insert_value("RequestCpus", i64::from(class.cores));
            limit.into_iter().for_each(|limit| job.insert_value("AllowedExecuteDuration", limit));
            let admit = slot.get("PolderDrainAdmit").unwrap().clone();
            let expected = all.admits("n1", DrainMethod::Forecast, (&class, limit.map(Seconds)), Timestamp(1000));
            prop_assert_eq!(admit.eval(&slot, Some(&job), 1000), expected.into(), "{}", record);
            prop_assert_eq!(admit.eval(&slot, None, 1000), Value::Undefined);
            slot.insert_value("Activity", "Busy");
            job.insert_value("JobStatus", 2);
            prop_assert_eq!(admit.eval(&slot, Some(&job), 1000), true.into());
        }
    }
}
