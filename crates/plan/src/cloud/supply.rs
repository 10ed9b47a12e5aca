//! Serves jobs from rented machines: those that are up, those on their way, then new ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use polder_model::{
    Action, Market, Money, NotRented, Offer, PendingReason, Reason, Resources, Role, Seconds,
    WorkerTemplate,
};

use super::budget::RentBudget;
use super::choose::{Candidate, InFlightCounts};
use super::in_time::Turnover;
use super::learned::Performance;
use super::order::Launch;
use super::rentals::{Rentals, takes_jobs};
use crate::demand::{Ledger, Packed, pack, taken_by_each};

/// These bound the work for one machine when thousands of groups wait.
const MAX_GROUPS_TRIED: usize = 256;
const MAX_GROUPS_PACKED: usize = 16;

/// A group with jobs that the farm has no room for yet.
struct UnmetDemand {
    group: usize,
    wanted: u64,
    penalty: f64,
    /// The candidates that could run its jobs, or why none could.
    suited: Result<Vec<usize>, NotRented>,
}

/// One machine, filled on paper.
struct Packing {
    candidate: usize,
    packed: Vec<Packed>,
    life: Seconds,
    usd_per_core_hour: f64,
}

impl Rentals<'_> {
    /// Serves wide jobs, before any block is kept or begun for them.
    pub fn serve_wide(&mut self, ledger: &mut Ledger) {
        let snapshot = self.input.snapshot;
        for worker in &snapshot.cloud.workers {
            ledger.fill_room_with_wide(worker.node, &snapshot.nodes[worker.node], |_| true);
        }
        self.serve_from_incoming(true, ledger);
    }

    pub fn serve_rest(&mut self, ledger: &mut Ledger) {
        self.serve_from_incoming(false, ledger);
    }

    fn serve_from_incoming(&mut self, are_wide: bool, ledger: &mut Ledger) {
        let (snapshot, now, mut pending_capacity) =
            (self.input.snapshot, self.input.now, std::mem::take(&mut self.pending_capacity));
        for (machine, room) in &mut pending_capacity {
            let order = &self.memory.rentals[machine].order;
            let Some((template, offer)) = self.offer_of(&order.template, &order.shape) else {
                continue;
            };
            *room = room.least(offer.total);
            let Some(expected) = self.expected_of(order) else { continue };
            let joins_at = now.max(order.ordered_at + expected.boot_time_s);
            let left = order.jobs_end_by().unwrap_or(now) - joins_at;
            let queue = if are_wide { &mut ledger.wide } else { &mut ledger.all };
            let fitting = queue.fitting(offer.class, &snapshot.demand);
            let is_admitted = |group: &usize| {
                let demand = &snapshot.demand[*group];
                let class = snapshot.job_classes.get(demand.class as usize);
                (are_wide || !self.input.is_starved[*group])
                    && class.is_some_and(|class| {
                        order.admission.admits(
                            class,
                            demand.wishes,
                            (order.market, order.speed(template)),
                            left,
                        )
                    })
            };
            let groups = fitting.unmet(ledger).take(MAX_GROUPS_TRIED).filter(is_admitted);
            let groups = groups.map(|group| (group, ledger.unmet(group)));
            let turnover = |group| self.starts_in_a_slot(group, template, expected);
            for Packed { group, served, .. } in
                pack(groups, &snapshot.demand, (&offer, room), fitting.smallest, turnover)
            {
                ledger.strike(group, served, PendingReason::Renting { machine: machine.clone() });
            }
        }
        self.pending_capacity = pending_capacity;
    }

    fn offer_of(&self, template: &str, shape: &str) -> Option<(&WorkerTemplate, Offer)> {
        let templates = self.policy.templates.iter().zip(&self.input.snapshot.cloud.offers);
        let (template, offers) = templates.into_iter().find(|it| *it.0.name == *template)?;
        let (_, offer) = template.shapes.iter().zip(offers).find(|it| *it.0.name() == *shape)?;
        Some((template, *offer))
    }

    /// How many of these jobs one slot of a new machine starts in time.
    fn starts_in_a_slot(
        &self,
        group: usize,
        template: &WorkerTemplate,
        expected: Performance,
    ) -> u64 {
        let in_time = Seconds(self.policy.max_wait.0.saturating_sub(expected.boot_time_s.0));
        let open_for = template.off_timer.map_or(in_time, |timer| timer.min(in_time));
        let class = self.input.snapshot.demand[group].class;
        (1.0 + self.run_times(class, expected.speed).turnover(open_for)) as u64
    }

    /// Rents for the jobs that are left. Returns whether any of them had a block under way.
    pub fn rent(&mut self, ledger: &mut Ledger) -> bool {
        let (candidates, mut census) = (self.candidates(), self.census());
        let mut unmet_demands = self.unmet_demands(&candidates, ledger);
        let (mut launches, mut takes_blocks) = (Vec::new(), false);
        for position in 0..unmet_demands.len() {
            while unmet_demands[position].wanted > 0 {
                let rest = &mut unmet_demands[position..];
                match self.rent_one(rest, &candidates, &mut census) {
                    Ok((launch, served)) => {
                        for (group, jobs) in launch.groups.iter().zip(served) {
                            let fate = PendingReason::Renting { machine: launch.machine.clone() };
                            takes_blocks |=
                                ledger.take_over(*group, jobs, self.policy.max_wait, fate);
                        }
                        launches.push(launch);
                    }
                    Err(why) => {
                        self.refusals.insert(rest[0].group, why);
                        break;
                    }
                }
            }
        }
        self.rent_spares(&candidates, ledger, &mut census, &mut launches);
        if !launches.is_empty() {
            let could_go =
                |it: &&UnmetDemand| it.suited.is_ok() && self.refusals.contains_key(&it.group);
            self.send(launches, &candidates, unmet_demands.iter().any(|demand| could_go(&demand)));
        }
        takes_blocks
    }

    /// The groups to rent for: accounts in their turn, and of each the best suited first. The farm's own
    /// room goes to the worst suited.
    fn unmet_demands(&mut self, candidates: &[Candidate], ledger: &Ledger) -> Vec<UnmetDemand> {
        let within = self.policy.max_wait;
        let late = ledger.late(within);
        let unmet_demands = (0..late.len()).filter(|group| late[*group] > 0).map(|group| {
            let suited = self.suited(group, candidates);
            let penalties = suited
                .iter()
                .flatten()
                .map(|it| self.penalty(self.jobs_of(group), &candidates[*it]));
            let penalty = penalties.fold(f64::INFINITY, f64::min);
            UnmetDemand { group, wanted: late[group], penalty, suited }
        });
        let mut unmet_demands: Vec<_> = unmet_demands.collect();
        let demand = ledger.demand;
        unmet_demands.sort_by(|a, b| {
            let rest = |it: &UnmetDemand| {
                (std::cmp::Reverse(demand[it.group].request), demand[it.group].waiting_since)
            };
            a.penalty.total_cmp(&b.penalty).then_with(|| rest(a).cmp(&rest(b)))
        });
        let (mut placed, mut heirs) = (vec![0; demand.len()], vec![0; demand.len()]);
        for outcome in ledger.outcomes() {
            match outcome.fate {
                PendingReason::FreeRoom
                | PendingReason::BlockReady { .. }
                | PendingReason::Booting { .. } => placed[outcome.demand] += outcome.count,
                PendingReason::Inherits { within_s } if within_s <= within => {
                    heirs[outcome.demand] += outcome.count
                }
                PendingReason::NoMatch => {
                    _ = self.refusals.insert(outcome.demand, NotRented::NoTemplateMatches)
                }
                _ => {}
            }
        }
        if unmet_demands.is_empty() {
            return unmet_demands;
        }
        let mut turnover = Turnover::new(self, within);
        for unmet_demand in
            unmet_demands.iter_mut().rev().filter(|unmet| !demand[unmet.group].has_several_nodes())
        {
            let group = unmet_demand.group;
            let starts = turnover.take(
                self,
                &demand[group],
                unmet_demand.wanted + heirs[group],
                placed[group],
            );
            unmet_demand.wanted -= starts.saturating_sub(heirs[group]);
            if unmet_demand.wanted == 0 {
                self.refusals.insert(group, NotRented::FarmInTime { within_s: within });
            }
        }
        let account_of = |group: usize| ledger.turns.shares.account_of(demand[group].class);
        let turns: BTreeMap<_, _> = ledger
            .all
            .order
            .iter()
            .enumerate()
            .rev()
            .map(|(turn, group)| (account_of(*group), turn))
            .collect();
        unmet_demands.sort_by_key(|unmet| turns.get(&account_of(unmet.group)).copied());
        unmet_demands
    }

    fn suited(&self, group: usize, candidates: &[Candidate]) -> Result<Vec<usize>, NotRented> {
        let demand = &self.input.snapshot.demand[group];
        if demand.wishes.avoids_rented {
            return Err(NotRented::OptedOut);
        }
        let (mut suited, mut why_not) = (Vec::new(), NotRented::NoTemplateMatches);
        for (position, candidate) in candidates.iter().enumerate() {
            let template = candidate.template;
            if template.required || taken_by_each(demand, &candidate.offer).is_none() {
                continue;
            }
            let needs_s = self.need(self.jobs_of(group), candidate.expected.speed);
            if demand.wishes.avoids_spot && candidate.market == Market::Spot {
                why_not = NotRented::AvoidsSpot;
            } else if needs_s.0 > template.lifetime.0 - template.boot_timeout.0 {
                why_not = NotRented::TooLong { needs_s, lifetime_s: template.lifetime };
            } else {
                suited.push(position);
            }
        }
        if suited.is_empty() { Err(why_not) } else { Ok(suited) }
    }

    /// Books the machine that finishes the first prospect's work for least, of those that can be
    /// had. Returns too how many jobs of each of its groups it serves.
    fn rent_one(
        &mut self,
        unmet_demands: &mut [UnmetDemand],
        candidates: &[Candidate],
        census: &mut InFlightCounts,
    ) -> Result<(Launch, Vec<u64>), NotRented> {
        let snapshot = self.input.snapshot;
        let class =
            snapshot.job_classes.get(snapshot.demand[unmet_demands[0].group].class as usize);
        let class = class.ok_or(NotRented::NoTemplateMatches)?;
        let (mut choices, mut why_not) = (Vec::new(), None);
        for &position in unmet_demands[0].suited.as_ref().map_err(Clone::clone)? {
            let candidate = &candidates[position];
            let choice = self.clearance(candidate, Some(class), census).and_then(|role| {
                let packing = self.pack(unmet_demands, position, candidate, role);
                self.budget
                    .allows(self.commitment(candidate, Some(packing.life)))
                    .map(|()| (role, packing))
            });
            match choice {
                Ok(choice) => choices.push(choice),
                Err(why) => why_not = why_not.or(Some(why)),
            }
        }
        let rank = |(role, it): &(Role, Packing)| {
            (
                *role == Role::Test,
                candidates[it.candidate].cost.is_none(),
                it.usd_per_core_hour.to_bits(),
            )
        };
        let (role, best) = choices
            .into_iter()
            .min_by_key(rank)
            .ok_or(why_not.unwrap_or(NotRented::NoTemplateMatches))?;
        self.have_required_up(candidates, census)?;
        let candidate = &candidates[best.candidate];
        let machine = self.book(candidate, role, Some(best.life), Some(class.clone()), census)?;

        let (groups, served): (Vec<_>, Vec<_>) =
            best.packed.iter().map(|packed| (packed.group, packed.served)).unzip();
        for packed in &best.packed {
            let unmet = unmet_demands.iter_mut().find(|unmet| unmet.group == packed.group);
            unmet.into_iter().for_each(|unmet| unmet.wanted -= packed.served);
        }
        let usd_per_core_hour = candidate.cost.map(|_| Money(best.usd_per_core_hour));
        let reason = Reason::FarmIsLate { jobs: served.iter().sum(), usd_per_core_hour };
        Ok((Launch { machine, candidate: best.candidate, groups, reason }, served))
    }

    /// Fills a machine with the first prospect's jobs, and then with the next ones'.
    fn pack(
        &self,
        unmet_demands: &[UnmetDemand],
        position: usize,
        candidate: &Candidate,
        role: Role,
    ) -> Packing {
        let (snapshot, template) = (self.input.snapshot, candidate.template);
        let is_suited = |unmet: &&UnmetDemand| {
            let class = snapshot.job_classes.get(snapshot.demand[unmet.group].class as usize);
            let is_barred = role == Role::Test
                && class.is_none_or(|class| self.policy.is_primary(&class.owner));
            unmet.suited.as_ref().is_ok_and(|suited| suited.contains(&position)) && !is_barred
        };
        let groups = unmet_demands
            .iter()
            .take(MAX_GROUPS_TRIED)
            .filter(is_suited)
            .map(|unmet| (unmet.group, unmet.wanted));
        let (offer, mut room) = (&candidate.offer, candidate.offer.total);
        let turnover = |group| self.starts_in_a_slot(group, template, candidate.expected);
        let mut packed =
            pack(groups, &snapshot.demand, (offer, &mut room), Resources::default(), turnover);
        packed.truncate(MAX_GROUPS_PACKED);
        let (jobs, cores) = packed
            .iter()
            .fold((0, 0), |(jobs, cores), packed| (jobs + packed.slots, cores + packed.cores));
        let needs = packed
            .iter()
            .map(|packed| self.need(self.jobs_of(packed.group), candidate.expected.speed));
        let need = needs.max().unwrap_or_default();
        let leader = self.jobs_of(unmet_demands[0].group);
        let usd_per_core_hour = self.cost_of_work(
            leader,
            candidate,
            (jobs, cores),
            self.backlog(&unmet_demands[0], candidate),
        );
        Packing {
            candidate: position,
            packed,
            life: Seconds(need.0 + template.boot_timeout.0),
            usd_per_core_hour,
        }
    }

    /// For how long a machine is likely to find more such jobs: while the limit on cores works
    /// through those that wait, or for as long again as there have been some.
    fn backlog(&self, unmet_demand: &UnmetDemand, candidate: &Candidate) -> Seconds {
        let demand = &self.input.snapshot.demand[unmet_demand.group];
        let cores = unmet_demand.wanted as f64 * f64::from(demand.request.cores);
        let rounds = self.policy.max_cores.map_or(0.0, |most| cores / f64::from(most.max(1)));
        let mean = self.run_times(demand.class, candidate.expected.speed).mean();
        Seconds(((rounds - 1.0) * mean) as i64).max(self.input.now - demand.waiting_since)
    }

    fn rent_spares(
        &mut self,
        candidates: &[Candidate],
        ledger: &Ledger,
        census: &mut InFlightCounts,
        launches: &mut Vec<Launch>,
    ) {
        let mut kept = BTreeMap::new();
        for (position, candidate) in
            candidates.iter().enumerate().filter(|it| it.1.shape.spares > 0)
        {
            let template = candidate.template;
            let idle = kept
                .entry((&template.name, &candidate.name))
                .or_insert_with(|| self.count_idle(candidate, ledger));
            let need =
                (self.policy.assumed_run_time.0 as f64 / candidate.expected.speed).ceil() as i64;
            let life = Seconds(need.saturating_add(template.boot_timeout.0)).min(template.lifetime);
            while *idle < candidate.shape.spares {
                let booked = self.clearance(candidate, None, census).and_then(|role| {
                    self.budget.allows(self.commitment(candidate, Some(life)))?;
                    self.have_required_up(candidates, census)?;
                    self.book(candidate, role, Some(life), None, census)
                });
                let Ok(machine) = booked else { break };
                launches.push(Launch {
                    machine,
                    candidate: position,
                    groups: Vec::new(),
                    reason: Reason::Spare,
                });
                *idle += 1;
            }
        }
    }

    /// The machines of this shape, up or on their way, that no job has or is counted against.
    fn count_idle(&self, candidate: &Candidate, ledger: &Ledger) -> u32 {
        let is_its = |machine| {
            self.memory
                .rentals
                .get(machine)
                .filter(|it| candidate.has(it) && it.order.role != Role::Test)
        };
        let is_empty = |room: &Resources| candidate.offer.total.fits_in(*room);
        let incoming = self
            .pending_capacity
            .iter()
            .filter(|(machine, room)| is_empty(room) && is_its(machine).is_some());
        let up = self.input.snapshot.cloud.workers.iter().filter(|worker| {
            let node = &self.input.snapshot.nodes[worker.node];
            let is_free =
                node.running.is_empty() && node.is_open() && ledger.offered[worker.node].is_none();
            is_free && is_its(&worker.name).is_some_and(takes_jobs)
        });
        (incoming.count() + up.count()) as u32
    }

    /// `is_choosy` if some jobs that could go are staying at home.
    fn send(&mut self, launches: Vec<Launch>, candidates: &[Candidate], is_choosy: bool) {
        self.lengthen_lives(&launches, candidates);
        self.budget = RentBudget::new(self.policy.budget, &self.memory, self.input.now);
        let mut admissions = BTreeMap::new();
        for Launch { machine, candidate, groups, reason } in launches {
            let role = self.memory.rentals[&machine].order.role;
            let write =
                || Arc::new(self.admission(&candidates[candidate], &groups, role, is_choosy));
            let admission = admissions
                .entry((candidate, groups.clone(), role == Role::Test))
                .or_insert_with(write);
            if let Some(rental) = self.memory.rentals.get_mut(&machine) {
                rental.order.admission = admission.clone();
                let action = Action::Rent(rental.order.clone().into());
                self.decide(action, reason);
            }
        }
    }
}
