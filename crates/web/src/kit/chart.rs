//! Charts as SVG. Each line has its own dashes and mark, as well as its own colour.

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

type Point = (f64, f64);

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub note: String,
    pub x: Unit,
    pub y: Unit,
    pub series: Vec<Series>,
    pub kind: ChartKind,
}

/// Except with marks, all series of a chart have their points at the same x.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ChartKind {
    #[default]
    Lines,
    /// The series are parts of a whole, and each lies on the one before.
    Stacked,
    /// Each point is a result of its own. Durations along x have a logarithmic scale.
    Marks,
}

#[derive(Default)]
pub struct Series {
    pub name: String,
    /// Which of the six styles it has. It stays the same from chart to chart.
    pub style: usize,
    /// A line breaks where y is not a number.
    pub points: Vec<Point>,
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
            figure.alone[drawn.len() == 1] data-key=(self.title) {
                h3 { (self.title) }
                @if drawn.is_empty() { p.empty { "Nothing to show." } } @else { (self.plot(&drawn)) }
                ul.legend { @for series in &drawn {
                    li { svg viewBox="0 0 30 12" aria-hidden="true" class=(class(series)) {
                        @if self.kind == ChartKind::Stacked { path.area d="M8 0h22v12H8z" {} }
                        @else if !series.is_unjoined { path.line d="M0 6H30" {} }
                        @if self.kind == ChartKind::Marks { path.mark d={ "M15 6" (mark(series)) } {} }
                    } (series.name) }
                } }
                figcaption { (self.note) }
            }
        }
    }
}

impl Chart {
    fn plot(&self, drawn: &[&Series]) -> Markup {
        let has_marks = self.kind == ChartKind::Marks;
        let outlines = self.outlines(drawn);
        let points = outlines.iter().flatten();
        let is_log = has_marks && self.x == Unit::Duration;
        let x = Scale::new(self.x, points.clone().map(|point| point.0), is_log);
        let y = Scale::new(self.y, points.map(|point| point.1).filter(|y| y.is_finite()), false);
        let (across, up) = (|it| x.place(it, LEFT, RIGHT), |it| y.place(it, BOTTOM, TOP));
        let place = |outline: &Vec<Point>| {
            Vec::from_iter(outline.iter().map(|(x, y)| (across(*x), up(*y))))
        };
        let placed = Vec::from_iter(outlines.iter().map(place));
        html! {
            svg.plot viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) tabindex=[(!has_marks).then_some(0)] {
                @for tick in &y.ticks {
                    path.grid d={ "M" (LEFT) " " (up(*tick)) "H" (RIGHT) } {}
                    text x=(LEFT - 6.0) y=(up(*tick) + 4.0) text-anchor="end" { (self.y.tick_label(*tick)) }
                }
                @for tick in &x.ticks {
                    path.grid d={ "M" (across(*tick)) " " (BOTTOM) "v5" } {}
                    text x=(across(*tick)) y=(HEIGHT - 7.0) text-anchor="middle" { (self.x.tick_label(*tick)) }
                }
                // The last comes first, so that each area covers the foot of the one above it.
                @for (series, placed) in drawn.iter().zip(&placed).rev() { g class=(class(series)) {
                    @if self.kind == ChartKind::Stacked { (area(placed)) }
                    @else if !series.is_unjoined { (line(placed)) }
                    @if has_marks { (self.marks(series, placed)) }
                } }
                @if !has_marks { (self.readings(drawn, &placed[0])) }
            }
        }
    }

    /// For each series, the points through which its line or its upper edge goes.
    fn outlines(&self, drawn: &[&Series]) -> Vec<Vec<Point>> {
        let mut outlines: Vec<Vec<Point>> = Vec::new();
        for series in drawn {
            let mut outline = series.points.clone();
            if let Some(below) = outlines.last().filter(|_| self.kind == ChartKind::Stacked) {
                outline.iter_mut().zip(below).for_each(|(point, below)| point.1 += below.1);
            }
            outlines.push(outline);
        }
        outlines
    }

    fn marks(&self, series: &Series, placed: &[Point]) -> Markup {
        html! { @for ((x, y), (left, top)) in series.points.iter().zip(placed) { @if y.is_finite() {
            path.mark d={ "M" (left) " " (top) (mark(series)) } {
                title { (series.name) ": " (self.y.show(*y)) " at " (self.x.show(*x)) }
            }
        } } }
    }

    /// An unseen column over each x, whose title has the values there. The script shows it at once,
    /// and a browser without the script as a tooltip.
    fn readings(&self, drawn: &[&Series], placed: &[Point]) -> Markup {
        let reading = |position: usize| {
            let mut lines = Vec::from_iter(drawn.iter().filter_map(|series| {
                let (_, y) = series.points.get(position).filter(|(_, y)| y.is_finite())?;
                Some(format!("\n{}: {}", series.name, self.y.show(*y)))
            }));
            if self.kind == ChartKind::Stacked {
                lines.reverse();
            }
            let values = if lines.is_empty() { "\nno data".into() } else { lines.concat() };
            self.x.show(drawn[0].points[position].0) + &values
        };
        let midway = |pair: &[Point]| (pair[0].0 + pair[1].0) / 2.0;
        let edges = [LEFT].into_iter().chain(placed.windows(2).map(midway)).chain([RIGHT]);
        html! { g.readings { @for (position, edges) in Vec::from_iter(edges).windows(2).enumerate() {
            rect x=(format!("{:.1}", edges[0])) y=(TOP) width=(format!("{:.1}", edges[1] - edges[0])) height=(BOTTOM - TOP) {
                title { (reading(position)) }
            }
        } } }
    }
}

