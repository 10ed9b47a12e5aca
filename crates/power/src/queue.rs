//! Runs orders on a bounded number of threads, and one at a time for each machine.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use polder_model::{Action, Name};

pub type DriverResult = Result<(), String>;

/// Steps wait only behind others in their own pool of threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadPool {
    Packets,
    /// The relay of the subnet at this position.
    Relay(usize),
    /// Controllers and a site's commands.
    Calls,
}

impl ThreadPool {
    fn max_threads(self) -> usize {
        match self {
            ThreadPool::Packets => 16,
            // By default, sshd begins to drop connections once ten are logging in.
            ThreadPool::Relay(_) => 8,
            // A minute's orders at the default rates can all hang. Each holds three open files, of
            // the 1024 that a service usually gets.
            ThreadPool::Calls => 256,
        }
    }
}

/// One way to carry out an order. They run side by side, and one that succeeds is enough.
pub struct Step {
    pub thread_pool: ThreadPool,
    pub run: Box<dyn FnOnce() -> DriverResult + Send>,
}

#[derive(Clone, Default)]
pub struct OrderQueue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    order_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// The first order of each machine is under way.
    orders: BTreeMap<Name, VecDeque<Order>>,
    thread_pools: BTreeMap<ThreadPool, Backlog>,
    ended: Vec<(Action, DriverResult)>,
}

struct Order {
    action: Action,
    unstarted: Vec<Step>,
    steps: usize,
    outcomes: Vec<DriverResult>,
}

#[derive(Default)]
struct Backlog {
    threads: usize,
    steps: VecDeque<(Name, Step)>,
}

impl OrderQueue {
    /// An order without steps succeeds at once.
    pub fn add(&self, action: Action, steps: Result<Vec<Step>, String>) {
        let mut state = self.lock();
        match steps {
            Ok(unstarted) if !unstarted.is_empty() => {
                let machine = action.node().clone();
                let order = Order { action, steps: unstarted.len(), unstarted, outcomes: vec![] };
                state.orders.entry(machine.clone()).or_default().push_back(order);
                self.start_first(&mut state, &machine);
            }
            nothing_to_do => state.ended.push((action, nothing_to_do.map(drop))),
        }
    }

    pub fn take_ended(&self) -> Vec<(Action, DriverResult)> {
        std::mem::take(&mut self.lock().ended)
    }

    pub fn wait_until_idle(&self, at_most: Duration) {
        let is_busy = |state: &mut State| !state.orders.is_empty();
        drop(self.0.order_ended.wait_timeout_while(self.lock(), at_most, is_busy));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start_first(&self, state: &mut State, machine: &Name) {
        let first = state.orders.get_mut(machine).and_then(VecDeque::front_mut);
        for step in first.map(|order| std::mem::take(&mut order.unstarted)).unwrap_or_default() {
            let (queue, thread_pool) = (self.clone(), step.thread_pool);
            let backlog = state.thread_pools.entry(thread_pool).or_default();
            if backlog.threads < thread_pool.max_threads() {
                match thread::Builder::new().spawn(move || queue.work(thread_pool)) {
                    Ok(_) => backlog.threads += 1,
                    Err(error) if backlog.threads == 0 => {
                        self.record(state, machine, Err(format!("cannot start a thread: {error}")));
                        continue;
                    }
                    Err(_) => {}
                }
            }
            backlog.steps.push_back((machine.clone(), step));
        }
    }

    fn work(&self, thread_pool: ThreadPool) {
        loop {
            let mut state = self.lock();
            let backlog = state.thread_pools.entry(thread_pool).or_default();
            let Some((machine, step)) = backlog.steps.pop_front() else {
                backlog.threads -= 1;
                return;
            };
            drop(state);
            // An order that never ended would block its machine for good.
            let outcome = panic::catch_unwind(AssertUnwindSafe(step.run))
                .unwrap_or_else(|_| Err("its driver crashed; please report this".into()));
            self.record(&mut self.lock(), &machine, outcome);
        }
    }

    fn record(&self, state: &mut State, machine: &Name, outcome: DriverResult) {
        let Some(orders) = state.orders.get_mut(machine) else { return };
        let Some(order) = orders.front_mut() else { return };
        order.outcomes.push(outcome);
        if let Some(order) = orders.pop_front_if(|order| order.outcomes.len() == order.steps) {
            if orders.is_empty() {
                state.orders.remove(machine);
            }
            state.ended.push(order.conclude());
            self.0.order_ended.notify_all();
            self.start_first(state, machine);
        }
    }
}

impl Order {
    fn conclude(self) -> (Action, DriverResult) {
        let mut causes: Vec<_> = self.outcomes.into_iter().filter_map(Result::err).collect();
        let have_all_failed = causes.len() == self.steps;
        causes.dedup();
        if have_all_failed {
            return (self.action, Err(causes.join("; ")));
        }
        for cause in causes {
            tracing::warn!("one of the ways to {} failed: {cause}", self.action);
        }
        (self.action, Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use polder_model::PowerOrder;

    use super::*;

    fn wake(machine: &str) -> Action {
        Action::Wake(PowerOrder { machine: machine.into(), ..Default::default() })
    }

    fn step(thread_pool: ThreadPool, run: impl FnOnce() -> DriverResult + Send + 'static) -> Step {
        Step { thread_pool, run: Box::new(run) }
    }

    #[test]
    fn a_full_lane_holds_up_no_other_and_starts_no_more_threads() {
        let (queue, gate) = (OrderQueue::default(), Arc::new(RwLock::new(())));
        let closed = gate.write().unwrap();
        for (thread_pool, count) in [(ThreadPool::Calls, 300), (ThreadPool::Relay(0), 20)] {
            for number in 0..count {
                let gate = gate.clone();
                let hang =
                    step(thread_pool, move || gate.read().map(drop).map_err(|it| it.to_string()));
                queue.add(wake(&format!("hung-{count}-{number}")), Ok(vec![hang]));
            }
            assert_eq!(queue.lock().thread_pools[&thread_pool].threads, thread_pool.max_threads());
        }
        queue.add(wake("near"), Ok(vec![step(ThreadPool::Packets, || Ok(()))]));
        queue.add(wake("far"), Ok(vec![step(ThreadPool::Relay(1), || Ok(()))]));
        polder_lab::wait_for("the other lanes", 60, || queue.lock().ended.len() == 2);
        drop(closed);
        queue.wait_until_idle(Duration::MAX);
        assert_eq!(queue.take_ended().iter().filter(|(_, it)| it.is_ok()).count(), 322);
    }

    #[test]
    fn an_order_fails_only_if_every_step_does_and_a_crash_blocks_nothing() {
        let queue = OrderQueue::default();
        let fail = || step(ThreadPool::Relay(0), || Err("down".into()));
        queue.add(wake("a"), Ok(vec![step(ThreadPool::Calls, || panic!("on purpose"))]));
        queue.add(wake("a"), Ok(vec![fail(), step(ThreadPool::Packets, || Ok(()))]));
        queue.add(wake("a"), Ok(vec![fail(), fail()]));
        queue.wait_until_idle(Duration::MAX);
        let outcomes: Vec<_> = queue.take_ended().into_iter().map(|(_, it)| it).collect();
        assert!(outcomes[0].as_ref().unwrap_err().contains("crashed"));
        assert_eq!(outcomes[1..], [Ok(()), Err("down".into())]);
    }
}
