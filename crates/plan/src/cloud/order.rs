//! Turns the choice of a machine into a rental and its order.

use polder_model::{
    InstanceState, JobClass, Name, NotRented, Reason, RentOrder, Resources, Role, Seconds, Shape,
    Timestamp,
};

use super::budget::Commitment;
use super::choose::{Candidate, InFlightCounts};
use super::rental::{Phase, Rental};
use super::rentals::Rentals;

/// A machine that has been chosen. Its lifetime and admission wait until all have been.
pub(super) struct Launch {
    pub machine: Name,
    /// A position among the candidates.
    pub candidate: usize,
    /// The groups that it is for.
    pub groups: Vec<usize>,
    pub reason: Reason,
}

impl Rentals<'_> {
    /// `life` is `None` for a machine that never ends.
    pub(super) fn commitment(&self, candidate: &Candidate, life: Option<Seconds>) -> Commitment {
        let now = self.input.now;
        Commitment {
            cost: candidate.cost.unwrap_or_default(),
            copies: 1,
            from: now,
            runs_until: life.map_or(Timestamp(i64::MAX), |life| now + life + Rental::LAST_MOMENTS),
            kept_for: Commitment::disk_time(candidate.template.keep_stopped),
        }
    }

    pub(super) fn can_be_restarted(&self, rental: &Rental) -> bool {
        let order = &rental.order;
        let listing = self.input.snapshot.cloud.listing(&order.provider);
        let namesakes = listing.map(|it| it.named(&order.machine)).unwrap_or_default();
        rental.phase == Phase::Stopped
            && rental.ending.is_none()
            && !rental.ids.is_empty()
            && self.policy.template(&order.template).is_some_and(|it| it.provider == order.provider)
            && matches!(namesakes, [only] if only.state == InstanceState::Stopped)
    }

    /// Records a new rental, if the budget allows, and returns its name.
    pub(super) fn book(
        &mut self,
        candidate: &Candidate,
        role: Role,
        life: Option<Seconds>,
        meant_for: Option<JobClass>,
        census: &mut InFlightCounts,
    ) -> Result<Name, NotRented> {
        let (now, template) = (self.input.now, candidate.template);
        let commitment = self.commitment(candidate, life);
        self.budget.allows(commitment)?;
        let zone = candidate.zone.clone()?;
        self.budget.commit(commitment);
        self.memory.orders += 1;
        self.memory.learned.note_order(&template.name, now);
        let [first, second] = draw(&self.input.policy.owner, now, self.memory.orders);

        let can_restart = |it: &&Rental| {
            let is_alike =
                candidate.has(it) && it.order.market == candidate.market && it.order.zone == zone;
            let is_it =
                if template.required { it.order.machine == template.name } else { is_alike };
            is_it && self.can_be_restarted(it)
        };
        let stopped = self.memory.rentals.values().find(can_restart);
        let machine = match stopped {
            Some(stopped) => stopped.order.machine.clone(),
            None if template.required => template.name.clone(),
            None => format!("{}-{}-{:010x}", self.policy.prefix, template.name, first >> 24).into(),
        };
        let order = RentOrder {
            machine: machine.clone(),
            provider: template.provider.clone(),
            zone: stopped.map_or(zone, |it| it.order.zone.clone()),
            template: template.name.clone(),
            shape: candidate.name.clone(),
            market: candidate.market,
            role,
            request_id: uuid(first, second),
            ordered_at: now,
            join_by: now + template.boot_timeout,
            ends_at: life.map(|life| now + life),
            overtime_s: Seconds(0),
            admission: Default::default(),
            restarts: stopped.and_then(|it| it.ids.first().cloned()),
            is_repeat: false,
        };
        let rental = Rental {
            order,
            since: now,
            size: size_of(candidate.shape),
            cost: candidate.cost,
            keep_stopped: template.keep_stopped,
            charged_until: now,
            meant_for,
            ..Rental::default()
        };
        census.add(&rental);
        self.memory.rentals.insert(machine.clone(), rental);
        Ok(machine)
    }

    /// Each machine has so far been given just the life that its first jobs need. All are now given
    /// as much more as the budget can spare, so that they can be used again, and overtime in proportion.
    pub(super) fn lengthen_lives(&mut self, launches: &[Launch], candidates: &[Candidate]) {
        let now = self.input.now;
        let least =
            |launch: &Launch| self.memory.rentals[&launch.machine].order.ends_at.map(|it| it - now);
        let lives: Vec<_> =
            launches.iter().map(|launch| (&candidates[launch.candidate], least(launch))).collect();
        let overtime = |candidate: &Candidate, to: i64| {
            let (usual, longest) =
                (candidate.template.lifetime.0, candidate.template.longest_life().0);
            Seconds((longest - usual).max(0) * to.min(usual) / usual.max(1))
        };
        let lengthened = |(candidate, least): &(&Candidate, Option<Seconds>), to: i64| {
            let usual = candidate.template.lifetime.min(Seconds(to));
            least.map(|least| Seconds(least.max(usual).0 + overtime(candidate, to).0))
        };
        let longest = lives.iter().map(|life| life.0.template.lifetime.0).max().unwrap_or(0);
        let (mut affordable, mut too_long) = (0, longest + 1);
        while too_long - affordable > 1 {
            let trial = affordable.midpoint(too_long);
            let changes = lives.iter().map(|life| {
                (self.commitment(life.0, life.1), self.commitment(life.0, lengthened(life, trial)))
            });
            *(if self.budget.can_spare(changes) { &mut affordable } else { &mut too_long }) = trial;
        }
        for (launch, life) in launches.iter().zip(&lives) {
            if let Some(rental) = self.memory.rentals.get_mut(&launch.machine) {
                rental.order.ends_at = lengthened(life, affordable).map(|life| now + life);
                rental.order.overtime_s = overtime(life.0, affordable);
            }
        }
    }
}

/// What is paid for, which is more than jobs can have.
pub(super) fn size_of(shape: &Shape) -> Resources {
    Resources { disk_mib: (shape.disk_gib() * 1024).try_into().unwrap_or(u32::MAX), ..shape.room() }
}

/// Bits that differ for each order of each installation, even after a journal is restored from a
/// backup. They need not be secret.
fn draw(owner: &str, now: Timestamp, order: u64) -> [u64; 2] {
    // The finalizer of SplitMix64.
    let mix = |state: u64, input: u64| {
        let bits = (state ^ input).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    };
    [1, 2].map(|seed| owner.bytes().map(u64::from).chain([now.0 as u64, order]).fold(seed, mix))
}

fn uuid(first: u64, second: u64) -> Name {
    let digits = format!("{first:016x}{second:016x}");
    let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|part| &digits[part]);
    format!("{a}-{b}-4{c}-8{d}-{e}").into()
}
