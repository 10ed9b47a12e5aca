//! The watts and prices that advice assumes, and the config that it ends in. What is simulated is
//! read from that config's own text, so the two cannot differ.

use std::collections::BTreeMap;
use std::fmt::Write;

use polder_model::{
    CloudPolicy, Name, NodePatterns, PowerPolicy, Resources, Seconds, Tariff, Watts, count,
};
use serde::Deserialize;
use toml::Value;

use crate::layout::kind;
use crate::{Layout, Levers, SimulateSettings};

const USD_PER_KWH: f64 = 0.20;
const CO2_KG_PER_KWH: f64 = 0.35;
const USD_PER_CORE_HOUR: f64 = 0.05;
const USD_PER_GPU_HOUR: f64 = 1.0;
const NODES_TO_A_SPARE: usize = 10;
const KINDS_SHOWN: usize = 6;

pub(super) struct Assumptions<'a> {
    config: &'a Levers,
    groups: Vec<Group>,
    is_named: bool,
    tariff: Tariff,
    pub currency: Name,
    pub cloud: CloudPolicy,
    boot_time: Seconds,
}

/// Nodes that draw alike.
struct Group {
    patterns: Vec<String>,
    nodes: usize,
    size: Resources,
    watts: Watts,
    is_typical: bool,
}

/// A two-socket server of recent years. A busy GPU's draw is the same under every lever.
fn typical_watts(size: Resources) -> Watts {
    let idle = 60.0 + 1.5 * f64::from(size.cores) + 40.0 * f64::from(size.gpus);
    Watts { asleep: 10.0, idle, per_busy_core: 4.0, booting: 0.0 }
}

impl<'a> Assumptions<'a> {
    pub fn new(farm: &Layout, config: &'a Levers, boot_time: Seconds) -> Self {
        let power = &config.power;
        let names_any =
            farm.is_named() || farm.nodes().iter().any(|node| power.group_of(&node.name).is_some());
        let mut kinds = BTreeMap::<_, (Group, Vec<&str>)>::new();
        for node in farm.nodes() {
            let group = if names_any { power.group_of(&node.name) } else { Some(0) };
            let given = group.and_then(|group| power.machines.get(group)?.watts);
            let watts = given.unwrap_or(typical_watts(node.size));
            let watts = Watts { idle: node.idle_watts.unwrap_or(watts.idle), ..watts };
            let is_typical = given.is_none() && node.idle_watts.is_none();
            let group =
                Group { patterns: Vec::new(), nodes: 0, size: node.size, watts, is_typical };
            let key = (
                node.size.cores,
                node.size.gpus,
                watts.idle.to_bits(),
                watts.per_busy_core.to_bits(),
            );
            kinds.entry(key).or_insert((group, Vec::new())).1.push(&node.name);
        }
        let groups = kinds.into_values().map(|(group, names)| Group {
            patterns: patterns(&names, group.size, farm),
            nodes: names.len(),
            ..group
        });
        let given = power.tariffs.last().cloned().unwrap_or_default();
        let or_typical = |given: f64, typical| if given > 0.0 { given } else { typical };
        let has_currency = given.price_per_kwh > 0.0;
        Self {
            config,
            groups: groups.collect(),
            is_named: farm.is_named(),
            tariff: Tariff {
                during: Vec::new(),
                price_per_kwh: or_typical(given.price_per_kwh, USD_PER_KWH),
                co2_kg_per_kwh: or_typical(given.co2_kg_per_kwh, CO2_KG_PER_KWH),
            },
            currency: if has_currency { power.currency.clone() } else { "USD".into() },
            cloud: if config.has_cloud() { config.cloud.clone() } else { typical_cloud(farm) },
            boot_time,
        }
    }

    /// The default holds, and sleep after so long.
    pub fn levers(&self, idle_time: Seconds) -> Levers {
        #[derive(Deserialize)]
        struct Tables {
            power: PowerPolicy,
        }
        let Tables { power } = toml::from_str(&self.power_table(idle_time))
            .expect("every value is written by the TOML library");
        Levers { power, ..Levers::default() }
    }

    /// Each lever's setting, if it is advised.
    pub fn config(
        &self,
        urgency: Option<f64>,
        idle_time: Option<Seconds>,
        settings: &SimulateSettings,
    ) -> String {
        let holds = urgency.map_or("enabled = false".into(), |urgency| {
            format!("enabled = true\nurgency = {}", Value::from(urgency))
        });
        let power = idle_time.map(|idle_time| self.power_table(idle_time)).unwrap_or_default();
        format!(
            "[holds]\n{holds}\n{power}\n# Only `polder simulate` reads the rest.\n{}",
            settings.to_toml()
        )
    }

