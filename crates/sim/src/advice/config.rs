//! The watts and prices that advice assumes, and the config that it ends in. What is simulated is
//! read from that config's own text, so the two cannot differ.

use std::collections::BTreeMap;
use std::fmt::Write;

use polder_model::{
    CloudPolicy, MachineGroup, NodePatterns, PowerPolicy, Resources, Seconds, SleepDriver,
    Timestamp, Watts, count,
};
use serde::Deserialize;
use toml::{Table, Value};

use super::prices::Prices;
use crate::layout::kind;
use crate::levers::every_node;
use crate::{Layout, Levers, SimulateSettings};

const USD_PER_CORE_HOUR: f64 = 0.05;
const USD_PER_GPU_HOUR: f64 = 1.0;
const NODES_TO_A_SPARE: usize = 10;
const KINDS_SHOWN: usize = 6;

pub(super) struct Assumptions<'a> {
    config: &'a Levers,
    written: Written,
    farm: Layout,
    /// One for each of the farm's nodes.
    nodes: Vec<Node>,
    /// Whether the site's first group stands for a farm whose made-up names its config cannot know.
    first_group_is_all: bool,
    pub prices: Prices,
    pub cloud: CloudPolicy,
    boot_time: Seconds,
}

/// The site's tables as it wrote them, so that every key of its own is passed on.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    holds: Table,
    power: Table,
}

struct Node {
    watts: Watts,
    is_typical: bool,
    /// The first of the site's groups that names it.
    group: Option<usize>,
    is_excluded: bool,
}

