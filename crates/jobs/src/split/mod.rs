//! Shares a dataset among sections.

mod list;

use std::collections::BTreeMap;

use polder_model::count;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::list::read_file_list;
use crate::{Result, refuse};

pub const MAX_FILES: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DataFile {
    /// A path or URL, as the command will be given it.
    pub name: String,
    /// The sites that hold it. With none, it can be read anywhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

/// One section's part.
#[derive(Debug, Default)]
pub struct Part<'a> {
    pub files: Vec<&'a DataFile>,
    /// Those that hold all of its files. None means anywhere.
    pub sites: Vec<String>,
}

/// Gives each file to one section and each section some files, as evenly as their sites allow.
pub fn share(files: &[DataFile], sections: usize, by_site: bool) -> Result<Vec<Part<'_>>> {
    if files.len() > MAX_FILES {
        refuse!(TooLarge, "the list has over {MAX_FILES} files; make several jobs of it");
    }
    if files.iter().any(|file| file.name.is_empty() || file.name.contains('\0')) {
        refuse!(Invalid, "a file's name is empty or holds a NUL character; mend the list");
    }
    if files.len() < sections {
        let (files, most) = (count(files.len(), "file"), files.len());
        refuse!(Invalid, "{files} cannot be shared among {sections} sections; give at most {most}");
    }
    let has_sizes = files.iter().all(|file| file.bytes.is_some());
    let weight = |file: &DataFile| file.bytes.filter(|_| has_sizes).unwrap_or(1).max(1) as f64;
    let groups = match by_site {
        true => group_by_sites(files, sections)?,
        false => vec![Part { files: files.iter().collect(), sites: Vec::new() }],
    };
    let totals: Vec<f64> =
        groups.iter().map(|it| it.files.iter().map(|file| weight(file)).sum()).collect();
    // Each further section goes to the group whose sections would have the most to do.
    let mut counts = vec![1; groups.len()];
    for _ in groups.len()..sections {
        let load = |index: &usize| totals[*index] / counts[*index] as f64;
        let divisible =
            (0..groups.len()).filter(|index| counts[*index] < groups[*index].files.len());
        if let Some(busiest) = divisible.max_by(|one, other| load(one).total_cmp(&load(other))) {
            counts[busiest] += 1;
        }
    }
    let mut parts = Vec::new();
    for ((group, total), count) in groups.iter().zip(totals).zip(counts) {
        let (mut rest, mut left) = (&group.files[..], total);
        for parts_left in (1..=count).rev() {
            let (goal, most) = (left / parts_left as f64, rest.len() - (parts_left - 1));
            let (mut taken, mut load) = (0, 0.0);
            while taken < most
                && (taken == 0 || parts_left == 1 || load + weight(rest[taken]) / 2.0 <= goal)
            {
                load += weight(rest[taken]);
                taken += 1;
            }
            parts.push(Part { files: rest[..taken].to_vec(), sites: group.sites.clone() });
            (rest, left) = (&rest[taken..], left - load);
        }
    }
    Ok(parts)
}

/// In the list's order, so that only the last may have fewer than `each`.
pub fn in_chunks(files: &[DataFile], each: usize) -> Vec<Part<'_>> {
    let parts = files.chunks(each.max(1));
    parts.map(|files| Part { files: files.iter().collect(), sites: Vec::new() }).collect()
}

/// At most `sections` groups, each with the sites that hold all its files.
fn group_by_sites(files: &[DataFile], sections: usize) -> Result<Vec<Part<'_>>> {
    const MAX_GROUPS: usize = 1000;
    let mut by_sites: BTreeMap<Vec<String>, Vec<&DataFile>> = BTreeMap::new();
    for file in files {
        let mut sites: Vec<_> = file.sites.iter().map(|site| site.to_lowercase()).collect();
        sites.sort();
        sites.dedup();
        by_sites.entry(sites).or_default().push(file);
    }
    if by_sites.len() > MAX_GROUPS {
        refuse!(TooLarge, "the list has over {MAX_GROUPS} different sets of sites; name fewer");
    }
    let mut groups: Vec<_> =
        by_sites.into_iter().map(|(sites, files)| Part { files, sites }).collect();
    // The pickiest first, so that the others can join them.
    groups.sort_by_key(|group| (group.sites.is_empty(), group.sites.len()));
    let mut excess = groups.len().saturating_sub(sections);
    let mut kept: Vec<Part> = Vec::new();
    for group in groups {
        let is_held = |site: &String| group.sites.is_empty() || group.sites.contains(site);
        let hosts = kept.iter_mut().filter(|host| excess > 0 && host.sites.iter().any(is_held));
        match hosts.min_by_key(|host| host.files.len()) {
            Some(host) => {
                host.sites.retain(is_held);
                host.files.extend(&group.files);
                excess -= 1;
            }
            None => kept.push(group),
        }
    }
    if excess > 0 {
        let least = kept.len();
        refuse!(Invalid, "the files are at different sites; give at least {least} sections");
    }
    Ok(kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sizes(bytes: &[u64], sections: usize) -> Vec<usize> {
        let file = |it: &u64| DataFile { name: "f".into(), sites: vec![], bytes: Some(*it) };
        let files: Vec<_> = bytes.iter().map(file).collect();
        share(&files, sections, true).unwrap().iter().map(|part| part.files.len()).collect()
    }

    #[test]
    fn parts_are_even_by_size() {
        assert_eq!(sizes(&[1; 10], 4), [3, 2, 3, 2]);
        assert_eq!(sizes(&[90, 10, 20, 30, 30], 2), [1, 4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_file_is_read_once_at_a_site_that_holds_it(
            files in prop::collection::vec((prop::collection::vec("[abc]", 0..3), any::<u64>()), 8..40),
            sections in 1..=8usize,
        ) {
            let files: Vec<_> = files.into_iter().enumerate().map(|(index, (sites, bytes))| {
                DataFile { name: format!("{index:02}"), sites, bytes: Some(bytes) }
            }).collect();
            let Ok(parts) = share(&files, sections, true) else {
                prop_assert!(sections < 3);
                return Ok(());
            };
            prop_assert_eq!(parts.len(), sections);
            for part in &parts {
                prop_assert!(!part.files.is_empty());
                for file in part.files.iter().filter(|file| !file.sites.is_empty()) {
                    prop_assert!(!part.sites.is_empty());
                    prop_assert!(part.sites.iter().all(|site| file.sites.contains(site)));
                }
            }
            let mut shared: Vec<_> = parts.iter().flat_map(|part| part.files.clone()).collect();
            shared.sort_by_key(|file| &file.name);
            prop_assert_eq!(shared, files.iter().collect::<Vec<_>>());
        }
    }
}
