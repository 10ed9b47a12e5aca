//! Writes the rule by which a new machine takes jobs.

use std::collections::BTreeMap;

use polder_model::{Admission, ClassRule, JobHints, Name, Role, Seconds};

use super::choose::Candidate;
use super::estimate::Jobs;
use super::rentals::Rentals;

/// The rule must fit in a start-up script, for which EC2 allows 16 kB.
const MAX_RULES: usize = 24;
/// Jobs whose penalty is within this of those that a machine is for do as well there.
const AS_GOOD: f64 = 0.05;
/// Sending this much costs about a cent.
const HARMLESS_OUTPUT_MIB: u32 = 100;

impl Rentals<'_> {
    pub(super) fn jobs_of(&self, group: usize) -> Jobs {
        let demand = &self.input.snapshot.demand[group];
        Jobs { class: demand.class, cores: demand.request.cores.max(1), wishes: demand.wishes }
    }

    /// For a machine that is rented for `groups`. If `is_choosy`, it leaves to the farm the jobs
    /// that would cost more there than these.
    pub(super) fn admission(
        &self,
        candidate: &Candidate,
        groups: &[usize],
        role: Role,
        is_choosy: bool,
    ) -> Admission {
        let (snapshot, speed) = (self.input.snapshot, candidate.expected.speed);
        let own: Vec<Jobs> = groups.iter().map(|group| self.jobs_of(*group)).collect();
        // A job that takes whatever node it gets has no one width for a rule to name.
        let takes_any_width = groups.iter().any(|group| snapshot.demand[*group].whole_node);
        let is_choosy = is_choosy && !own.is_empty() && !takes_any_width;
        let worst = own.iter().map(|jobs| self.penalty(*jobs, candidate)).fold(0.0, f64::max);
        let may_go = |jobs: &Jobs| !is_choosy || self.penalty(*jobs, candidate) <= worst + AS_GOOD;

        let waiting: Vec<Jobs> =
            (0..snapshot.demand.len()).map(|group| self.jobs_of(group)).collect();
        let running = (0..).zip(&snapshot.job_classes);
        let running = running.map(|(class, it)| Jobs {
            class,
            cores: it.cores.max(1),
            wishes: JobHints::default(),
        });
        let mut needs = BTreeMap::<u32, (usize, Option<Seconds>)>::new();
        for (rank, jobs) in own.iter().chain(&waiting).enumerate() {
            let need = (rank < own.len() || may_go(jobs)).then(|| self.need(*jobs, speed));
            let (first, known) = needs.entry(jobs.class).or_insert((rank, need));
            // The jobs that it is for must get in, whatever others of their class declare.
            if rank < own.len() || *first >= own.len() {
                *known = need.max(*known);
            }
        }
        for jobs in running.take(MAX_RULES * 10) {
            needs
                .entry(jobs.class)
                .or_insert_with(|| (usize::MAX, may_go(&jobs).then(|| self.need(jobs, speed))));
        }

        let output = |jobs: &Jobs| jobs.wishes.output_mib.map(|mib| mib.div_ceil(jobs.cores));
        let most_output =
            own.iter().chain(waiting.iter().filter(|it| may_go(it))).filter_map(output).max();
        let pays_for_output = is_choosy && candidate.provider.prices.egress_gib.0 > 0.0;
        let (rules, is_complete) = self.rules(&needs);
        let assumed = Seconds((self.policy.assumed_run_time.0 as f64 / speed).ceil() as i64);
        let longest = needs
            .values()
            .filter_map(|need| need.1)
            .filter(|_| !is_complete || takes_any_width)
            .max();
        Admission {
            rules,
            others_need_s: (!is_choosy).then(|| longest.map_or(assumed, |it| it.max(assumed))),
            max_output_mib_per_core: pays_for_output
                .then(|| most_output.unwrap_or(0).saturating_mul(2).max(HARMLESS_OUTPUT_MIB)),
            refuses_reruns: is_choosy
                && candidate.expected.preemptions_a_second() > 0.0
                && own.iter().all(|jobs| !jobs.wishes.has_run),
            speed_per_mille: Some((speed * 1000.0).round() as u32),
            barred_owners: if role == Role::Test {
                self.policy.primary_accounts.clone()
            } else {
                Vec::new()
            },
        }
    }

    /// One rule serves an owner's batches where they are alike, and then also the next that the
    /// owner submits. Returns too whether every class has a rule.
    fn rules(&self, needs: &BTreeMap<u32, (usize, Option<Seconds>)>) -> (Vec<ClassRule>, bool) {
        let mut by_owner =
            BTreeMap::<(&Name, u32), BTreeMap<&Name, (usize, Option<Seconds>)>>::new();
        for (position, (rank, need)) in needs {
            let Some(class) = self.input.snapshot.job_classes.get(*position as usize) else {
                continue;
            };
            let batches = by_owner.entry((&class.owner, class.cores)).or_default();
            let known = batches.entry(&class.batch).or_insert((*rank, *need));
            *known = (*known).min((*rank, *need));
        }
        let mut rules = Vec::new();
        for ((owner, cores), batches) in by_owner {
            let rule = |batch, needs_s| ClassRule { owner: owner.clone(), cores, batch, needs_s };
            let first = batches.values().min().copied().unwrap_or_default();
            if batches.values().all(|(_, need)| *need == first.1) {
                rules.push((first.0, rule(None, first.1)));
            } else {
                let each = batches.into_iter();
                rules.extend(
                    each.map(|(batch, (rank, need))| (rank, rule(Some(batch.clone()), need))),
                );
            }
        }
        rules.sort_by_key(|(rank, _)| *rank);
        let is_complete = rules.len() <= MAX_RULES;
        (rules.into_iter().take(MAX_RULES).map(|(_, rule)| rule).collect(), is_complete)
    }
}
