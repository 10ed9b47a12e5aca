//! What a job asks for, and where it runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use polder_formats::pbs::cores_in;
use polder_formats::slurm::{Gres, gpu, gpus};
use polder_model::{Amounts, Name, Resources};
use polder_tools::plain;

use super::records::{Record, mib};
use super::resources::{Definitions, Meaning, is_a_word};
use crate::cluster::{Alike, Memory, Needs, Parts, Sharing};

/// The feature of a node that has the attribute of this name.
pub(super) const NO_MULTINODE_JOBS: &str = "no_multinode_jobs";
const UNREADABLE: &str = "a number in its request";

/// What the nodes and the server mean for a request.
#[derive(Default)]
pub(super) struct Site {
    pub definitions: Definitions,
    /// The node of each `host`, in lower case, where the two names differ.
    pub node_of_host: HashMap<String, Name>,
    pub has_single_node_hosts: bool,
    /// The most cores of any vnode, if some host has several.
    pub largest_vnode: Option<u32>,
}

/// Some parts of a job that are alike.
#[derive(Clone, Default)]
struct Chunk {
    count: u32,
    cores: u32,
    memory_mib: u32,
    gres: Vec<Gres>,
    features: BTreeSet<String>,
    host: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrangement {
    Free,
    Pack,
    Scatter,
}

impl Chunk {
    fn size(&self) -> Resources {
        Resources { gpus: gpus(&self.gres), ..Resources::new(self.cores, self.memory_mib) }
    }

    fn parts(&self) -> Parts {
        let (count, cores, gres) = (self.count, self.cores, self.gres.clone());
        Parts {
            count,
            cores,
            memory: Memory::Part(self.memory_mib),
            gres,
            are_chunks: true,
            ..Parts::default()
        }
    }
}

/// All the chunks as one.
fn packed(chunks: Vec<Chunk>) -> Chunk {
    let size: Resources = chunks.iter().map(|chunk| chunk.size() * chunk.count).sum();
    let mut all =
        Chunk { count: 1, cores: size.cores, memory_mib: size.memory_mib, ..Chunk::default() };
    for chunk in chunks {
        for gres in chunk.gres {
            let count =
                gres.count.saturating_mul(if gres.is_consumed { chunk.count.into() } else { 1 });
            match all.gres.iter_mut().find(|known| known.name == gres.name) {
                Some(known) if gres.is_consumed => known.count = known.count.saturating_add(count),
                Some(known) => known.count = known.count.max(count),
                None => all.gres.push(Gres { count, ..gres }),
            }
        }
        all.features.extend(chunk.features);
        all.host = all.host.max(chunk.host);
    }
    all
}

/// The error names what polder does not understand.
fn needs(
    job: &Record,
    mut chunks: Vec<Chunk>,
    mut arrangement: Arrangement,
) -> Result<Needs, &'static str> {
    if chunks.iter().any(|chunk| chunk.cores == 0 || chunk.count == 0) {
        return Err("a chunk with no core");
    }
    let hosts = BTreeSet::from_iter(chunks.iter().map(|chunk| chunk.host.clone()));
    let named = Vec::from_iter(hosts.iter().filter(|host| !host.is_empty()).map(String::as_str));
    let count = chunks.iter().fold(0, |sum, chunk| chunk.count.saturating_add(sum));
    match (named.len(), arrangement) {
        _ if named.iter().any(|host| plain(host).is_err()) => return Err("the name of its host"),
        (0, Arrangement::Free | Arrangement::Scatter) => {}
        (0 | 1, Arrangement::Pack) => chunks = vec![packed(chunks)],
        (1, Arrangement::Free) if hosts.len() == 1 => chunks = vec![packed(chunks)],
        (all, Arrangement::Free | Arrangement::Scatter) if all == count as usize => {
            arrangement = Arrangement::Scatter;
        }
        _ => return Err("chunks of which only some name a host, or name the same"),
    }
    let first = chunks.first().ok_or(UNREADABLE)?;
    if chunks.iter().any(|chunk| chunk.features != first.features) {
        return Err("chunks that ask for different kinds of node");
    }
    let (mut parts, mut unequal) = (first.parts(), Vec::new());
    parts.count = chunks.iter().fold(0, |sum, chunk| chunk.count.saturating_add(sum));
    if chunks.iter().any(|chunk| chunk.size() != first.size() || chunk.gres != first.gres) {
        if !named.is_empty()
            || chunks.iter().flat_map(|chunk| &chunk.gres).any(|gres| &*gres.name != "gpu")
        {
            return Err("chunks of different sizes that name hosts or custom resources");
        }
        let widest = chunks.iter().fold([0; _], |most: Amounts<u32>, chunk| {
            std::array::from_fn(|at| most[at].max(chunk.size().amounts()[at]))
        });
        let widest = Resources::from_amounts(widest);
        let all: Resources = chunks.iter().map(|chunk| chunk.size() * chunk.count).sum();
        let enough = all.parts_for(widest).filter(|_| arrangement == Arrangement::Free);
        parts.count = enough.unwrap_or(parts.count);
        (parts.cores, parts.memory) = (widest.cores, Memory::Part(widest.memory_mib));
        parts.gres = Vec::from_iter(gpu(widest.gpus.into()));
        unequal = chunks.iter().map(Chunk::parts).collect();
    }
    if arrangement == Arrangement::Scatter {
        (parts.hosts.0, parts.on_a_host.1) = (parts.count, 1);
    }
    Ok(Needs {
        parts,
        chunks: unequal,
        queues: job.get("queue").into(),
        features: Vec::from_iter(first.features.iter().map(String::as_str)).join("&"),
        named: named.join(","),
        ..Needs::default()
    })
}

