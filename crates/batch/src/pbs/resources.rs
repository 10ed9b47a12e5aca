//! What OpenPBS's scheduler does with each resource that a chunk can ask for.

use std::collections::{HashMap, HashSet};

use polder_formats::slurm::Gres;

use super::home;
use super::records::{Record, mib};

/// polder reads these by themselves, or the scheduler has no use for them.
const OWN: [&str; 7] =
    ["ncpus", "mem", "host", "vnode", "mpiprocs", "ompthreads", "accelerator_memory"];
/// Those of the server's own whose values are strings.
const BUILT_IN: [&str; 4] = ["arch", "aoe", "eoe", "vntype"];

#[derive(Default)]
pub(super) struct Definitions {
    /// By name, the site's resources with their `type` and `flag`, where qmgr tells.
    pub known: HashMap<String, Record>,
    /// Those that the scheduler checks, if it is on this host and its config can be read.
    pub checked: Option<HashSet<String>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Nothing,
    /// A feature, which begins with `!` if it must be absent.
    Choice(String),
    Amount(Gres),
    Unknown,
}

impl Definitions {
    /// Whether a node has a resource whose meaning only its definition gives.
    pub fn are_needed(node: &Record, properties: &str) -> bool {
        let is_plain = |name| {
            OWN.contains(&name)
                || BUILT_IN.contains(&name)
                || ["ngpus", "vmem", properties].contains(&name)
        };
        node.under("resources_available.").any(|(name, _)| !is_plain(name))
    }

    pub fn is_checked(&self, name: &str) -> bool {
        self.checked.as_ref().is_none_or(|checked| checked.contains(name))
    }

    /// What one value of a node's or a chunk's resource comes to.
    pub fn meaning(&self, name: &str, value: &str) -> Meaning {
        let is_listed = self.checked.as_ref().is_some_and(|checked| checked.contains(name));
        let definition = self.known.get(name);
        let kind = match (definition, name) {
            _ if OWN.contains(&name) || (name == "vmem" && !is_listed) => return Meaning::Nothing,
            (Some(definition), _) => definition.get("type"),
            (None, "ngpus") => "long",
            (None, "vmem") => "size",
            _ if ["true", "false"].contains(&&*value.to_ascii_lowercase()) => "boolean",
            _ if value.starts_with(char::is_alphabetic) => "string",
            _ => "",
        };
        let amount = |count: Option<u64>| {
            let is_consumed = definition.is_none_or(|it| it.get("flag").contains(['n', 'f']));
            let name = if name == "ngpus" { "gpu" } else { name }.into();
            count.map_or(Meaning::Unknown, |count| {
                Meaning::Amount(Gres { name, model: "".into(), count, is_consumed })
            })
        };
        match kind {
            // The scheduler checks every boolean, listed or not.
            "boolean" if value.eq_ignore_ascii_case("true") => {
                Meaning::Choice(format!("{name}=True"))
            }
            "boolean" => Meaning::Choice(format!("!{name}=True")),
            _ if !self.is_checked(name) => Meaning::Nothing,
            "long" => amount(value.parse().ok()),
            "size" => amount(mib(value).map(u64::from)),
            "string" | "string_array" if is_a_word(value) => {
                Meaning::Choice(format!("{name}={value}"))
            }
            _ => Meaning::Unknown,
        }
    }
}

/// Whether it can stand in an expression of features.
pub(super) fn is_a_word(value: &str) -> bool {
    !value.contains(['&', ',', '|', '(', ')', '[', ']', '!', '"', '\''])
}

pub(super) fn checked_by_scheduler() -> Option<HashSet<String>> {
    let config = home::runs_scheduler().then(|| home::folder().join("sched_priv/sched_config"))?;
    listed_in(&String::from_utf8_lossy(&std::fs::read(config).ok()?))
}

/// As the scheduler reads it: a value is in either kind of quotes, or ends at the first space.
fn listed_in(config: &str) -> Option<HashSet<String>> {
    let config = config.replace("\\\n", "");
    let lists = config.lines().filter_map(|line| {
        let rest = line.trim().strip_prefix("resources")?.strip_prefix([':', ' ', '\t'])?.trim();
        match rest.chars().next()? {
            quote @ ('"' | '\'') => rest.split(quote).nth(1),
            _ => rest.split_whitespace().next(),
        }
    });
    let names = lists.flat_map(|list| list.split(','));
    Some(HashSet::from_iter(names.map(|name| name.trim().to_owned()))).filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_of_resources_is_read_in_each_form_that_the_scheduler_takes() {
        for config in [
            "resources:\t'ncpus, rack'\r\n",
            "resources: ncpus,rack all\n",
            "resources: \"ncpus, \\\n  rack\"\n",
            "resources: \"ncpus\"\n resources \"rack\"\nresources_old: \"mem\"",
        ] {
            assert_eq!(
                listed_in(config),
                Some(["ncpus", "rack"].map(String::from).into()),
                "{config}"
            );
        }
    }

    #[test]
    fn a_resource_that_the_scheduler_does_not_check_means_nothing() {
        let checked = listed_in("# resources: \"old\"\nresources: \"ncpus, mem, rack\"\n");
        let definitions = Definitions { checked, ..Definitions::default() };
        assert_eq!(definitions.meaning("rack", "a"), Meaning::Choice("rack=a".into()));
        assert_eq!(definitions.meaning("rack", "7"), Meaning::Unknown);
        assert_eq!(definitions.meaning("old", "a"), Meaning::Nothing);
        assert_eq!(definitions.meaning("ib", "False"), Meaning::Choice("!ib=True".into()));
    }
}
