//! polder's loop on a farm where things go wrong.

use polder_model::{Action, Reason, Seconds};
use polder_sim::Measures;

use crate::{polder, small_farm, watch};

const BEGINS: Seconds = Seconds::hours(12);
const ENDS: Seconds = Seconds::hours(14);

/// The minutes since the fault began, the held nodes, and the decisions, for each cycle of it.
type Story = Vec<(i64, Vec<usize>, Vec<(Action, Reason)>)>;

fn with_fault(kind: &str, node: &str) -> (Story, Measures) {
    let setup = small_farm(&format!(
        r#"faults = [{{ kind = "{kind}", at = "12h", lasts = "2h" {node} }}]"#
    ));
    let mut story = Story::new();
    let measures = watch(&setup, &polder(), |moment| {
        if (BEGINS..ENDS).contains(&moment.elapsed()) {
            let decisions = moment
                .decisions()
                .iter()
                .map(|decision| (decision.action.clone(), decision.reason.clone()));
            story.push((
                (moment.elapsed().0 - BEGINS.0) / 60,
                moment.held_nodes(),
                decisions.collect(),
            ));
        }
    });
    assert!(
        measures.waits.wide_never_started * 4 < measures.waits.wide_jobs,
        "{kind}: no recovery: {measures:?}"
    );
    (story, measures)
}

#[test]
fn blind_or_dead_polder_removes_nothing_and_its_holds_lapse() {
    for kind in ["collector_down", "node_unlisted", "queue_down", "polder_killed"] {
        let (story, _) = with_fault(kind, "");
        assert!(!story[0].1.is_empty(), "{kind}: the fault must strike while holds are in force");
        assert!(story.iter().all(|(_, _, decisions)| decisions.is_empty()), "{kind}: {story:?}");
        assert!(
            story.iter().all(|(minute, held, _)| *minute < 20 || held.is_empty()),
            "{kind}: {story:?}"
        );
    }
}

#[test]
fn a_short_death_costs_no_hold() {
    let setup = small_farm(r#"faults = [{ kind = "polder_killed", at = "12h", lasts = "2m" }]"#);
    let mut held = Vec::new();
    watch(&setup, &polder(), |moment| {
        if (BEGINS..Seconds(BEGINS.0 + 180)).contains(&moment.elapsed()) {
            held.push(moment.held_nodes());
        }
    });
    assert!(!held[0].is_empty() && held[0].iter().all(|node| held[2].contains(node)), "{held:?}");
}

#[test]
fn an_administrators_drain_is_never_held() {
    let (story, _) = with_fault("admin_drain", ", node = 1");
    assert!(story.iter().all(|(_, held, _)| !held.contains(&1)), "{story:?}");
    assert!(story.iter().any(|(_, held, _)| !held.is_empty()));
}

#[test]
fn failing_commands_are_retried_with_back_off() {
    let (story, _) = with_fault("commands_fail", "");
    let holds = story
        .iter()
        .flat_map(|(_, _, decisions)| decisions)
        .filter(|(it, _)| matches!(it, Action::Hold { .. }));
    // Without back-off, several nodes would be tried in each of the 120 cycles.
    assert!((6..=50).contains(&holds.count()), "{story:?}");
}

#[test]
fn blocks_that_the_scheduler_will_not_use_are_given_back() {
    let (story, _) = with_fault("wide_jobs_refused", "");
    let mut reasons =
        story.iter().flat_map(|(_, _, decisions)| decisions).map(|(_, reason)| reason);
    assert!(reasons.any(|reason| matches!(reason, Reason::Unused { .. })));
    assert!(story.iter().filter(|(_, held, _)| held.is_empty()).count() >= 30, "{story:?}");
}

#[test]
fn nodes_that_keep_forgetting_their_holds_are_tried_again_and_then_left_alone() {
    let (story, _) = with_fault("holds_forgotten", "");
    let holds_sent = |minutes: std::ops::Range<i64>| {
        let cycles = story.iter().filter(|(minute, ..)| minutes.contains(minute));
        let actions = cycles.flat_map(|(_, _, decisions)| decisions);
        actions.filter(|(action, _)| matches!(action, Action::Hold { .. })).count()
    };
    assert!(holds_sent(0..10) > 0 && holds_sent(10..120) < 20, "{story:?}");
}
