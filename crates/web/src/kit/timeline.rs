//! Bars on a shared axis of time, which begins now.

use maud::{Markup, html};
use polder_model::{Seconds, Timestamp};

use super::Unit;

pub struct Lane {
    pub label: String,
    /// Each one's class in the style sheet, its start and its end, if it has one.
    pub bars: Vec<(&'static str, Timestamp, Option<Timestamp>)>,
}

/// `legend` gives each class of bar its name.
pub fn timeline(lanes: &[Lane], legend: &[(&str, &str)], now: Timestamp) -> Markup {
    let bars = || lanes.iter().flat_map(|lane| &lane.bars);
    let last = bars().map(|(_, from, until)| until.unwrap_or(*from)).max().unwrap_or(now);
    // The margin leaves room for a bar that has no end.
    let length = (last - now).max(Seconds::minutes(10)).0 as f64 * 1.15;
    let percent = |moment: f64| (100.0 * (moment - now.0 as f64) / length).clamp(0.0, 100.0);
    let mut ticks = Unit::Moment.ticks(now.0 as f64, now.0 as f64 + length);
    // A label nearer to an edge would run into "now", or off the figure.
    ticks.retain(|tick| (14.0..93.0).contains(&percent(*tick)));
    html! { figure {
        @for lane in lanes {
            div { (lane.label) }
            div.lane { @for (class, from, until) in &lane.bars {
                @let (left, right) = (percent(from.0 as f64), until.map_or(100.0, |until| percent(until.0 as f64)));
                @if right > left { i class=(class) style=(format!("left:{left:.1}%;width:{:.1}%", right - left)) {} }
            } }
        }
        div.axis {
            span { "now" }
            @for tick in ticks { span.tick style=(format!("left:{:.1}%", percent(tick))) { (Unit::Moment.tick_label(tick)) } }
        }
        ul.legend {
            @for (class, name) in legend.iter().filter(|(class, _)| bars().any(|bar| bar.0 == *class)) {
                li { span.tile { i class=(class) {} } (name) }
            }
            li.soft { "Times are in UTC" }
        }
    } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_is_cut_at_the_present_and_one_with_no_end_reaches_the_edge() {
        let at = |hours: i64| Timestamp(1_000_000 + 3600 * hours);
        let bars =
            vec![("over", at(-9), Some(at(-1))), ("a", at(-1), Some(at(4))), ("b", at(4), None)];
        let shown = timeline(&[Lane { label: String::new(), bars }], &[], at(0)).into_string();
        assert!(shown.contains(r#""a" style="left:0.0%;width:87.0%""#), "{shown}");
        assert!(shown.contains(r#""b" style="left:87.0%;width:13.0%""#) && !shown.contains("over"));
    }
}
