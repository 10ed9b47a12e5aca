//! When nodes fail soon after polder has touched them, it touches no more.

use polder_model::{CannotHold, MachineState, PendingReason, Seconds, StaysAwake};
use polder_plan::{Halt, Plan};

use crate::campus::Campus;
use crate::world::{World, cores};

/// Runs a cycle whose actions succeed.
fn act(world: &mut World) -> Plan {
    let (now, plan) = (world.now, world.cycle());
    for decision in &plan.decisions {
        world.memory.record(&decision.action, true, world.policy.lease(), now);
    }
    plan
}

/// Three nodes of six are held, and `fail` then strikes the first `failing` of them.
fn after_failures(failing: usize, fail: fn(&mut World, usize)) -> (World, Plan) {
    let mut world = World::new(8, &[0; 6]).without_limits();
    world.queue("wide", cores(8), 3);
    act(&mut world);
    assert_eq!(world.held(), ["n0:8", "n1:8", "n2:8"]);
    (0..failing).rev().for_each(|node| fail(&mut world, node));
    world.queue("wide", cores(8), 4);
    let plan = act(&mut world);
    (world, plan)
}

fn close(world: &mut World, node: usize) {
    world.snapshot.nodes[node].barrier = Some(CannotHold::Closed { state: "down".into() });
}

#[test]
fn two_nodes_that_vanish_restart_or_go_down_stop_new_holds_and_no_others() {
    let failures: [fn(&mut World, usize); 3] = [
        |world, node| drop(world.snapshot.nodes.remove(node)),
        |world, node| world.snapshot.nodes[node].started = Some(world.now),
        close,
    ];
    for fail in failures {
        let (mut world, plan) = after_failures(2, fail);
        assert!(matches!(&plan.halts[..], [Halt::Holds { failed, .. }] if failed.len() == 2));
        let is_halted = |fate: &PendingReason| {
            matches!(fate, PendingReason::CannotHold { barrier: CannotHold::OthersFailed { .. } })
        };
        assert!(world.fates(&plan, "wide").iter().any(|(_, fate)| is_halted(fate)), "{plan:?}");
        (0..40).for_each(|_| drop(act(&mut world)));
        assert!(world.held().contains(&"n2:8".into()) && !world.held().contains(&"n3:8".into()));

        world.memory.set_paused(false);
        assert_eq!(act(&mut world).halts, []);
        assert!(world.held().contains(&"n3:8".into()));
    }
}

#[test]
fn one_failure_an_owners_return_and_an_administrators_drain_stop_nothing() {
    let owner = |world: &mut World, node: usize| {
        close(world, node);
        world.snapshot.nodes[node].has_owner = true;
    };
    let drain = |world: &mut World, node: usize| {
        world.snapshot.nodes[node].barrier = Some(CannotHold::Draining { reason: "disk".into() });
    };
    for (world, plan) in
        [after_failures(1, close), after_failures(2, owner), after_failures(2, drain)]
    {
        assert_eq!((plan.halts, world.held().len()), (vec![], 4));
    }
}

#[test]
fn a_node_that_never_shows_its_hold_is_set_aside_and_another_is_held() {
    let mut world = World::new(8, &[0; 2]).without_limits();
    world.queue("wide", cores(8), 1);
    let mut held = Vec::new();
    for _ in 0..10 {
        act(&mut world);
        world.snapshot.nodes[0].hold = None;
        held.extend(world.held());
    }
    assert_eq!(held, [["n0:8"; 6].as_slice(), &["n1:8"; 4]].concat());
}

#[test]
fn no_more_machines_sleep_while_most_that_are_called_do_not_wake() {
    let mut campus = Campus::new("[[machines]]\nnames = ['pc*']\nsleep = 'command'\n");
    campus.add("pc", 2, cores(4), true);
    campus.minutes(30);
    campus.pcs.iter_mut().for_each(|pc| pc.is_dead = true);
    campus.queue("alice", cores(4), 2);
    campus.minutes(35);
    campus.world.withdraw("alice");
    campus.add("pcz", 1, cores(4), true);
    assert_eq!(campus.minutes(18), [""; 0]);
    let plan = campus.cycle();
    assert_eq!(plan.machines[2].state, MachineState::Idle { why: StaysAwake::OthersFailedToWake });
    assert!(matches!(&plan.halts[..], [Halt::Sleep { failed }] if failed.len() == 2));
    campus.world.now = campus.world.now + Seconds::hours(1);
    assert_eq!(campus.cycle().halts, []);
}

#[test]
fn a_narrow_job_that_matches_only_closed_nodes_is_told_so() {
    let mut world = World::new(8, &[8]);
    close(&mut world, 0);
    let plan = world.cycle();
    assert_eq!(world.fates(&plan, "narrow"), [(500, PendingReason::NodesClosed)]);
}
