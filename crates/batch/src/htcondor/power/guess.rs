//! What a machine would offer in a personality in which it has never been seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use polder_classad::{Ad, Value};
use polder_model::{AttributeValue, ListedMachine, Name, PersonalityPolicy, Resources};

use super::store::{Store, Template, Templates};
use super::{Managed, Power, fresh, roll};

/// Taken for a listed machine whose memory is not given. Nearly any machine has this much.
const MEMORY_PER_CORE_MIB: u32 = 1024;

/// By machine and personality, so that a cycle in which nothing changes makes none anew.
#[derive(Clone, Default)]
pub struct Guesses {
    made: BTreeMap<(Name, usize), (Recipe, Templates)>,
    minimal: Option<Templates>,
}

#[derive(Clone)]
struct Recipe {
    source: Templates,
    size: Option<Size>,
    /// The `OpSys` of a listed machine, where the source is the minimal ad.
    system: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Size {
    cores: u32,
    memory_mib: Option<u32>,
    gpus: u32,
}

/// A machine that has been seen in some personality.
struct Model {
    templates: Templates,
    system: Option<String>,
    /// Its size by the measure that the machines which lack this personality are known by.
    size: Option<Size>,
}

impl Power {
    /// Gives each machine its templates.
    pub(super) fn choose_templates(&mut self) {
        let mut machines = std::mem::take(&mut self.machines);
        for machine in &mut machines {
            let personalities = 0..self.policy.machines[machine.group].personalities.len().max(1);
            let own = personalities.map(|it| Some(self.memory(machine, it)?.templates.clone()));
            machine.templates = own.collect();
        }
        let models = self.models(&machines);
        let mut earlier = std::mem::take(&mut self.guesses.made);
        for machine in &mut machines {
            let lacking =
                (0..machine.templates.len()).filter(|it| machine.templates[*it].is_none());
            let recipes: Vec<_> =
                lacking.filter_map(|it| Some((it, self.recipe(machine, it, &models)?))).collect();
            for (personality, recipe) in recipes {
                let key = (machine.name.clone(), personality);
                let known = earlier.remove(&key).filter(|(old, _)| {
                    Arc::ptr_eq(&old.source, &recipe.source)
                        && (old.size, old.system) == (recipe.size, recipe.system)
                });
                let settings = self.policy.machines[machine.group].personalities.get(personality);
                let make = || make(&recipe, settings, &machine.name, &mut self.store);
                let templates = known.map_or_else(make, |(_, templates)| templates);
                machine.templates[personality] = Some(templates.clone());
                self.guesses.made.insert(key, (recipe, templates));
            }
        }
        self.machines = machines;
    }

    /// The personality of a machine that was never seen: the one that its listed `os` names.
    pub(super) fn listed_personality(&self, machine: &Managed) -> usize {
        let Some(os) = self.listing(machine).and_then(|it| it.os.as_ref()) else { return 0 };
        let personalities = || self.policy.machines[machine.group].personalities.iter();
        let system = Value::from(op_sys(os));
        let runs_it = |it: &PersonalityPolicy| {
            it.attributes.iter().any(|(name, value)| is_op_sys(name) && roll::is(&system, value))
        };
        let named = personalities().position(|it| it.name.eq_ignore_ascii_case(os));
        named.or_else(|| personalities().position(runs_it)).unwrap_or(0)
    }

    pub(super) fn listing(&self, machine: &Managed) -> Option<&ListedMachine> {
        machine.listed.map(|position| &self.listed[position])
    }

    /// By group and personality, the first machine of each operating system.
    fn models(&self, machines: &[Managed]) -> BTreeMap<(usize, usize), Vec<Model>> {
        let mut models = BTreeMap::<_, Vec<Model>>::new();
        for machine in machines {
            for (personality, templates) in machine.templates.iter().enumerate() {
                let Some(templates) = templates else { continue };
                let system = self.store.value(&templates[0], "OpSys").and_then(Value::as_str);
                let known = models.entry((machine.group, personality)).or_default();
                if known.iter().all(|model| model.system.as_deref() != system) {
                    let (templates, system) = (templates.clone(), system.map(str::to_owned));
                    known.push(Model { templates, system, size: self.size(machine, personality) });
                }
            }
        }
        models
    }

