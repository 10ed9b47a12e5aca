//! What a site would cost each month on its own premises, wholly in a cloud, or as a hybrid.

use polder_model::{Megabytes, Money, Rate, Seconds, Share};
use polder_plan::{Spending, Usage};
use serde::{Deserialize, Deserializer, Serialize};

/// As in Tokyo's bill.
const DAYS_A_MONTH: i64 = 30;

/// A price file. Sizes count in the decimal GB and TB of price lists.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceFile {
    site: Needs,
    on_premises: OnPremises,
    cloud: CloudPrices,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Needs {
    cores: u32,
    memory_per_core: Megabytes,
    disk_per_core: Megabytes,
    storage: Megabytes,
    /// A cloud charges only for this part.
    storage_used: Share,
    /// What leaves the site's storage for other sites.
    exported_a_month: Megabytes,
    /// What jobs write to the site's storage.
    job_output_a_month: Megabytes,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct OnPremises {
    #[serde(deserialize_with = "positive")]
    years_of_use: f64,
    server: Server,
    disk_array: DiskArray,
    power: Power,
    /// Rooms, upkeep and the like, with and without the servers.
    #[serde(default)]
    other: Rate,
    #[serde(default)]
    other_in_hybrid: Rate,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    price: Money,
    cores: std::num::NonZeroU32,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DiskArray {
    price: Money,
    disks: u32,
    disk_price: Money,
    #[serde(deserialize_with = "some_size")]
    usable: Megabytes,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Power {
    /// Without it, the servers and the disk arrays.
    machines: Option<u32>,
    #[serde(deserialize_with = "positive")]
    watts_each: f64,
    price_per_kwh: Money,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct CloudPrices {
    /// A rented core's speed, where the site's own have 1.
    #[serde(deserialize_with = "positive")]
    speed: f64,
    core: Rate,
    memory_gb: Rate,
    disk_gb: Rate,
    storage_gb: Rate,
    egress_gb: Money,
    #[serde(default)]
    other: Rate,
}

fn positive<'de, D: Deserializer<'de>>(source: D) -> Result<f64, D::Error> {
    match f64::deserialize(source)? {
        number if (0.01..=1e6).contains(&number) => Ok(number),
        _ => Err(serde::de::Error::custom("must be from 0.01 to a million")),
    }
}

fn some_size<'de, D: Deserializer<'de>>(source: D) -> Result<Megabytes, D::Error> {
    match Megabytes::deserialize(source)? {
        Megabytes(0) => Err(serde::de::Error::custom("must be more than nothing")),
        size => Ok(size),
    }
}

/// One figure for each way to run the site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct ThreeWays<T> {
    pub on_premises: T,
    pub cloud: T,
    /// Rented cores, with storage on the premises.
    pub hybrid: T,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    pub item: &'static str,
    pub amount: f64,
    pub unit: &'static str,
    pub monthly_usd: Money,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub monthly_usd: ThreeWays<Money>,
    pub items: ThreeWays<Vec<Item>>,
    /// How many rented cores do the site's work.
    pub cloud_cores: f64,
}

fn gb(size: Megabytes) -> f64 {
    size.0 as f64 * f64::from(1 << 20) / 1e9
}

impl PriceFile {
    pub fn compare(&self) -> Comparison {
        let Self { site, on_premises: own, cloud } = self;
        let item = |item, amount: f64, unit, usd_each: f64| Item {
            item,
            amount,
            unit,
            monthly_usd: Money(amount * usd_each),
        };
        let other = |rate: Rate| {
            (rate.usd_per_hour > 0.0).then(|| item("other", 1.0, "", rate.usd_per_month()))
        };

        let months = own.years_of_use * 12.0;
        let servers = f64::from(site.cores.div_ceil(own.server.cores.get()));
        let arrays = (gb(site.storage) / gb(own.disk_array.usable) - 1e-6).ceil().max(0.0);
        let array_price =
            own.disk_array.price.0 + f64::from(own.disk_array.disks) * own.disk_array.disk_price.0;
        let own_storage = item("storage", arrays, "disk arrays", array_price / months);
        let machines = own.power.machines.map_or(servers + arrays, f64::from);
        let kwh = machines * own.power.watts_each / 1000.0 * Rate::HOURS_A_MONTH;
        let on_premises = [
            item("servers", servers, "servers", own.server.price.0 / months),
            own_storage.clone(),
            item("power", kwh, "kWh", own.power.price_per_kwh.0),
        ];

        let cloud_cores = (f64::from(site.cores) / cloud.speed).round();
        let rented = [
            item("cores", cloud_cores, "cores", cloud.core.usd_per_month()),
            item(
                "memory",
                cloud_cores * gb(site.memory_per_core),
                "GB",
                cloud.memory_gb.usd_per_month(),
            ),
            item("disk", cloud_cores * gb(site.disk_per_core), "GB", cloud.disk_gb.usd_per_month()),
        ];
        let network = |size| item("egress", gb(size), "GB", cloud.egress_gb.0);
        let stored = item(
            "storage",
            gb(site.storage) * site.storage_used.fraction(),
            "GB",
            cloud.storage_gb.usd_per_month(),
        );
        let in_cloud = rented.iter().cloned().chain([stored, network(site.exported_a_month)]);
        let hybrid = rented.iter().cloned().chain([own_storage, network(site.job_output_a_month)]);
        let both =
            Rate { usd_per_hour: own.other_in_hybrid.usd_per_hour + cloud.other.usd_per_hour };
        let items = ThreeWays::<Vec<Item>> {
            on_premises: on_premises.into_iter().chain(other(own.other)).collect(),
            cloud: in_cloud.chain(other(cloud.other)).collect(),
            hybrid: hybrid.chain(other(both)).collect(),
        };
        let sum = |items: &[Item]| Money(items.iter().map(|item| item.monthly_usd.0).sum());
        let monthly_usd = ThreeWays {
            on_premises: sum(&items.on_premises),
            cloud: sum(&items.cloud),
            hybrid: sum(&items.hybrid),
        };
        Comparison { monthly_usd, items, cloud_cores }
    }
}

/// What has been spent, as an average day and scaled up to a month of a larger site.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Actual {
    pub counted_s: Seconds,
    pub total: Usage,
    /// How many times as large.
    pub scale: f64,
    pub items: Vec<ActualItem>,
    pub daily_usd: Money,
    pub scaled_monthly_usd: Money,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ActualItem {
    pub item: &'static str,
    pub daily_amount: Option<f64>,
    pub unit: &'static str,
    pub daily_usd: Money,
    pub scaled_monthly_usd: Money,
}

impl Actual {
    /// Over the last 30 days of spending. `scale` is told the mean number of rented cores.
    pub fn of(spending: &Spending, scale: impl FnOnce(f64) -> f64) -> Option<Self> {
        let (last_day, _) = spending.days.last_key_value()?;
        let first_day = *last_day - Seconds::days(DAYS_A_MONTH - 1);
        let counted_s =
            (spending.last_charge_at - first_day.max(spending.first_charge_at?)).max(Seconds(1));
        let (total, days) = (spending.since(first_day), counted_s.0 as f64 / 86_400.0);
        let scale = scale(total.core_hours / (days * 24.0));
        let scaled = |usd: f64| Money(usd / days * DAYS_A_MONTH as f64 * scale);
        let items = [
            ("cores", Some(total.core_hours), "core-hours", total.cores_usd),
            ("memory", Some(total.memory_gib_hours), "GiB-hours", total.memory_usd),
            ("disk", Some(total.disk_gib_hours), "GiB-hours", total.disk_usd),
            ("egress", None, "", total.egress_usd),
            ("other", None, "", total.other_usd),
        ];
        let items = items.map(|(item, amount, unit, usd)| ActualItem {
            item,
            daily_amount: amount.map(|amount| amount / days),
            unit,
            daily_usd: Money(usd / days),
            scaled_monthly_usd: scaled(usd),
        });
        Some(Self {
            counted_s,
            total,
            scale,
            items: items.into(),
            daily_usd: Money(total.usd() / days),
            scaled_monthly_usd: scaled(total.usd()),
        })
    }
}
