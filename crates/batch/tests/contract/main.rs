//! What the loop may expect of any batch system, tested alike on each adapter and the simulator.

#![cfg(test)]

mod farms;
mod races;

use polder_control::Batch;
use polder_model::{Action, Hold, Name, Resources, Seconds, Snapshot, Threshold, Timestamp};
use polder_process::CallError;

const OWNER: &str = "polder-test";
const STRANGER: &str = "polder-other";
const CORES: u32 = 6;
const WIDE: u32 = 3;

/// A farm of one empty node, which has [`CORES`] cores.
trait Farm {
    fn batch(&mut self) -> &mut dyn Batch;
    fn now(&self) -> Timestamp;
    /// Its jobs outlast the test.
    fn submit(&mut self, cores: u32);
    /// Lets about a second pass, in which the scheduler may run.
    fn tick(&mut self);
    fn drain_as_administrator(&mut self);
    fn stop_server(&mut self);
}

/// Observes as an acting loop does.
fn cycle(farm: &mut dyn Farm) -> Result<Snapshot, CallError> {
    farm.tick();
    let now = farm.now();
    let snapshot = farm.batch().observe(now)?;
    assert_eq!(farm.batch().uphold(OWNER, false), []);
    Ok(snapshot)
}

#[track_caller]
fn until(farm: &mut dyn Farm, what: &str, is_so: impl Fn(&Snapshot) -> bool) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for _ in 0..90 {
        snapshot = cycle(farm).expect("the server answers");
        if snapshot.nodes.len() == 1 && is_so(&snapshot) {
            return snapshot;
        }
    }
    panic!("waited in vain for {what}: {snapshot:?}");
}

/// The cores of the running jobs, and of the waiting ones.
fn jobs(snapshot: &Snapshot) -> (Vec<u32>, Vec<u32>) {
    let mut running: Vec<_> = snapshot.nodes[0].running.iter().map(|job| job.size.cores).collect();
    running.sort();
    let waiting =
        snapshot.demand.iter().flat_map(|demand| vec![demand.request.cores; demand.count as usize]);
    (running, waiting.collect())
}

fn holder(snapshot: &Snapshot) -> Option<&str> {
    let hold = snapshot.nodes[0].hold.as_ref();
    hold.filter(|it| it.until > snapshot.taken_at).map(|it| &*it.owner)
}

/// It keeps all that the first job leaves.
fn hold(node: &Name, until: Timestamp) -> Action {
    let (wide, block) = (Threshold::from_cores(WIDE), Resources::new(WIDE, 128));
    let reserve = Resources::new(CORES - 1, 128);
    Action::Hold {
        node: node.clone(),
        hold: Hold { wide, block, reserve, until, ..Hold::default() },
    }
}

fn succeeds(farm: &mut dyn Farm, owner: &str, actions: &[Action]) -> Vec<bool> {
    farm.batch().apply(owner, actions).iter().map(Result::is_ok).collect()
}

fn keeps_the_contract(farm: &mut dyn Farm) {
    let empty = until(farm, "the node", |it| it.nodes[0].barrier.is_none());
    let (node, name) = (&empty.nodes[0], empty.nodes[0].name.clone());
    assert_eq!((node.total.cores, node.free.cores, jobs(&empty)), (CORES, CORES, (vec![], vec![])));
    assert_eq!((&empty.gaps[..], holder(&empty)), (&[][..], None));

    let now = farm.now();
    let counts_starts = farm.batch().job_starts(now).is_some();
    farm.submit(1);
    let busy = until(farm, "a job to run", |it| jobs(it) == (vec![1], vec![]));
    assert_eq!(busy.nodes[0].free.cores, CORES - 1);
    if counts_starts {
        let now = farm.now();
        assert_eq!([(); 2].map(|()| farm.batch().job_starts(now)), [Some(vec![1]), Some(vec![])]);
    }

    // A hold that is not renewed ends.
    let soon = farm.now() + Seconds(20);
    assert_eq!(succeeds(farm, OWNER, &[hold(&name, soon)]), [true]);
    until(farm, "the hold to show", |it| holder(it) == Some(OWNER));
    until(farm, "the hold to end", |it| holder(it).is_none());

    // Each action has its own outcome, and doing one twice is no fault.
    let (later, release) = (farm.now() + Seconds(600), [Action::Release { node: name.clone() }]);
    let actions = [hold(&"nowhere".into(), later), hold(&name, later), hold(&name, later)];
    assert_eq!(succeeds(farm, OWNER, &actions), [false, true, true]);
    until(farm, "the hold to show", |it| holder(it) == Some(OWNER));

    // Another manager can neither take it nor end it, and it keeps narrow jobs out.
    assert_eq!(succeeds(farm, STRANGER, &[hold(&name, later)]), [false]);
    assert_eq!(succeeds(farm, STRANGER, &release), [true]);
    farm.submit(1);
    farm.submit(1);
    until(farm, "two jobs to wait", |it| jobs(it) == (vec![1], vec![1, 1]));
    for _ in 0..6 {
        let held = cycle(farm).expect("the server answers");
        assert_eq!((jobs(&held), holder(&held)), ((vec![1], vec![1, 1]), Some(OWNER)));
        assert!(held.demand.iter().all(|demand| demand.fits.contains(held.nodes[0].class)));
    }

    farm.submit(WIDE);
    until(farm, "the wide job to start", |it| jobs(it) == (vec![1, WIDE], vec![1, 1]));
    assert_eq!([succeeds(farm, OWNER, &release), succeeds(farm, OWNER, &release)], [[true]; 2]);
    until(farm, "the rest to start", |it| {
        jobs(it) == (vec![1, 1, 1, WIDE], vec![]) && holder(it).is_none()
    });

    farm.drain_as_administrator();
    let drained = until(farm, "the drain to show", |it| it.nodes[0].barrier.is_some());
    assert_eq!(jobs(&drained).0, [1, 1, 1, WIDE]);

    farm.stop_server();
    let now = farm.now();
    let seen = farm.batch().observe(now);
    assert!(!seen.as_ref().is_ok_and(|it| it.gaps.is_empty()), "{seen:?}");
}
