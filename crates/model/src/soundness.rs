//! Tests a snapshot that comes from a file for all that an adapter would have ensured.

use crate::{Policy, Snapshot};

impl Snapshot {
    /// The planner indexes by these positions without a test of its own.
    pub fn check_against(&self, policy: &Policy) -> Result<(), &'static str> {
        let require = |is_so: bool, cause| if is_so { Ok(()) } else { Err(cause) };
        let (templates, offers) = (&policy.cloud.templates, &self.cloud.offers);
        // A required machine takes no jobs, so an adapter may give it no offers.
        let mut pairs = templates.iter().zip(offers);
        require(
            templates.len() == offers.len()
                && pairs.all(|(it, offers)| it.required || it.shapes.len() == offers.len()),
            "the config's cloud templates or shapes differ in number from those that it was made with",
        )?;
        let has_group = |machine: &crate::Machine| {
            let group = policy.power.machines.get(machine.group);
            group.is_some_and(|it| it.personalities.len().max(1) == machine.personalities.len())
        };
        require(
            self.machines.iter().all(has_group),
            "the config's power groups differ from those that it was made with",
        )?;

        let presences = self.machines.iter().filter_map(|machine| machine.presence.as_ref());
        let mut nodes = presences
            .flat_map(|it| &it.nodes)
            .chain(self.cloud.workers.iter().map(|worker| &worker.node));
        let running = self.nodes.iter().flat_map(|node| &node.running).filter_map(|job| job.class);
        let mut classes = running.chain(self.demand.iter().map(|demand| demand.class));
        let mut charges = self.demand.iter().flat_map(|demand| &demand.charges);
        let accounts = &self.shares.accounts;
        let is_whole =
            (0..).zip(accounts).all(|(position, account)| account.parent < Some(position))
                && self.shares.of_class.iter().all(|account| (*account as usize) < accounts.len())
                && self.demand.iter().all(|demand| demand.span.nodes > 0)
                && nodes.all(|node| *node < self.nodes.len())
                && classes.all(|class| (class as usize) < self.job_classes.len())
                && charges.all(|charge| (charge.allowance as usize) < self.allowances.len())
                && self
                    .machines
                    .iter()
                    .all(|machine| machine.personality < machine.personalities.len())
                && self.nodes.is_sorted_by(|a, b| a.name < b.name)
                && self.machines.is_sorted_by(|a, b| a.name < b.name);
        require(is_whole, "its parts do not fit together; export it again")
    }
}