    fn recipe(
        &mut self,
        machine: &Managed,
        personality: usize,
        models: &BTreeMap<(usize, usize), Vec<Model>>,
    ) -> Option<Recipe> {
        let copy =
            |source: &Templates, size| Some(Recipe { source: source.clone(), size, system: None });
        if let Some(file) = self.files.get(&(machine.group, personality)) {
            return copy(file, None);
        }
        let size = self.size(machine, personality);
        let system = self.listing(machine).and_then(|it| it.os.as_deref()).map(op_sys);
        // In a group without personalities, machines may differ in their operating system.
        let is_free_of_system = system.is_none() || machine.templates.len() > 1;
        let fits = |model: &&Model| {
            is_free_of_system
                || model
                    .system
                    .as_ref()
                    .zip(system)
                    .is_none_or(|it| it.0.eq_ignore_ascii_case(it.1))
        };
        if let Some(model) =
            models.get(&(machine.group, personality)).into_iter().flatten().find(fits)
        {
            // A guest has less than its host, and like hosts have like guests.
            return copy(&model.templates, size.filter(|size| Some(*size) != model.size));
        }
        if let Some(own) = machine.templates.iter().flatten().next() {
            return copy(own, None);
        }
        let size = Some(size?);
        let source = self.guesses.minimal.get_or_insert_with(|| minimal(&mut self.store)).clone();
        Some(Recipe { source, size, system })
    }

    /// As another of its personalities or the inventory tells.
    fn size(&self, machine: &Managed, personality: usize) -> Option<Size> {
        let others = machine.templates.iter().enumerate().filter(|it| it.0 != personality);
        let totals = others.filter_map(|it| Some(it.1.as_ref()?.iter().map(Template::total).sum()));
        let seen = totals.max().map(|Resources { cores, memory_mib, gpus, .. }| Size {
            cores,
            memory_mib: Some(memory_mib),
            gpus,
        });
        seen.or_else(|| {
            let ListedMachine { cores, memory_mib, gpus, .. } = *self.listing(machine)?;
            Some(Size { cores: cores.filter(|it| *it > 0)?, memory_mib, gpus: gpus.unwrap_or(0) })
        })
    }
}

/// One core, with what `condor_submit` asks of every slot.
fn minimal(store: &mut Store) -> Templates {
    let text = format!(
        r#"[ Name = "slot1@machine"; Machine = "machine"; SlotID = 1; PartitionableSlot = true;
        Cpus = 1; Memory = {MEMORY_PER_CORE_MIB}; Arch = "X86_64"; OpSys = "LINUX";
        HasFileTransfer = true; Start = true; Requirements = true ]"#
    );
    let ad = Ad::parse(&text).expect("the ad is valid");
    fresh::templates(vec![ad], store).into_values().next().expect("the ad is a slot's")
}

fn make(
    Recipe { source, size, system }: &Recipe,
    personality: Option<&PersonalityPolicy>,
    machine: &str,
    store: &mut Store,
) -> Templates {
    let host = roll::host_in(personality, machine);
    let system = system.map(|system| ("OpSys".to_owned(), AttributeValue::Text(system.into())));
    let marks = system.iter().map(|(name, value)| (name, value));
    let marks: Vec<_> = marks.chain(personality.iter().flat_map(|it| &it.attributes)).collect();
    let mut nodes: Vec<_> = source.iter().map(|it| renamed(it, &host, store)).collect();
    if let Some(size) = size {
        let largest = nodes.into_iter().max_by_key(Template::total);
        nodes = largest.iter().map(|template| resized(template, *size, store)).collect();
    }
    nodes.iter().map(|template| marked(template, &marks, store)).collect()
}

