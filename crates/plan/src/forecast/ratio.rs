//! Figures that are learned for each kind of rented machine, starting from what the config says.

use polder_model::MachineKind;
use serde::{Deserialize, Serialize};

/// One sum over another, such as preemptions over machine-hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ratio {
    pub sum: f64,
    pub per: f64,
}

impl Ratio {
    /// Past `most` of what it is per, it forgets as much as it learns.
    pub fn add(&mut self, news: Ratio, most: f64) {
        let keep = (most / (self.per + news.per)).min(1.0);
        *self = Ratio { sum: (self.sum + news.sum) * keep, per: (self.per + news.per) * keep };
    }

    fn estimate(self, prior: f64, weight: f64) -> f64 {
        Some((self.sum + prior * weight) / (self.per + weight))
            .filter(|it| it.is_finite() && *it >= 0.0)
            .unwrap_or(prior)
    }
}

/// In units of what a ratio is per.
pub(crate) struct Weights {
    /// What the config's figure counts for, against what its template's machines have shown.
    pub config: f64,
    /// What the template's counts for, against what one shape in one zone has shown.
    pub template: f64,
    pub remembered: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ByKind(Vec<(MachineKind, Ratio)>);

impl ByKind {
    pub fn add(&mut self, kind: MachineKind, news: Ratio, weights: &Weights) {
        let position = self.position(&kind).unwrap_or_else(|position| {
            self.0.insert(position, (kind, Ratio::default()));
            position
        });
        self.0[position].1.add(news, weights.remembered);
    }

    /// A kind that little is known of borrows from the others of its template.
    pub fn estimate(&self, kind: &MachineKind, configured: f64, weights: &Weights) -> f64 {
        let mut all = Ratio::default();
        for (_, ratio) in self.0.iter().filter(|(other, _)| other.template == kind.template) {
            all.add(*ratio, f64::INFINITY);
        }
        let of_template = all.estimate(configured, weights.config);
        let own = self.position(kind).map(|position| self.0[position].1);
        own.map_or(of_template, |own| own.estimate(of_template, weights.template))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &MachineKind> {
        self.0.iter().map(|(kind, _)| kind)
    }

    fn position(&self, kind: &MachineKind) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.cmp(kind))
    }
}