/// From `nodes=1:ppn=8:el9+n7`, `ncpus` or `procs`. `property` is what its queue asks for.
pub(super) fn of_torque(job: &Record, property: &str) -> Result<Needs, &'static str> {
    let asked: Vec<_> = job.under("Resource_List.").collect();
    let asked =
        |name: &str| asked.iter().find(|it| it.0 == name && !it.1.is_empty()).map(|it| it.1);
    let number = |name: &str| asked(name).map_or(Some(1), |it| it.parse::<u32>().ok());
    let chunk = |text: &str| {
        let mut words = text.split('#').next()?.split(':');
        let mut chunk = Chunk { count: 1, cores: 1, ..Chunk::default() };
        match words.next()? {
            count if count.bytes().all(|byte| byte.is_ascii_digit()) => {
                chunk.count = count.parse().ok()?
            }
            host => chunk.host = host.into(),
        }
        for word in words {
            match word.split_once('=') {
                Some(("ppn", cores)) => chunk.cores = cores.parse().ok()?,
                Some(("gpus", gpus)) => chunk.gres = Vec::from_iter(gpu(gpus.parse().ok()?)),
                None if !GPU_MODES.contains(&word) => _ = chunk.features.insert(word.into()),
                _ => {}
            }
        }
        Some(chunk)
    };
    // Sites give every job `nodes=1` by default, beside whatever else it asks for.
    let mut chunks: Vec<Chunk> = match asked("nodes").filter(|it| *it != "1") {
        Some(nodes) => nodes.split('+').map(chunk).collect::<Option<_>>().ok_or(UNREADABLE)?,
        None => vec![Chunk {
            count: number("procs").ok_or(UNREADABLE)?,
            cores: number("ncpus").ok_or(UNREADABLE)?,
            ..Chunk::default()
        }],
    };
    let for_all = property.split(':').chain(asked("feature").unwrap_or_default().split(':'));
    let for_all: Vec<_> =
        for_all.filter(|it| it.starts_with(char::is_alphabetic) && !it.contains('=')).collect();
    let size = |name: &str| asked(name).map_or(Some(0), mib).ok_or(UNREADABLE);
    let count = chunks.iter().fold(0, |sum, chunk| chunk.count.saturating_add(sum));
    for chunk in &mut chunks {
        chunk.features.extend(for_all.iter().map(|it| it.to_string()));
        chunk.memory_mib =
            size("mem")?.div_ceil(count.max(1)).max(size("pmem")?.saturating_mul(chunk.cores));
    }
    let is_whole = asked("naccesspolicy").is_some_and(|it| it.eq_ignore_ascii_case("singlejob"))
        || job.get("node_exclusive").eq_ignore_ascii_case("true");
    let sharing = if is_whole { Sharing::WholeHosts } else { Sharing::AsTheHostSays };
    Ok(Needs { sharing, ..needs(job, chunks, Arrangement::Free)? })
}

