//! Groups of demand in order, with look-ups by node class and by width.

use std::collections::BTreeMap;
use std::rc::Rc;

use polder_model::{Amounts, Demand, Resources};

use super::Ledger;

pub(crate) struct DemandOrder {
    pub order: Vec<usize>,
    by_class: BTreeMap<u32, Rc<Fitting>>,
    by_cores: BTreeMap<u32, DemandOrder>,
    /// For each run of 64 classes, which of them each group fits, and its request. Side by side,
    /// these are read many times faster than the groups themselves.
    tables: BTreeMap<u32, Vec<(u64, Amounts<u32>)>>,
}

/// The groups of a queue that fit one class of node.
pub(crate) struct Fitting {
    pub all: Vec<usize>,
    /// No job of these groups asks for less of anything.
    pub smallest: Resources,
    /// The groups before this position are wholly served.
    served: std::cell::Cell<usize>,
}

impl DemandOrder {
    pub fn new(order: Vec<usize>) -> Self {
        Self {
            order,
            by_class: BTreeMap::new(),
            by_cores: BTreeMap::new(),
            tables: BTreeMap::new(),
        }
    }

    /// The groups that a hold from so many cores could be for. With 0, those that need devices.
    pub fn of_width(&mut self, cores: u32, demand: &[Demand]) -> &mut DemandOrder {
        let has_width = |group: &usize| {
            let Demand { whole_node, request, .. } = demand[*group];
            whole_node || request.cores == cores || (cores == 0 && request.has_devices())
        };
        let find = || DemandOrder::new(self.order.iter().copied().filter(has_width).collect());
        self.by_cores.entry(cores).or_insert_with(find)
    }

    pub fn fitting(&mut self, class: u32, demand: &[Demand]) -> Rc<Fitting> {
        let find = || {
            let row = |group: &usize| {
                (demand[*group].fits.word(class / 64), demand[*group].request.amounts())
            };
            let table = self
                .tables
                .entry(class / 64)
                .or_insert_with(|| self.order.iter().map(row).collect());
            // Without a branch, as the processor could not guess which groups fit.
            let (mut all, mut count, mut least) =
                (vec![0; table.len()], 0, Resources::MOST.amounts());
            for (group, (word, amounts)) in self.order.iter().zip(&*table) {
                let fits = (word >> (class % 64) & 1) as u32;
                all[count] = *group;
                count += fits as usize;
                least = std::array::from_fn(|it| least[it].min(amounts[it] | fits.wrapping_sub(1)));
            }
            all.truncate(count);
            Rc::new(Fitting { all, smallest: Resources::from_amounts(least), served: 0.into() })
        };
        self.by_class.entry(class).or_insert_with(find).clone()
    }
}

impl Fitting {
    /// The groups from the first that has unmet jobs.
    pub fn unmet<'a>(&'a self, ledger: &Ledger) -> impl Iterator<Item = usize> + use<'a> {
        let rest = &self.all[self.served.get()..];
        let served = rest.iter().take_while(|demand| ledger.unmet(**demand) == 0).count();
        self.served.set(self.served.get() + served);
        rest[served..].iter().copied()
    }
}
