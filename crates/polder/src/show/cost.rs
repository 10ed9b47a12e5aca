//! A comparison of costs, and what was spent, as text.

use polder_model::Money;
use polder_sim::cost::{Actual, Comparison};

use super::{duration, table};
use crate::commands::Costs;

pub fn costs(costs: &Costs) -> String {
    let parts = [costs.comparison.as_ref().map(comparison), costs.actual.as_ref().map(actual)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn amount(amount: f64, unit: &str) -> String {
    if unit.is_empty() { String::new() } else { format!("{amount:.0} {unit}") }
}

fn comparison(Comparison { monthly_usd, items, .. }: &Comparison) -> String {
    let ways = [
        ("On premises", monthly_usd.on_premises, &items.on_premises),
        ("Cloud", monthly_usd.cloud, &items.cloud),
        ("Hybrid", monthly_usd.hybrid, &items.hybrid),
    ];
    let rows = ways.into_iter().flat_map(|(way, total, items)| {
        let items = items.iter().map(|item| {
            [
                format!("  {}", item.item),
                amount(item.amount, item.unit),
                item.monthly_usd.to_string(),
                String::new(),
            ]
        });
        [[way.to_owned(), String::new(), String::new(), total.to_string()]].into_iter().chain(items)
    });
    table(["", "Amount", "A month", "In all"], 1.., rows)
        + "The hybrid rents its cores, and keeps its storage on the premises.\n"
}

fn actual(actual: &Actual) -> String {
    let rows = actual.items.iter().map(|item| {
        [
            item.item.to_owned(),
            amount(item.daily_amount.unwrap_or(0.0), item.unit),
            item.daily_usd.to_string(),
            item.scaled_monthly_usd.to_string(),
        ]
    });
    let total = [
        "Total".to_owned(),
        String::new(),
        actual.daily_usd.to_string(),
        actual.scaled_monthly_usd.to_string(),
    ];
    let unpriced = match actual.total.unpriced_core_hours {
        hours if hours > 0.0 => {
            format!("{hours:.1} core-hours had no price, and their cost is left out.\n")
        }
        _ => String::new(),
    };
    let scaled = format!("x 30 days x {}", (actual.scale * 100.0).round() / 100.0);
    format!(
        "{} was spent over {}, by the config's prices:\n{}{unpriced}",
        Money(actual.total.usd()),
        duration(actual.counted_s.0 as f64),
        table(["", "Use a day", "Cost a day", &scaled], 1.., rows.chain([total]))
    )
}