const GPU_MODES: [&str; 5] =
    ["shared", "default", "exclusive", "exclusive_process", "exclusive_thread"];

/// From `select=2:ncpus=8:mem=4gb+1:ncpus=1` and `place`. `defaults` are the records of its queue
/// and of the server, and `properties` is the resource that stands for those.
pub(super) fn of_openpbs(
    job: &Record,
    defaults: &[&Record],
    (site, properties): (&Site, &str),
) -> Result<Needs, &'static str> {
    // Managers are shown the request with every default filled in.
    let is_complete = !job.get("schedselect").is_empty();
    let select = [job.get("schedselect"), job.get("Resource_List.select")];
    let select = select.into_iter().find(|select| !select.is_empty()).unwrap_or("1");
    let chunk = |text: &str| {
        let mut chunk = Chunk { count: 1, cores: 1, ..Chunk::default() };
        let of_site = defaults.iter().rev().filter(|_| !is_complete);
        let mut asked =
            BTreeMap::from_iter(of_site.flat_map(|record| record.under("default_chunk.")));
        for word in text.split(':') {
            match word.split_once('=') {
                None => chunk.count = word.parse().map_err(|_| UNREADABLE)?,
                Some((name, value)) => _ = asked.insert(name, value),
            }
        }
        for (name, value) in asked {
            match (name, value) {
                ("ncpus", _) => chunk.cores = value.parse().map_err(|_| UNREADABLE)?,
                ("mem", _) => chunk.memory_mib = mib(value).ok_or(UNREADABLE)?,
                ("aoe" | "eoe", _) => return Err("a node that must be provisioned"),
                ("vnode", _) => chunk.host = value.into(),
                ("host", _) => {
                    let host = value.to_ascii_lowercase();
                    chunk.host = site.node_of_host.get(&host).map_or(host, |node| node.to_string());
                }
                _ if name == properties && is_a_word(value) => {
                    chunk
                        .features
                        .extend(site.definitions.is_checked(name).then(|| value.to_owned()));
                }
                _ => match site.definitions.meaning(name, value) {
                    Meaning::Choice(feature) => _ = chunk.features.insert(feature),
                    Meaning::Amount(gres) if gres.count > 0 => chunk.gres.push(gres),
                    Meaning::Amount(_) | Meaning::Nothing => {}
                    Meaning::Unknown => return Err("a custom resource that it asks for"),
                },
            }
        }
        Ok(chunk)
    };
    let mut chunks: Vec<Chunk> = select.split('+').map(chunk).collect::<Result<_, _>>()?;
    let place = || job.get("Resource_List.place").split(':');
    let has = |words: &[&str]| place().any(|word| words.contains(&word));
    let arrangement = match () {
        _ if has(&["pack"]) => Arrangement::Pack,
        _ if has(&["scatter", "vscatter"]) => Arrangement::Scatter,
        _ => Arrangement::Free,
    };
    let are_several = chunks.len() > 1 || chunks.iter().any(|chunk| chunk.count > 1);
    // The scheduler takes another path for these, on which it overlooks the next two rules.
    let takes_whole_hosts = has(&["excl", "exclhost"])
        && arrangement != Arrangement::Pack
        && chunks.iter().all(|chunk| chunk.host.is_empty());
    // It uses up such a number within one job, and not between jobs.
    if are_several
        && !takes_whole_hosts
        && arrangement != Arrangement::Scatter
        && chunks.iter().flat_map(|chunk| &chunk.gres).any(|gres| !gres.is_consumed)
    {
        return Err("several chunks that ask for a number which is not consumed");
    }
    // It counts chunks, even those on one node.
    if site.has_single_node_hosts && are_several && !takes_whole_hosts {
        chunks
            .iter_mut()
            .for_each(|chunk| _ = chunk.features.insert(format!("!{NO_MULTINODE_JOBS}")));
    }
    let mut needs = needs(job, chunks, arrangement)?;
    if takes_whole_hosts && arrangement == Arrangement::Free && !needs.chunks.is_empty() {
        return Err("exclusive chunks of different sizes");
    }
    if site.largest_vnode.is_some_and(|cores| {
        needs.parts.cores > cores || has(&["exclhost"]) || (are_several && has(&["scatter"]))
    }) {
        return Err("its place on hosts that are split into vnodes");
    }
    needs.sharing = match () {
        _ if has(&["excl", "exclhost"]) => Sharing::WholeHosts,
        _ if has(&["shared"]) => Sharing::Shares,
        _ => Sharing::AsTheHostSays,
    };
    let is_grouped =
        defaults.iter().any(|record| record.get("node_group_enable").eq_ignore_ascii_case("true"));
    let of_site = defaults
        .iter()
        .map(|record| record.get("node_group_key"))
        .find(|key| is_grouped && !key.is_empty());
    needs.alike = match place().find_map(|word| word.strip_prefix("group=")).or(of_site) {
        None => Alike::Nothing,
        Some(_) if !are_several => Alike::Nothing,
        Some(key)
            if key == properties
                || !site.definitions.known.contains_key(key)
                || !site.definitions.is_checked(key) =>
        {
            return Err("the resource by which its nodes are grouped");
        }
        Some(_) if site.has_single_node_hosts => {
            return Err("grouped nodes, of which some have no_multinode_jobs");
        }
        Some(key) => Alike::ValueOf(key.into()),
    };
    Ok(needs)
}

