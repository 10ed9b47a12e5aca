//! What is left of each budget, if every machine ran to the end of its life.

use polder_model::{Budget, HourlyCost, Money, NotRented, Period, Seconds, Timestamp};

use super::memory::CloudMemory;
use super::rental::{Phase, Rental};
use super::status::BudgetStatus;

/// The budgets allow for polder itself being down so long.
const LONGEST_OUTAGE: Seconds = Seconds::hours(3);

#[derive(Clone)]
pub(super) struct RentBudget {
    /// Each period now, and the next one. Machines only end, so no later one can cost more.
    windows: Vec<Window>,
    now: Timestamp,
}

#[derive(Clone, Copy)]
struct Window {
    period: Period,
    start: Timestamp,
    end: Timestamp,
    limit: Money,
    spent: f64,
    committed: f64,
}

/// The most that one machine can yet cost.
#[derive(Clone, Copy)]
pub(super) struct Commitment {
    pub cost: HourlyCost,
    pub copies: u32,
    pub from: Timestamp,
    pub runs_until: Timestamp,
    /// For how long after that its disk may be kept.
    pub kept_for: Seconds,
}

impl Commitment {
    pub fn of(rental: &Rental, now: Timestamp) -> Self {
        let last_moment = rental.paid_until().max(now + Rental::LAST_MOMENTS);
        let (runs_until, kept_for) = match (rental.phase, Self::disk_time(rental.keep_stopped)) {
            (Phase::Gone { may_be_alive: false }, _) => (rental.charged_until, Seconds(0)),
            (Phase::Gone { .. }, kept) => {
                let until = if rental.is_stopped { rental.charged_until } else { last_moment };
                (until, kept.max(rental.since + Rental::DOUBTED_FOR - until))
            }
            (Phase::Stopped, _) if rental.order.ends_at.is_none() => (now, Seconds(i64::MAX)),
            (Phase::Stopped, kept) => (now, (rental.since + kept - now).max(Rental::LAST_MOMENTS)),
            (_, kept) => (last_moment, kept),
        };
        let (cost, from) = (rental.cost.unwrap_or_default(), rental.charged_until);
        Self { cost, copies: rental.copies(), from, runs_until, kept_for }
    }

    /// Only polder deletes a machine that is kept stopped, and it may be down when that is due.
    pub fn disk_time(keep_stopped: Option<Seconds>) -> Seconds {
        keep_stopped.map_or(Seconds(0), |kept| Seconds(kept.0.saturating_add(LONGEST_OUTAGE.0)))
    }

    fn within(self, window: &Window) -> f64 {
        let hours = |from: Timestamp, until: Timestamp| {
            (until.min(window.end) - from.max(window.start)).0.max(0) as f64 / 3600.0
        };
        let running = self.cost.total() * hours(self.from, self.runs_until);
        let stopped = self.cost.disk * hours(self.runs_until, self.runs_until + self.kept_for);
        (running + stopped) * f64::from(self.copies)
    }
}

impl Window {
    fn left(&self) -> f64 {
        self.limit.0 - self.spent - self.committed
    }
}

impl RentBudget {
    pub fn new(budget: Budget, memory: &CloudMemory, now: Timestamp) -> Self {
        let windows = budget.limits().flat_map(|(period, limit)| {
            let window = |moment: Timestamp, spent: f64| {
                let (start, end) = period.around(moment);
                let committed = memory.spending.doubted_between(start, end);
                Window { period, start, end, limit, spent, committed }
            };
            let current = window(now, memory.spending.spent_in(period, now));
            [current, window(current.end, 0.0)]
        });
        let mut budget = Self { windows: windows.collect(), now };
        memory.rentals.values().for_each(|rental| budget.commit(Commitment::of(rental, now)));
        budget
    }

    pub fn allows(&self, commitment: Commitment) -> Result<(), NotRented> {
        let is_passed = |window: &&Window| {
            let usd = commitment.within(window);
            usd > 0.0 && usd > window.left() + 1e-9
        };
        match self.windows.iter().find(is_passed) {
            Some(it) => Err(NotRented::OverBudget { period: it.period, limit_usd: it.limit }),
            None => Ok(()),
        }
    }

    pub fn commit(&mut self, commitment: Commitment) {
        self.windows.iter_mut().for_each(|window| window.committed += commitment.within(window));
    }

    /// Whether longer lives, each given as its pledge before and after, take at most half of what
    /// is left. The other half is for the jobs that come next.
    pub fn can_spare(
        &self,
        changes: impl Iterator<Item = (Commitment, Commitment)> + Clone,
    ) -> bool {
        self.windows.iter().all(|window| {
            let more = changes.clone().map(|(old, new)| new.within(window) - old.within(window));
            more.sum::<f64>() <= window.left().max(0.0) / 2.0
        })
    }

    pub fn status(&self) -> Vec<BudgetStatus> {
        let current = self.windows.iter().filter(|window| window.start <= self.now);
        let status = |window: &Window| BudgetStatus {
            period: window.period,
            limit_usd: window.limit,
            spent_usd: Money(window.spent),
            committed_usd: Money(window.committed),
        };
        current.map(status).collect()
    }
}