/// Puts the host's name wherever the template has its own, as in `Name` and `FileSystemDomain`.
fn renamed(template: &Template, host: &str, store: &mut Store) -> Template {
    let old = store.value(template, "Machine").and_then(Value::as_str).unwrap_or("machine");
    let card = store.position("HardwareAddress");
    let mut attributes = Vec::new();
    for attribute in template.attributes.iter().filter(|attribute| attribute.name != card) {
        let text = attribute.expr.as_literal().and_then(Value::as_str);
        let start = text.and_then(|text| text.strip_suffix(old));
        attributes.push(match start.filter(|start| start.is_empty() || start.ends_with('@')) {
            Some(start) => {
                store.add(attribute.name, &Value::from(&*format!("{start}{host}")).into())
            }
            None => attribute.clone(),
        });
    }
    attributes.push(store.add_value("Machine", host));
    Template::new(attributes, template.size, template.slots)
}

/// Static slots keep their cores, and change in number.
fn resized(template: &Template, size: Size, store: &mut Store) -> Template {
    let old = template.size;
    let slots = template.slots.map(|_| (size.cores / old.cores.max(1)).max(1));
    let cores = if slots.is_some() { old.cores.min(size.cores) } else { size.cores };
    let in_proportion = (old.memory_mib / old.cores.max(1)).saturating_mul(size.cores);
    let (memory, parts) = (size.memory_mib.unwrap_or(in_proportion), slots.unwrap_or(1));
    let new = Resources { cores, memory_mib: memory / parts, gpus: size.gpus / parts, ..old };
    let mut attributes = template.attributes.to_vec();
    if new.gpus != old.gpus {
        let cards = store.position("AvailableGPUs");
        attributes.retain(|attribute| attribute.name != cards);
    }
    for (names, of_slot, of_machine) in [
        (["Cpus", "TotalSlotCpus", "TotalCpus", "DetectedCpus"], new.cores, size.cores),
        (["Memory", "TotalSlotMemory", "TotalMemory", "DetectedMemory"], new.memory_mib, memory),
        (["GPUs", "TotalSlotGPUs", "TotalGPUs", "DetectedGPUs"], new.gpus, size.gpus),
    ] {
        let amounts = names.into_iter().zip([of_slot, of_slot, of_machine, of_machine]);
        attributes.extend(amounts.map(|(name, amount)| store.add_value(name, i64::from(amount))));
    }
    Template::new(attributes, new, slots)
}

/// Lays a personality's attributes over a template.
fn marked(
    template: &Template,
    marks: &[(&String, &AttributeValue)],
    store: &mut Store,
) -> Template {
    let mut attributes = template.attributes.to_vec();
    let differs = |(name, value): &&(&String, &AttributeValue)| {
        !store.value(template, name).is_some_and(|own| roll::is(own, value))
    };
    if marks.iter().filter(differs).any(|(name, _)| is_op_sys(name)) {
        // The name and version of the other system would be false of this one.
        attributes.retain(|attribute| !store.name(attribute.name).starts_with("OpSys"));
    }
    attributes
        .extend(marks.iter().map(|(name, value)| store.add_value(name, roll::value_of(value))));
    Template::new(attributes, template.size, template.slots)
}

fn is_op_sys(attribute: &str) -> bool {
    attribute.eq_ignore_ascii_case("OpSys")
}

/// HTCondor's name for an operating system as an inventory writes it.
fn op_sys(os: &str) -> &'static str {
    let os = os.to_ascii_lowercase();
    if ["mac", "darwin", "os x", "osx"].iter().any(|start| os.starts_with(start)) {
        "macOS"
    } else if os.starts_with("win") || os.contains("windows") {
        "WINDOWS"
    } else {
        "LINUX"
    }
}