fn size_of(chunk: &str) -> Option<Resources> {
    let mut size = Resources::default();
    for (name, value) in chunk.split(':').filter_map(|word| word.split_once('=')) {
        match name {
            "ncpus" => size.cores = value.parse().ok()?,
            "mem" => size.memory_mib = mib(value)?,
            "ngpus" => size.gpus = value.parse().ok()?,
            _ => {}
        }
    }
    Some(size)
}

/// From OpenPBS's `(n1:ncpus=2)+(n2:ncpus=1)`. A share that cannot be read counts as one core, so
/// that its node is still seen to be busy.
pub(super) fn shares_of_vnodes(vnodes: &str) -> Vec<(Name, Resources)> {
    let mut places = BTreeMap::<&str, Resources>::new();
    for share in vnodes.split('+').map(|it| it.trim_matches(['(', ')'])).filter(|it| !it.is_empty())
    {
        *places.entry(share.split(':').next().unwrap_or(share)).or_default() +=
            size_of(share).unwrap_or(Resources::new(1, 0));
    }
    places.into_iter().map(|(host, size)| (host.into(), size)).collect()
}

/// From OpenPBS's `exec_vnode`, or Torque's `n1/0+n1/1` and `n1/0-1,3`.
pub(super) fn places(job: &Record, parts: Option<&Parts>) -> Vec<(Name, Resources)> {
    if !job.get("exec_vnode").is_empty() {
        return shares_of_vnodes(job.get("exec_vnode"));
    }
    let (memory_per_core, gpus) = match parts {
        Some(Parts { cores, memory: Memory::Part(mib), gres, .. }) => {
            (mib / cores.max(&1), gpus(gres))
        }
        _ => (0, 0),
    };
    let mut places = BTreeMap::<&str, Resources>::new();
    for share in job.get("exec_host").split('+').filter(|it| !it.is_empty()) {
        let (host, cores) = share.split_once('/').unwrap_or((share, ""));
        let (cores, place) = (cores_in(cores).unwrap_or(1), places.entry(host).or_default());
        *place += Resources::new(cores, memory_per_core.saturating_mul(cores));
        place.gpus = gpus;
    }
    places.into_iter().map(|(host, size)| (host.into(), size)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::pbs::forms::Form;

    fn job(pairs: &[(&str, &str)]) -> Record {
        let lines: String =
            pairs.iter().map(|(key, value)| format!(" {key} = {value}\n")).collect();
        Form::Text { heading: "" }
            .read(&format!("1.srv\n{lines}"), |(), it| it.clone())
            .unwrap()
            .remove(0)
    }

    fn brief(needs: Result<Needs, &str>) -> String {
        let Ok(Needs {
            parts: Parts { count, cores, memory: Memory::Part(mib), .. },
            features,
            named,
            ..
        }) = needs
        else {
            return "?".into();
        };
        format!("{count}x{cores} {mib} {features} {named}").trim().into()
    }

    fn in_queue_mc(job: &Record) -> Result<Needs, &'static str> {
        let queue = self::job(&[("default_chunk.qlist", "mc")]);
        of_openpbs(job, &[&queue], (&Site::default(), "qlist"))
    }

    #[test]
    fn torques_ways_to_ask_are_read() {
        for (nodes, other, expected) in [
            ("1:ppn=8", ("mem", "16gb"), "1x8 16384 mc"),
            ("2", ("mem", "2gb"), "2x1 1024 mc"),
            ("1:ppn=2+2:ppn=3", ("pmem", "1gb"), "3x3 3072 mc"),
            ("1", ("ncpus", "2"), "1x2 0 mc"),
            ("", ("procs", "5"), "5x1 0 mc"),
            ("n7:ppn=4:el9:gpus=1:shared", ("feature", "avx"), "1x4 0 avx&el9&mc n7"),
            ("1:ppn=many", ("mem", ""), "?"),
        ] {
            let job = job(&[
                ("Resource_List.nodes", nodes),
                (&format!("Resource_List.{}", other.0), other.1),
            ]);
            assert_eq!(brief(of_torque(&job, "mc")), expected);
        }
    }

    #[test]
    fn openpbs_chunks_are_read() {
        for (select, place, expected) in [
            ("2:ncpus=8:mem=4gb:mpiprocs=8", "", "2x8 4096 mc"),
            (
                "ncpus=2:qlist=gpu:arch=linux:ib=False:host=N3",
                "",
                "1x2 0 !ib=True&arch=linux&gpu n3",
            ),
            ("", "", "1x1 0 mc"),
            ("2:ncpus=3:mem=1gb+1:ncpus=1", "pack", "1x7 2048 mc"),
            ("1:ncpus=8+4:ncpus=1", "free", "2x8 0 mc"),
            ("1:ncpus=8+4:ncpus=1", "scatter", "5x8 0 mc"),
            ("host=a+host=b", "", "2x1 0 mc a,b"),
            ("host=a+ncpus=1", "", "?"),
            ("ib=True+ncpus=1", "", "?"),
            ("ncpus=0", "", "?"),
            ("scratch=10gb", "", "?"),
        ] {
            let job = job(&[("Resource_List.select", select), ("Resource_List.place", place)]);
            assert_eq!(brief(in_queue_mc(&job)), expected, "{select} {place}");
        }
    }

    #[test]
    fn no_multinode_jobs_goes_by_chunks_except_for_exclusive_jobs() {
        let site = Site { has_single_node_hosts: true, ..Site::default() };
        for (select, place, expected) in [
            ("1:ncpus=4", "free", "1x4 0"),
            ("2:ncpus=2", "pack", "1x4 0 !no_multinode_jobs"),
            ("2:ncpus=2", "pack:excl", "1x4 0 !no_multinode_jobs"),
            ("2:ncpus=2", "scatter:excl", "2x2 0"),
        ] {
            let job = job(&[("Resource_List.select", select), ("Resource_List.place", place)]);
            assert_eq!(brief(of_openpbs(&job, &[], (&site, "qlist"))), expected, "{place}");
        }
    }

    #[test]
    fn places_are_read_in_every_dialect() {
        for pair in [
            ("exec_host", "a/0+a/1+a/3+b/2"),
            ("exec_host", "a/0-1,3+b/2"),
            ("exec_vnode", "(a:ncpus=2)+(a:ncpus=1+b:ncpus=1)"),
        ] {
            let expected = [("a".into(), Resources::new(3, 0)), ("b".into(), Resources::new(1, 0))];
            assert_eq!(places(&job(&[pair]), None), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_request_has_a_core_or_is_refused(text in r"(ppn=|ncpus=|mem=|[:+/()é-]|[0-9]{1,11}(gb)?){0,8}") {
            let job = job(&["Resource_List.nodes", "schedselect", "exec_host"].map(|key| (key, &*text)));
            for needs in [of_torque(&job, ""), in_queue_mc(&job)].into_iter().flatten() {
                prop_assert!(needs.parts.count >= 1 && needs.parts.cores >= 1);
                prop_assert!(places(&job, Some(&needs.parts)).iter().all(|(_, size)| size.cores >= 1));
            }
        }
    }
}
