//! Does work side by side.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

/// The tools mostly wait on the network, but each is a process and a login to a daemon.
const AT_ONCE: usize = 16;
/// If no item ends for so long, those under way are taken to hang, and as many more are begun.
const STALL: Duration = Duration::from_millis(200);
/// Each tool holds two open files, of the 1024 that a service usually gets.
const MAX_THREADS: usize = 128;

/// Does `work` on every item, several at once, and gives the results in the items' order.
pub fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    side_by_side(items, items.len().min(AT_ONCE + 1).saturating_sub(1), MAX_THREADS, work)
}

/// The same for work that computes, and so gains nothing from more threads than there are cores.
pub fn on_every_core<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let helpers = cores().min(items.len()).saturating_sub(1);
    side_by_side(items, helpers, helpers, work)
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Begins with `first` threads beside the caller's, and adds more up to `most` while items hang.
fn side_by_side<'a, T: Sync, R: Send>(
    items: &'a [T],
    first: usize,
    most: usize,
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let (next, (ended, endings)) = (AtomicUsize::new(0), mpsc::channel());
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let results = turns.map_while(|index| Some((index, work(items.get(index)?))));
        results.inspect(|_| _ = ended.send(())).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let start = |count: usize| {
            (0..count).filter_map(|_| thread::Builder::new().spawn_scoped(scope, take_turns).ok())
        };
        let is_many = items.len() > AT_ONCE;
        let (mut helpers, mut tried): (Vec<_>, _) = (start(first).collect(), first);
        while is_many && tried < most && next.load(Ordering::Relaxed) < items.len() {
            if endings.recv_timeout(STALL).is_err() {
                helpers.extend(start(AT_ONCE));
                tried += AT_ONCE;
            }
        }
        let mut results = take_turns();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Among how many cores to share `amount` of computing, of which `least` is worth a thread.
pub fn shares(amount: usize, least: usize) -> usize {
    (amount / least).clamp(1, cores().min(AT_ONCE))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn items_that_hang_hold_up_no_other_and_the_order_stays() {
        let items: Vec<_> = (0..300).collect();
        // The first hundred end only once the last has begun.
        let (gate, running) = (Barrier::new(101), AtomicUsize::new(0));
        let results = in_parallel(&items, |item| {
            let alongside = running.fetch_add(1, Ordering::SeqCst);
            if !(100..299).contains(item) {
                gate.wait();
            }
            running.fetch_sub(1, Ordering::SeqCst);
            (alongside <= MAX_THREADS).then_some(*item)
        });
        assert_eq!(results.into_iter().collect::<Option<Vec<_>>>(), Some(items));
    }
}
