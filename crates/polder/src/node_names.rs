//! Finds the hosts that names, patterns and host lists stand for.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow, bail, ensure};
use polder_batch::expand_hostlist;
use polder_model::{Name, NodePatterns, a_few, host_of, short};

/// Each is tried on every host.
const MAX_PATTERNS: usize = 1000;

/// Every word must stand for some host. `hosts` have their nodes' names, and `place` says where they were sought.
pub fn find(words: &[String], hosts: &[(Name, Vec<Name>)], place: &str) -> Result<BTreeSet<Name>> {
    let (mut exact, mut by_label) = (HashMap::new(), HashMap::<_, BTreeSet<_>>::new());
    for (host, nodes) in hosts {
        for name in nodes.iter().chain([host]) {
            exact.extend([&**name, host_of(name)].map(|form| (form.to_lowercase(), host)));
            let label = host_of(name).split('.').next().unwrap_or_default();
            by_label.entry(label.to_lowercase()).or_default().insert(host);
        }
    }
    let (mut found, mut unknown, mut patterns) = (BTreeSet::new(), Vec::new(), 0);
    for word in words {
        // PBS's vnode n1[0] would otherwise be the host list for n10.
        let items = if exact.contains_key(&word.to_lowercase()) {
            vec![word.clone()]
        } else {
            expand_hostlist(word)?
        };
        ensure!(!items.is_empty(), "{word:?} names no node; give a name, a pattern or a host list");
        for item in items {
            let name = item.to_lowercase();
            let name = if exact.contains_key(&name) { &name } else { host_of(&name) };
            let matches = match (exact.get(name), by_label.get(name)) {
                _ if item.contains(['*', '?']) => {
                    patterns += 1;
                    ensure!(
                        patterns <= MAX_PATTERNS,
                        "there are over {MAX_PATTERNS} patterns; give fewer, or names"
                    );
                    let pattern = NodePatterns::try_from(vec![item.clone()])
                        .map_err(|cause| anyhow!(cause))?;
                    let is_it = |(host, nodes): &&(Name, Vec<Name>)| {
                        nodes.iter().chain([host]).any(|name| pattern.matches(name))
                    };
                    hosts.iter().filter(is_it).map(|(host, _)| host).collect()
                }
                (Some(host), _) => vec![*host],
                (None, Some(alike)) if alike.len() > 1 => {
                    let alike = Vec::from_iter(alike.iter().map(|host| (*host).clone()));
                    bail!(
                        "{:?} could be several nodes ({}); give its whole name",
                        short(&item),
                        a_few(&alike)
                    )
                }
                (None, alike) => alike.into_iter().flatten().copied().collect(),
            };
            unknown.extend(matches.is_empty().then(|| Name::from(format!("{:?}", short(&item)))));
            found.extend(matches.into_iter().cloned());
        }
    }
    ensure!(unknown.is_empty(), "no node matches {} {place}", a_few(&unknown));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(words: &str) -> Result<String, String> {
        let hosts = [
            ("n1", &["n1[0]", "n1[1]"][..]),
            ("n10", &["n10"]),
            ("g1.a.org", &["slot1@g1.a.org"]),
            ("g1.b.org", &[]),
            ("G2.a.org", &["G2.a.org"]),
        ];
        let hosts = hosts
            .map(|(host, nodes)| (host.into(), nodes.iter().map(|node| (*node).into()).collect()));
        let found =
            super::find(&Vec::from_iter(words.split(' ').map(String::from)), &hosts, "here");
        found.map(|found| Vec::from_iter(found).join(" ")).map_err(|error| error.to_string())
    }

    #[test]
    fn names_patterns_and_host_lists_stand_for_whole_hosts() {
        for (words, hosts) in [
            ("n1[0]", "n1"),
            ("n[1,10]", "n1 n10"),
            ("g2,N10", "G2.a.org n10"),
            ("slot7@g1.a.org", "g1.a.org"),
            ("g[1-2].a.*", "G2.a.org g1.a.org"),
            ("n? n1", "n1"),
        ] {
            assert_eq!(find(words).as_deref(), Ok(hosts), "{words}");
        }
        for (words, cause) in [
            ("g1", "several nodes"),
            ("n1 x*", "no node matches \"x*\""),
            ("n[1-2]", "\"n2\""),
            ("n[", "not a list"),
            (",", "names no node"),
        ] {
            assert!(find(words).is_err_and(|error| error.contains(cause)), "{words}");
        }
    }
}