    fn power_table(&self, idle_time: Seconds) -> String {
        let Tariff { price_per_kwh, co2_kg_per_kwh, .. } = self.tariff;
        let [currency, price, co2] =
            [Value::from(&*self.currency), price_per_kwh.into(), co2_kg_per_kwh.into()];
        let mut text = format!(
            "\n[power]\ncurrency = {currency}\ntariffs = [{{ price_per_kwh = {price}, co2_kg_per_kwh = {co2} }}]\n"
        );
        let kinds = self.groups.iter().map(|group| (group.size.gpus, group.size.cores));
        let smallest = kinds.clone().min().filter(|smallest| kinds.max() != Some(*smallest));
        for Group { patterns, nodes, size, watts, .. } in &self.groups {
            let Watts { asleep, idle, per_busy_core, booting } = watts;
            let spares = match smallest == Some((size.gpus, size.cores)) {
                true => format!(
                    "spares = {}   # or small jobs would fill the large nodes that are awake\n",
                    nodes.div_ceil(NODES_TO_A_SPARE)
                ),
                false => String::new(),
            };
            let reminder = if self.is_named { "" } else { "   # put your nodes' own names here" };
            let booting =
                if booting > idle { format!(", booting = {booting}") } else { String::new() };
            let _ = write!(
                text,
                "\n[[power.machines]]\nnames = {}{reminder}\nidle_time = \"{idle_time}\"\n# keyboard_idle = \"0s\"   # for servers, at which nobody sits\n{spares}\
                 watts = {{ asleep = {asleep}, idle = {idle}, per_busy_core = {per_busy_core}{booting} }}\n\
                 wake = \"wol\"   # docs/power-drivers.md has the other ways to wake and to sleep\n\
                 sleep = \"command\"\nsleep_command = [\"ssh\", \"{{name}}\", \"sudo\", \"systemctl\", \"poweroff\"]\n",
                Value::from(patterns.clone())
            );
        }
        text
    }

    pub fn sentences(&self, has_rented: bool) -> Vec<String> {
        let source = |is_typical| if is_typical { "typical" } else { "yours" };
        let watts = self.groups.iter().take(KINDS_SHOWN).map(|Group { nodes, size, watts, is_typical, .. }| {
            let gpus = if size.gpus > 0 { format!(" and {}", count(size.gpus, "GPU")) } else { String::new() };
            format!(
                "{} of {}{gpus}: {} W idle, {} W more for each busy core, and {} W asleep ({}).",
                count(*nodes, "node"),
                count(size.cores, "core"),
                watts.idle,
                watts.per_busy_core,
                watts.asleep,
                source(*is_typical)
            )
        });
        let given = self.config.power.tariffs.last().cloned().unwrap_or_default();
        let mut sentences: Vec<String> = watts.collect();
        sentences.extend(
            (self.groups.len() > KINDS_SHOWN)
                .then(|| "Likewise for the other kinds of node.".into()),
        );
        sentences.push(format!(
            "A kWh costs {} {} ({}) and {} kg of CO2 ({}). Cooling is not counted.",
            self.tariff.price_per_kwh,
            self.currency,
            source(given.price_per_kwh == 0.0),
            self.tariff.co2_kg_per_kwh,
            source(given.co2_kg_per_kwh == 0.0)
        ));
        sentences
            .push(format!("Every node is on today, and would take {} to boot.", self.boot_time));
        sentences.extend((has_rented && !self.config.has_cloud()).then(|| {
            format!("A rented core costs ${USD_PER_CORE_HOUR} an hour on demand, and a GPU ${USD_PER_GPU_HOUR} (typical). The farm grows by at most a quarter, for jobs that would wait over an hour.")
        }));
        sentences
    }
}

/// A pattern that matches just these nodes or, failing that, each one's name.
fn patterns(names: &[&str], size: Resources, farm: &Layout) -> Vec<String> {
    let (first, last) = (names[0], names[names.len() - 1]);
    let stem: String =
        first.chars().zip(last.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect();
    let by_stem = NodePatterns::escape(stem.trim_end_matches(|c: char| c.is_ascii_digit())) + "*";
    let is_exact = |pattern: &String| {
        let patterns = NodePatterns::try_from(vec![pattern.clone()]).unwrap_or_default();
        farm.nodes()
            .iter()
            .filter(|node| patterns.matches(&node.name))
            .map(|node| &*node.name)
            .eq(names.iter().copied())
    };
    let pattern = [by_stem, format!("node*{}", kind(size))].into_iter().find(is_exact);
    pattern.map_or_else(
        || names.iter().copied().map(NodePatterns::escape).collect(),
        |pattern| vec![pattern],
    )
}

/// Machines on demand, like the farm's largest and like a small one.
fn typical_cloud(farm: &Layout) -> CloudPolicy {
    let largest = farm.sizes().max_by_key(|size| (size.gpus, size.cores)).unwrap_or_default();
    let small =
        Resources { gpus: largest.gpus.min(1), ..Resources::new(largest.cores.div_ceil(4), 0) };
    let shapes = [small, largest].map(|Resources { cores, gpus, .. }| {
        let price = USD_PER_CORE_HOUR * f64::from(cores) + USD_PER_GPU_HOUR * f64::from(gpus);
        format!("{{ cores = {cores}, gpus = {gpus}, memory = \"{}GiB\", on_demand_price = \"${price:.4}/h\" }}", 8 * cores)
    });
    let shapes = if largest.cores > 1 { shapes.join(", ") } else { shapes[1].clone() };
    let max_cores = (farm.cores() / 4).max(largest.cores.into());
    let text = format!(
        "max_cores = {max_cores}\nmax_wait = \"1h\"\nproviders.typical = {{}}\n[[templates]]\nname = \"worker\"\nprovider = \"typical\"\n\
         market = \"on_demand\"\nlifetime = \"14d\"\nshapes = [{shapes}]"
    );
    toml::from_str(&text).expect("a test of advice reads it")
}
