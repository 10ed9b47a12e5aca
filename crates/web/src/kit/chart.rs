//! Line charts as SVG. Each series has its own dashes and mark, as well as its own colour.

use std::fmt::Write;

use maud::{Markup, Render, html};

use super::Unit;

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 230.0;
/// The edges of the plot.
const LEFT: f64 = 54.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const MARKS: [&str; 6] = [
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.5-3.5h7v7h-7z",
    "m0-5l4.5 8h-9z",
    "m0-5l5 5l-5 5l-5-5z",
    "m0 5l4.5-8h-9z",
    "m-5-1.5h10v3h-10z",
];
const LOG_TICKS: [f64; 9] =
    [1.0, 10.0, 60.0, 600.0, 3600.0, 21_600.0, 86_400.0, 604_800.0, 2_592_000.0];

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub note: String,
    pub x: Unit,
    pub y: Unit,
    pub series: Vec<Series>,
    /// Whether each point is a result of its own, and gets a mark. Durations along x then have
    /// a logarithmic scale.
    pub has_marks: bool,
}

#[derive(Default)]
pub struct Series {
    pub name: String,
    /// Which of the six styles it has. It stays the same from chart to chart.
    pub style: usize,
    /// A line breaks where y is not a number.
    pub points: Vec<(f64, f64)>,
    pub is_unjoined: bool,
}

struct Scale {
    ticks: Vec<f64>,
    range: (f64, f64),
    is_log: bool,
}

impl Scale {
    fn new(unit: Unit, values: impl Iterator<Item = f64> + Clone, is_log: bool) -> Self {
        let (least, most) =
            (values.clone().fold(f64::MAX, f64::min), values.fold(f64::MIN, f64::max));
        let mut ticks = unit.ticks(if unit == Unit::Moment { least } else { least.min(0.0) }, most);
        if is_log {
            let first =
                LOG_TICKS.iter().rposition(|it| *it <= least).unwrap_or(0).min(LOG_TICKS.len() - 2);
            let last = LOG_TICKS.iter().position(|it| *it >= most).unwrap_or(LOG_TICKS.len() - 1);
            ticks = LOG_TICKS[first..=last.max(first + 1)].to_vec();
        }
        let mut range = (ticks[0], ticks[ticks.len() - 1]);
        if unit == Unit::Moment && most > least {
            ticks.retain(|tick| (least..=most).contains(tick));
            range = (least, most);
        }
        Self { ticks, range, is_log }
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let bend = |it: f64| if self.is_log { it.max(1.0).ln() } else { it };
        let part = (bend(value) - bend(self.range.0)) / (bend(self.range.1) - bend(self.range.0));
        ((from + part.clamp(0.0, 1.0) * (to - from)) * 10.0).round() / 10.0
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let is_drawn = |series: &&Series| series.points.iter().any(|(_, y)| y.is_finite());
        let drawn: Vec<_> = self.series.iter().filter(is_drawn).collect();
        html! {
            figure.alone[drawn.len() == 1] {
                h3 { (self.title) }
                @if drawn.is_empty() { p.empty { "Nothing to show yet." } } @else { (self.plot(&drawn)) }
                ul.legend { @for series in &drawn {
                    li { svg viewBox="0 0 30 12" aria-hidden="true" class=(class(series)) {
                        @if !series.is_unjoined { path.line d="M0 6H30" {} }
                        @if self.has_marks { path.mark d={ "M15 6" (mark(series)) } {} }
                    } (series.name) }
                } }
                figcaption { (self.note) }
            }
        }
    }
}

impl Chart {
    fn plot(&self, drawn: &[&Series]) -> Markup {
        let points = drawn.iter().flat_map(|series| &series.points);
        let x = Scale::new(
            self.x,
            points.clone().map(|it| it.0),
            self.has_marks && self.x == Unit::Duration,
        );
        let y = Scale::new(self.y, points.map(|it| it.1).filter(|it| it.is_finite()), false);
        let (across, up) = (|it| x.place(it, LEFT, RIGHT), |it| y.place(it, BOTTOM, TOP));
        let paths = |series: &Series| {
            let (mut line, mut marks) = (String::new(), String::new());
            for run in series.points.split(|(_, y)| !y.is_finite()) {
                for (index, (x, y)) in run.iter().map(|(x, y)| (across(*x), up(*y))).enumerate() {
                    let _ = write!(
                        line,
                        "{}{x} {y}",
                        if index == 0 || series.is_unjoined { 'M' } else { 'L' }
                    );
                    if self.has_marks {
                        let _ = write!(marks, "M{x} {y}{}", mark(series));
                    } else if run.len() == 1 {
                        let _ = write!(marks, "M{x} {y}m-1.5-1.5h3v3h-3z");
                    }
                }
            }
            html! { path.line d=(line) {} path.mark d=(marks) {} }
        };
        html! {
            svg.plot viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) {
                @for tick in &y.ticks {
                    path.grid d={ "M" (LEFT) " " (up(*tick)) "H" (RIGHT) } {}
                    text x=(LEFT - 6.0) y=(up(*tick) + 4.0) text-anchor="end" { (self.y.tick_label(*tick)) }
                }
                @for tick in &x.ticks {
                    path.grid d={ "M" (across(*tick)) " " (BOTTOM) "v5" } {}
                    text x=(across(*tick)) y=(HEIGHT - 7.0) text-anchor="middle" { (self.x.tick_label(*tick)) }
                }
                @for series in drawn.iter().rev() { g class=(class(series)) { title { (series.name) } (paths(series)) } }
            }
        }
    }
}

fn class(series: &Series) -> String {
    format!("s{}", series.style % MARKS.len())
}

fn mark(series: &Series) -> &'static str {
    MARKS[series.style % MARKS.len()]
}
