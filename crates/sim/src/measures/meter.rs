//! Meters the farm's electricity.

use polder_model::{PowerPolicy, Timestamp, Watts};

use super::{Energy, Measures, Span};
use crate::Setup;
use crate::site::{PowerState, Worker};

const JOULES_PER_KWH: f64 = 3.6e6;

pub(crate) struct Meter {
    span: Span,
    /// For each of the farm's own nodes: its watts if they are known, and its present draw.
    nodes: Vec<(Option<Watts>, Draw)>,
    all: Draw,
    read_at: Timestamp,
    /// The price and the carbon of a kilowatt-hour.
    tariff: (f64, f64),
    is_in_dollars: bool,
    energy: Energy,
    owner_seconds: f64,
}

/// In watts. The last is the number of people at nodes.
#[derive(Clone, Copy, Default)]
struct Draw {
    total: f64,
    booting: f64,
    idle: f64,
    owners: f64,
}

impl Meter {
    pub fn new(setup: &Setup) -> Self {
        let mut meter = Self {
            span: setup.counted,
            nodes: setup.watts().map(|watts| (watts, Draw::default())).collect(),
            all: Draw::default(),
            read_at: setup.start,
            tariff: (0.0, 0.0),
            is_in_dollars: ["USD", "$"].contains(&&*setup.levers.power.currency),
            energy: Energy::default(),
            owner_seconds: 0.0,
        };
        meter.follow_tariff(&setup.levers.power, setup.start);
        meter
    }

    pub fn watts(&self) -> f64 {
        self.all.total
    }

    pub fn follow_tariff(&mut self, power: &PowerPolicy, now: Timestamp) {
        let tariff = power
            .tariff_at(now)
            .map_or((0.0, 0.0), |tariff| (tariff.price_per_kwh, tariff.co2_kg_per_kwh));
        if tariff != self.tariff {
            self.read(now);
            self.tariff = tariff;
        }
    }

    pub fn update(&mut self, index: usize, worker: &Worker, now: Timestamp) {
        let Some(&(watts, before)) = self.nodes.get(index) else { return };
        if watts.is_none() && !worker.has_owner && before.owners == 0.0 {
            return;
        }
        self.read(now);
        let Watts { asleep, idle, per_busy_core, booting } = watts.unwrap_or_default();
        let base = Draw { owners: worker.has_owner.into(), ..Draw::default() };
        let draw = match worker.power {
            PowerState::Asleep => Draw { total: asleep, ..base },
            PowerState::Awake if worker.is_idle() => Draw { total: idle, idle, ..base },
            PowerState::Awake => Draw {
                total: idle + per_busy_core * f64::from(worker.total.cores - worker.free.cores),
                ..base
            },
            _ => Draw { total: booting.max(idle), booting: booting.max(idle), ..base },
        };
        self.all.total += draw.total - before.total;
        self.all.booting += draw.booting - before.booting;
        self.all.idle += draw.idle - before.idle;
        self.all.owners += draw.owners - before.owners;
        self.nodes[index].1 = draw;
    }

    fn read(&mut self, now: Timestamp) {
        let seconds = self.span.overlap(std::mem::replace(&mut self.read_at, now), now) as f64;
        let kwh = |watts: f64| watts.max(0.0) * seconds / JOULES_PER_KWH;
        self.energy.total_kwh += kwh(self.all.total);
        self.energy.booting_kwh += kwh(self.all.booting);
        self.energy.idle_kwh += kwh(self.all.idle);
        self.energy.electricity_cost += kwh(self.all.total) * self.tariff.0;
        self.energy.co2_kg += kwh(self.all.total) * self.tariff.1;
        self.owner_seconds += self.all.owners * seconds;
    }

    pub fn finish(mut self, now: Timestamp, measures: &mut Measures) {
        self.read(now);
        let energy = self.energy;
        measures.energy = Energy { wasted_kwh: energy.booting_kwh + energy.idle_kwh, ..energy };
        measures.electricity_kwh = energy.total_kwh;
        measures.electricity_usd = if self.is_in_dollars { energy.electricity_cost } else { 0.0 };
        measures.owner_hours = self.owner_seconds / 3600.0;
    }
}
