//! What a kWh costs and emits: the site's tariffs, with what they lack filled in.

use polder_model::{Name, PowerPolicy, Tariff, printable};
use toml::{Table, Value};

const USD_PER_KWH: f64 = 0.20;
const CO2_KG_PER_KWH: f64 = 0.35;
/// In any other currency, the typical price could be far off.
const NEAR_THE_DOLLAR: [&str; 7] = ["USD", "$", "EUR", "€", "GBP", "£", "CHF"];

pub(super) struct Prices {
    /// The last always applies.
    tariffs: Vec<Tariff>,
    /// Empty if the site gives prices without one.
    pub currency: Name,
    has_price: bool,
    has_co2: bool,
    /// The site's currency, where there is no price in it.
    unpriced_currency: Option<Name>,
}

impl Prices {
    /// `written` is the table that `power` was read from. Only it tells a 0 from a key left out.
    pub fn new(power: &PowerPolicy, written: &Table) -> Self {
        let given = |position: usize, key: &str| {
            let value = written.get("tariffs")?.get(position)?.get(key)?;
            value.as_float().or(value.as_integer().map(|number| number as f64))
        };
        let last = |key| (0..power.tariffs.len()).rev().find_map(|position| given(position, key));
        let (price, co2) = (last("price_per_kwh"), last("co2_kg_per_kwh"));
        let mut times = Vec::from_iter(power.tariffs.iter().map(|tariff| tariff.during.clone()));
        if times.last().is_none_or(|during| !during.is_empty()) {
            times.push(Vec::new());
        }
        let tariffs = times.into_iter().enumerate().map(|(position, during)| Tariff {
            during,
            price_per_kwh: given(position, "price_per_kwh").or(price).unwrap_or(USD_PER_KWH),
            co2_kg_per_kwh: given(position, "co2_kg_per_kwh").or(co2).unwrap_or(CO2_KG_PER_KWH),
        });
        let own = power.currency.trim();
        let is_usable =
            price.is_some() || NEAR_THE_DOLLAR.iter().any(|near| near.eq_ignore_ascii_case(own));
        Self {
            tariffs: tariffs.collect(),
            currency: if is_usable { own } else { "USD" }.into(),
            has_price: price.is_some(),
            has_co2: co2.is_some(),
            unpriced_currency: (!is_usable && !own.is_empty()).then(|| own.into()),
        }
    }

    /// As keys of `[power]`.
    pub fn to_toml(&self) -> String {
        let tariffs = self.tariffs.iter().map(|tariff| {
            let during = match tariff.during.is_empty() {
                true => String::new(),
                false => format!(
                    "during = {}, ",
                    Value::from(Vec::from_iter(tariff.during.iter().map(|name| &**name)))
                ),
            };
            let [price, co2] = [tariff.price_per_kwh, tariff.co2_kg_per_kwh].map(Value::from);
            format!("{{ {during}price_per_kwh = {price}, co2_kg_per_kwh = {co2} }}")
        });
        let currency = match &*self.currency {
            "" => String::new(),
            currency => format!("currency = {}\n", Value::from(currency)),
        };
        format!("{currency}tariffs = [{}]\n", Vec::from_iter(tariffs).join(", "))
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        let by_time = |amount: fn(&Tariff) -> f64, unit: &str, is_given: bool| {
            let mut amounts = Vec::from_iter(self.tariffs.iter().map(amount));
            amounts.dedup();
            let shown = if amounts.len() > 1 { 0 } else { self.tariffs.len() - 1 };
            let parts = self.tariffs[shown..].iter().map(|tariff| {
                let when = match (&tariff.during[..], amounts.len()) {
                    ([], 1) => String::new(),
                    ([], _) => " otherwise".into(),
                    (during, _) => format!(" during {:?}", during.join(", ")),
                };
                format!("{} {unit}{when}", amount(tariff))
            });
            let source = if is_given { "yours" } else { "typical" };
            format!("{} ({source})", Vec::from_iter(parts).join(", "))
        };
        let costs = format!(
            "A kWh costs {} and {}. Cooling is not counted.",
            by_time(|tariff| tariff.price_per_kwh, &money_unit(&self.currency), self.has_price),
            by_time(|tariff| tariff.co2_kg_per_kwh, "kg of CO2", self.has_co2),
        );
        let unpriced = self.unpriced_currency.iter().map(|currency| {
            format!(
                "Your config has no price in {}, so money is in USD. Give one in power.tariffs.",
                printable(currency)
            )
        });
        std::iter::once(costs).chain(unpriced)
    }
}

/// What follows a sum of money.
pub fn money_unit(currency: &str) -> String {
    if currency.is_empty() { "in your currency".into() } else { printable(currency).to_string() }
}