/// The unbroken parts of an outline. A lone point is widened, or it could not be seen.
fn runs(placed: &[Point]) -> impl Iterator<Item = Vec<Point>> {
    placed.split(|(_, y)| !y.is_finite()).filter(|run| !run.is_empty()).map(|run| match *run {
        [(x, y)] => vec![(x.round() - 2.0, y), (x.round() + 2.0, y)],
        _ => run.to_vec(),
    })
}

fn through(points: &[Point]) -> String {
    Vec::from_iter(points.iter().map(|(x, y)| format!("{x} {y}"))).join("L")
}

fn line(placed: &[Point]) -> Markup {
    html! { path.line d={ @for run in runs(placed) { "M" (through(&run)) } } {} }
}

fn area(placed: &[Point]) -> Markup {
    html! { path.area d={ @for run in runs(placed) { "M" (through(&run)) "V" (BOTTOM) "H" (run[0].0) "z" } } {} }
}

fn class(series: &Series) -> String {
    format!("s{}", series.style % MARKS.len())
}

fn mark(series: &Series) -> &'static str {
    MARKS[series.style % MARKS.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_drawn_by_its_sums_and_read_by_its_parts() {
        let series = |name: &str, values: [f64; 3]| Series {
            name: name.into(),
            points: [0.0, 1.0, 2.0].into_iter().zip(values).collect(),
            ..Series::default()
        };
        let series =
            vec![series("busy", [30.0, f64::NAN, 10.0]), series("free", [10.0, f64::NAN, 30.0])];
        let chart = Chart { series, kind: ChartKind::Stacked, ..Chart::default() };
        let drawn = Vec::from_iter(&chart.series);
        assert_eq!([0, 2].map(|at| chart.outlines(&drawn)[1][at].1), [40.0, 40.0]);
        let shown = chart.render().into_string();
        for reading in ["0\nfree: 10\nbusy: 30", "1\nno data", "2\nfree: 30\nbusy: 10"] {
            assert!(shown.contains(&format!("<title>{reading}</title>")), "{shown}");
        }
        assert!(!shown.contains("NaN"), "{shown}");
    }
}
