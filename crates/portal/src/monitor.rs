//! Monitors every job of the portal, from one thread that shares out the work.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use polder_jobs::{JobService, Watch};

const POLL: Duration = Duration::from_millis(100);
const PURGE_EVERY: Duration = Duration::from_secs(3600);
/// A job whose mail server or volume hangs takes one of these, and the others go on.
const MAX_AT_ONCE: usize = 8;

pub fn tend_for_ever(service: &JobService) {
    // A job that is being looked at has no watch here.
    let watches: Mutex<HashMap<u64, Option<Watch>>> = Mutex::default();
    let watches = || watches.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut purged, mut last_begun) = (None::<Instant>, 0);
    thread::scope(|scope| {
        loop {
            if purged.is_none_or(|when| when.elapsed() > PURGE_EVERY) {
                purged = Some(Instant::now());
                scope.spawn(|| service.purge().inspect_err(|error| tracing::warn!("{error}")));
            }
            let mut active = service
                .active_jobs()
                .inspect_err(|error| tracing::warn!("{error}"))
                .unwrap_or_default();
            watches().retain(|id, watch| watch.is_none() || active.binary_search(id).is_ok());
            // In turn, so that busy jobs cannot keep the later ones waiting.
            let served = active.partition_point(|id| *id <= last_begun);
            active.rotate_left(served);
            for id in active {
                let known = watches().entry(id).or_insert_with(|| Some(Watch::default())).clone();
                let Some(mut watch) = known.filter(|watch| service.is_due(id, watch)) else {
                    continue;
                };
                if watches().values().filter(|it| it.is_none()).count() >= MAX_AT_ONCE {
                    break;
                }
                watches().insert(id, None);
                last_begun = id;
                scope.spawn(move || {
                    look_safely(id, &mut watch, |watch| service.look(id, watch));
                    watches().insert(id, Some(watch));
                });
            }
            thread::sleep(POLL);
        }
    })
}

/// After a panic the job gives its place back, and has another turn once it has rested.
fn look_safely(id: u64, watch: &mut Watch, look: impl FnOnce(&mut Watch)) {
    if catch_unwind(AssertUnwindSafe(|| look(watch))).is_err() {
        tracing::error!("job {id}: polder failed while it followed this job, and will try again");
        *watch = Watch::after_fault();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_whose_look_panics_rests_and_keeps_no_worker() {
        let mut watch = Watch::default();
        look_safely(1, &mut watch, |_| {});
        assert!(!watch.is_resting());
        look_safely(1, &mut watch, |_| panic!("a fault in polder"));
        assert!(watch.is_resting());
    }
}