/// Nodes that draw alike.
struct Kind<'a> {
    names: Vec<&'a str>,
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
    /// `text` is what `config` was read from.
    pub fn new(
        farm: &Layout,
        config: &'a Levers,
        text: &str,
        boot_time: Seconds,
    ) -> Result<Self, toml::de::Error> {
        let (power, written) = (&config.power, toml::from_str::<Written>(text)?);
        let group_of = |name| power.machines.iter().position(|group| group.names.matches(name));
        let is_known = |name| group_of(name).is_some() || power.exclude.matches(name);
        let first_group_is_all = config.has_power()
            && !farm.is_named()
            && !farm.nodes().iter().any(|node| is_known(&node.name));
        let nodes = farm.nodes().iter().map(|node| {
            let group = if first_group_is_all { Some(0) } else { group_of(&node.name) };
            let given = group.and_then(|group| power.machines[group].watts);
            let watts = given.unwrap_or(typical_watts(node.size));
            Node {
                watts: Watts { idle: node.idle_watts.unwrap_or(watts.idle), ..watts },
                is_typical: given.is_none() && node.idle_watts.is_none(),
                group,
                is_excluded: power.exclude.matches(&node.name),
            }
        });
        Ok(Self {
            config,
            prices: Prices::new(power, &written.power),
            written,
            farm: farm.clone(),
            nodes: nodes.collect(),
            first_group_is_all,
            cloud: if config.has_cloud() { config.cloud.clone() } else { typical_cloud(farm) },
            boot_time,
        })
    }

    pub fn node_watts(&self) -> Vec<Watts> {
        self.nodes.iter().map(|node| node.watts).collect()
    }

    pub fn excludes_all(&self) -> bool {
        self.nodes.iter().all(|node| node.is_excluded)
    }

    /// Whether calendars say when some of the farm's nodes may sleep or wake.
    pub fn has_calendars(&self) -> bool {
        self.own_groups().any(|group| {
            !(group.stay_awake.is_empty() && group.no_sleep.is_empty() && group.no_wake.is_empty())
        })
    }

    /// The site's group of each node that it manages.
    fn own_groups(&self) -> impl Iterator<Item = &MachineGroup> {
        let managed = self.nodes.iter().filter(|node| !node.is_excluded);
        managed.filter_map(|node| self.config.power.machines.get(node.group?))
    }

    /// Sleep after so long, wherever the site has not chosen a time.
    pub fn power(&self, idle_time: Seconds) -> Result<PowerPolicy, toml::de::Error> {
        #[derive(Deserialize)]
        struct Tables {
            power: PowerPolicy,
        }
        let Tables { mut power } = toml::from_str(&self.power_table(Some(idle_time)))?;
        // A simulated node runs one system.
        power.machines.iter_mut().for_each(|group| group.personalities.clear());
        if let Some(first) = power.machines.first_mut().filter(|_| self.first_group_is_all) {
            first.names = every_node();
        }
        Ok(power)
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
        let has_power = idle_time.is_some() || !self.written.power.is_empty();
        format!(
            "[holds]\n{holds}\n{}{}\n# Only `polder simulate` reads the rest.\n{}",
            keys_but(&self.written.holds, &["enabled", "urgency"]),
            if has_power { self.power_table(idle_time) } else { String::new() },
            settings.to_toml()
        )
    }

    /// With no idle time it has no groups, so that nothing sleeps.
    fn power_table(&self, idle_time: Option<Seconds>) -> String {
        let own = keys_but(&self.written.power, &["currency", "tariffs", "machines"]);
        let groups = idle_time.map(|time| self.groups_of_site(time) + &self.new_groups(time));
        format!("\n[power]\n{}{own}{}", self.prices.to_toml(), groups.unwrap_or_default())
    }

    /// They keep all their keys, and get an idle time and watts where they have none.
    fn groups_of_site(&self, idle_time: Seconds) -> String {
        let groups = self.written.power.get("machines").and_then(Value::as_array);
        let mut text = String::new();
        for (position, group) in
            groups.into_iter().flatten().filter_map(Value::as_table).enumerate()
        {
            text += "\n[[power.machines]]\n";
            text.extend(group.get("names").map(|names| format!("names = {names}\n")));
            text += &keys_but(group, &["names"]);
            let members = || self.nodes.iter().filter(|node| node.group == Some(position));
            let nodes = members().count();
            if nodes > 0 && !group.contains_key("idle_time") {
                let _ = writeln!(text, "idle_time = \"{idle_time}\"");
            }
            if let Some(first) = members().next().filter(|_| !group.contains_key("watts")) {
                let idle = members().map(|node| node.watts.idle).sum::<f64>() / nodes as f64;
                text += &watts_key(Watts { idle: idle.round(), ..first.watts });
            }
        }
        text
    }

    /// For the nodes that the site's config neither manages nor excludes.
    fn new_groups(&self, idle_time: Seconds) -> String {
        let sizes = || self.farm.sizes().map(|size| (size.gpus, size.cores));
        let smallest = sizes().min().filter(|smallest| sizes().max() != Some(*smallest));
        let reminder =
            if self.farm.is_named() { "" } else { "   # put your nodes' own names here" };
        let mut text = String::new();
        for Kind { names, size, watts, .. } in
            self.kinds(|node| node.group.is_none() && !node.is_excluded)
        {
            let spares = match smallest == Some((size.gpus, size.cores)) {
                true => format!(
                    "spares = {}   # or small jobs would fill the large nodes that are awake\n",
                    names.len().div_ceil(NODES_TO_A_SPARE)
                ),
                false => String::new(),
            };
            let _ = write!(
                text,
                "\n[[power.machines]]\nnames = {}{reminder}\nidle_time = \"{idle_time}\"\n# keyboard_idle = \"0s\"   # for servers, at which nobody sits\n{spares}{}\
                 wake = \"wol\"   # docs/power-drivers.md has the other ways to wake and to sleep\n\
                 sleep = \"command\"\nsleep_command = [\"ssh\", \"{{name}}\", \"sudo\", \"systemctl\", \"poweroff\"]\n",
                Value::from(patterns(&names, size, &self.farm)),
                watts_key(watts),
            );
        }
        text
    }

    fn kinds(&self, is_wanted: impl Fn(&Node) -> bool) -> Vec<Kind<'_>> {
        let mut kinds = BTreeMap::new();
        for (listed, node) in self.farm.nodes().iter().zip(&self.nodes) {
            let (size, &Node { watts, is_typical, .. }) = (listed.size, node);
            let draws = [watts.idle, watts.per_busy_core, watts.asleep].map(f64::to_bits);
            if is_wanted(node) {
                let kind = Kind { names: Vec::new(), size, watts, is_typical };
                kinds
                    .entry((size.cores, size.gpus, draws))
                    .or_insert(kind)
                    .names
                    .push(&listed.name);
            }
        }
        kinds.into_values().collect()
    }

    /// Where the site's config cannot be followed. `from` is when the history begins.
    pub fn warnings(&self, from: Timestamp) -> Vec<String> {
        let mut warnings = Vec::new();
        let has_lost_names =
            [&self.config.power.exclude, &self.config.holds.exclude].into_iter().any(|exclude| {
                !exclude.is_empty()
                    && !self.farm.nodes().iter().any(|node| exclude.matches(&node.name))
            });
        if has_lost_names && !self.farm.is_named() {
            warnings.push("This farm has no names of its own, so the nodes that your config excludes are played like the rest. Give --farm a file that names them.".into());
        }
        if !self.config.power.calendars.is_empty() && from.0 < polder_traces::EARLIEST_UNIX_TIME {
            warnings.push(
                "The history has no dates, so your calendars fall on the wrong hours of it.".into(),
            );
        }
        warnings
    }

    pub fn sentences(&self, has_rented: bool) -> Vec<String> {
        let kinds = self.kinds(|_| true);
        let watts = kinds.iter().take(KINDS_SHOWN).map(|Kind { names, size, watts, is_typical }| {
            let gpus = if size.gpus > 0 { format!(" and {}", count(size.gpus, "GPU")) } else { String::new() };
            format!(
                "{} of {}{gpus}: {} W idle, {} W more for each busy core, and {} W asleep ({}).",
                count(names.len(), "node"),
                count(size.cores, "core"),
                watts.idle,
                watts.per_busy_core,
                watts.asleep,
                if *is_typical { "typical" } else { "yours" }
            )
        });
        let mut sentences: Vec<String> = watts.collect();
        sentences.extend(
            (kinds.len() > KINDS_SHOWN).then(|| "Likewise for the other kinds of node.".into()),
        );
        sentences.extend((self.farm.gpus() > 0).then(|| {
            "What a busy GPU draws is not counted. The kWh saved do not depend on it, but the real total is higher, and the share saved lower.".into()
        }));
        sentences.extend(self.prices.sentences());
        sentences
            .push(format!("Every node is on today, and would take {} to boot.", self.boot_time));
        let excluded = self.nodes.iter().filter(|node| node.is_excluded).count();
        sentences.extend(
            (excluded > 0)
                .then(|| format!("Your power.exclude keeps {} on.", count(excluded, "node"))),
        );
        sentences.extend(
            self.has_calendars()
                .then(|| "Nodes sleep and wake only as your calendars allow.".into()),
        );
        sentences.extend(self.first_group_is_all.then(|| {
            "This farm has no names of its own, so your first group of power.machines stands for all its nodes.".into()
        }));
        sentences.extend(self.own_groups().any(|group| group.sleep == SleepDriver::Site).then(|| {
            "With sleep = \"site\", a timer of the group's idle_time stands in for your own tool.".into()
        }));
        sentences.extend((has_rented && !self.config.has_cloud()).then(|| {
            format!("A rented core costs ${USD_PER_CORE_HOUR} an hour on demand, and a GPU ${USD_PER_GPU_HOUR} (typical). The farm grows by at most a quarter, for jobs that would wait over an hour.")
        }));
        sentences
    }
}

/// A line for each of a table's other keys.
fn keys_but(table: &Table, left_out: &[&str]) -> String {
    let kept = table.iter().filter(|(key, _)| !left_out.contains(&key.as_str()));
    kept.map(|(key, value)| format!("{key} = {value}\n")).collect()
}

fn watts_key(Watts { asleep, idle, per_busy_core, booting }: Watts) -> String {
    let booting = if booting > idle { format!(", booting = {booting}") } else { String::new() };
    format!(
        "watts = {{ asleep = {asleep}, idle = {idle}, per_busy_core = {per_busy_core}{booting} }}\n"
    )
}

/// A pattern that matches just these nodes or, failing that, each one's name.
fn patterns(names: &[&str], size: Resources, farm: &Layout) -> Vec<String> {
    let [first, .., last] = names else {
        return names.iter().copied().map(NodePatterns::escape).collect();
    };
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
