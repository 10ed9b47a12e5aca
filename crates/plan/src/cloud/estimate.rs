//! What the forecast of a class of jobs means on one kind of rented machine.

use polder_model::{JobHints, Seconds};

use super::choose::Candidate;
use super::rentals::Rentals;
use crate::forecast::{Curve, HORIZONS, Lanes, over_time, value_at};

/// Forecasts lag, and machines differ.
const LEAST_MARGIN: f64 = 1.1;
/// A long tail is known less well, and loses more when it is cut off. So the margin is also at
/// least this much of the stretch over which the chance of still running fell tenfold.
const MARGIN_OF_THE_TAIL: f64 = 0.6;
/// A job that was cut short is likelier than its class to be long, and so to be cut short again.
const RERUN_RISK: f64 = 3.0;

/// Some like jobs, whether they wait or not.
#[derive(Clone, Copy)]
pub(super) struct Jobs {
    pub class: u32,
    pub cores: u32,
    pub wishes: JobHints,
}

/// Run times, in seconds, on cores of one speed.
#[derive(Clone, Copy)]
pub(super) struct RunTimes<'a> {
    curve: &'a Curve,
    is_trusted: bool,
    speed: f64,
}

impl RunTimes<'_> {
    pub fn mean(self) -> f64 {
        f64::from(self.curve.mean_run_time()).max(1.0) / self.speed
    }

    /// How many more jobs a slot starts within this time of its first.
    pub fn turnover(self, time: Seconds) -> f64 {
        if !self.is_trusted || time <= Seconds(0) {
            return 0.0;
        }
        let one_has_ended =
            value_at(self.curve.new_job_ended_by(), (time.0 as f64 * self.speed) as f32);
        f64::from(one_has_ended).max(time.0 as f64 / self.mean() - 1.0)
    }

    /// The mean time until the last of so many jobs has ended.
    fn slowest_of(self, jobs: u64) -> f64 {
        let running = self.curve.new_job_ended_by().map(|it| 1.0 - it.powi(jobs.min(1024) as i32));
        f64::from(over_time(&running)) / self.speed
    }

    /// Of the time that these jobs run, the share that is not lost with a preempted machine.
    fn useful_share(self, preemptions_a_second: f64) -> f64 {
        let (ended, hazard) = (self.curve.new_job_ended_by(), preemptions_a_second / self.speed);
        let risks = HORIZONS.map(|age| age * hazard as f32);
        let running: Lanes = std::array::from_fn(|it| (1.0 - ended[it]) * (-risks[it]).exp());
        let lost: Lanes = std::array::from_fn(|it| running[it] * risks[it]);
        f64::from(1.0 - over_time(&lost) / over_time(&running).max(1e-3)).clamp(0.01, 1.0)
    }
}

impl<'a> Rentals<'a> {
    pub(super) fn run_times(&self, class: u32, speed: f64) -> RunTimes<'a> {
        let forecast = self.input.outlook.of_class(Some(class));
        RunTimes { curve: forecast.curve, is_trusted: forecast.trusted, speed }
    }

    /// How much of a machine's life must be left for such a job to be very likely to finish.
    pub(super) fn need(&self, jobs: Jobs, speed: f64) -> Seconds {
        let forecast = self.input.outlook.of_class(Some(jobs.class));
        let declared = jobs.wishes.run_time.map(|time| time.0 as f64);
        let on_the_farm = if forecast.trusted {
            let risk = 1.0 - self.policy.confidence.fraction() as f32;
            let [likely, earlier] =
                [risk, (10.0 * risk).min(0.5)].map(|it| f64::from(forecast.ended_within(1.0 - it)));
            let with_margin =
                (likely * LEAST_MARGIN).max(likely + MARGIN_OF_THE_TAIL * (likely - earlier));
            with_margin.max(declared.unwrap_or(0.0))
        } else {
            let oldest = self.oldest_running.get(jobs.class as usize).copied().unwrap_or(0.0);
            declared.unwrap_or((self.policy.assumed_run_time.0 as f64).max(oldest * LEAST_MARGIN))
        };
        Seconds((on_the_farm / speed).ceil() as i64)
    }

    /// What these jobs cost beyond their own run time, in lost work and in egress, as a share of it.
    /// The farm has neither cost, so the jobs with the most of it should stay there.
    pub(super) fn penalty(&self, jobs: Jobs, candidate: &Candidate) -> f64 {
        let times = self.run_times(jobs.class, candidate.expected.speed);
        let lost = 1.0 / times.useful_share(candidate.expected.preemptions_a_second()) - 1.0;
        let core_price =
            candidate.cost.map_or(0.0, |it| it.machine()) / f64::from(candidate.shape.cores);
        let egress = self.egress_per_core_hour(jobs, times, candidate) / core_price.max(1e-4);
        lost * if jobs.wishes.has_run { RERUN_RISK } else { 1.0 } + egress
    }

    fn egress_per_core_hour(&self, jobs: Jobs, times: RunTimes, candidate: &Candidate) -> f64 {
        let core_hours = f64::from(jobs.cores) * times.mean() / 3600.0;
        let declared = jobs.wishes.output_mib.map(|mib| f64::from(mib) / 1024.0 / core_hours);
        candidate.provider.prices.egress_gib.0
            * declared.unwrap_or(self.policy.output_per_core_hour.gib())
    }

    /// Dollars for the work that a core of the farm does in an hour. The machine boots, keeps
    /// `jobs` jobs on `cores` cores for as long as `backlog` lasts, and is paid for until the
    /// slowest has ended. With no price, a core-hour counts as a dollar.
    pub(super) fn cost_of_work(
        &self,
        leader: Jobs,
        candidate: &Candidate,
        (jobs, cores): (u64, u64),
        backlog: Seconds,
    ) -> f64 {
        let (template, expected) = (candidate.template, candidate.expected);
        let hazard = expected.preemptions_a_second();
        let times = self.run_times(leader.class, expected.speed);
        let open_for = template.off_timer.unwrap_or(template.lifetime);
        let open_for = open_for.0.min(template.lifetime.0 - self.need(leader, expected.speed).0);
        let refilled_for = backlog.0.min(open_for).max(0) as f64;
        let survives = (-hazard * refilled_for).exp();
        let full_for = if hazard > 0.0 { (1.0 - survives) / hazard } else { refilled_for };
        let idle = template.off_timer.map_or(expected.idle_time_s, |_| Seconds(0));
        let last_jobs = times.slowest_of(jobs) + idle.0 as f64;
        let paid_for = expected.boot_time_s.0 as f64 + full_for + survives * last_jobs;
        let finished =
            cores as f64 * (full_for + survives * times.mean()) * times.useful_share(hazard);
        let price = candidate.cost.map_or(f64::from(candidate.shape.cores), |it| it.machine());
        (price * paid_for / finished + self.egress_per_core_hour(leader, times, candidate))
            / expected.speed
    }
}
