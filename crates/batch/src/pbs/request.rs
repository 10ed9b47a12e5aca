//! What a job asks for, and where it runs.

use std::collections::BTreeMap;

use polder_formats::pbs::cores_in;
use polder_model::{Name, Resources, Span};

use super::records::{Record, mib};
use crate::cluster::Needs;

/// Some parts of a job that are alike.
#[derive(Default)]
struct Chunk {
    count: u32,
    size: Resources,
    features: Vec<String>,
    host: String,
}

/// An OpenPBS resource as a feature, if it chooses between nodes and is no amount.
pub(super) fn choice(name: &str, value: &str) -> Option<String> {
    let is_choice = value.starts_with(char::is_alphabetic)
        && !value.eq_ignore_ascii_case("false")
        && !["host", "vnode"].contains(&name);
    is_choice.then(|| format!("{name}={}", value.to_ascii_lowercase()))
}

/// Parts of several sizes count as so many of the widest as would hold them all.
fn needs(job: &Record, chunks: Vec<Chunk>, whole_node: bool) -> Option<Needs> {
    let cores = chunks.iter().map(|chunk| u64::from(chunk.count) * u64::from(chunk.size.cores));
    let (cores, is_single) = (cores.fold(0, u64::saturating_add), chunks.len() == 1);
    let mut widest = chunks.into_iter().max_by_key(|chunk| chunk.size.cores)?;
    widest.size.cores = widest.size.cores.max(1);
    widest.features.sort();
    widest.features.dedup();
    Some(Needs {
        request: widest.size,
        span: Span {
            nodes: cores.div_ceil(widest.size.cores.into()).max(1).try_into().ok()?,
            may_share_hosts: true,
        },
        whole_node,
        queues: job.get("queue").into(),
        features: widest.features.join("&"),
        only: if is_single { widest.host } else { String::new() },
        ..Needs::default()
    })
}

/// From `nodes=1:ppn=8:el9+n7`, `ncpus` or `procs`. `property` is what its queue asks for.
pub(super) fn of_torque(job: &Record, property: &str) -> Option<Needs> {
    let asked: Vec<_> = job.under("Resource_List.").collect();
    let asked =
        |name: &str| asked.iter().find(|it| it.0 == name && !it.1.is_empty()).map(|it| it.1);
    let number = |name: &str| asked(name).map_or(Some(1), |it| it.parse::<u32>().ok());
    let chunk = |text: &str| {
        let mut words = text.split('#').next()?.split(':');
        let mut chunk = Chunk { count: 1, size: Resources::new(1, 0), ..Chunk::default() };
        match words.next()? {
            count if count.bytes().all(|byte| byte.is_ascii_digit()) => {
                chunk.count = count.parse().ok()?
            }
            host => chunk.host = host.into(),
        }
        for word in words {
            match word.split_once('=') {
                Some(("ppn", cores)) => chunk.size.cores = cores.parse().ok()?,
                Some(("gpus", gpus)) => chunk.size.gpus = gpus.parse().ok()?,
                None if !GPU_MODES.contains(&word) => chunk.features.push(word.into()),
                _ => {}
            }
        }
        Some(chunk)
    };
    // Sites give every job `nodes=1` by default, beside whatever else it asks for.
    let mut chunks: Vec<Chunk> = match asked("nodes").filter(|it| *it != "1") {
        Some(nodes) => nodes.split('+').map(chunk).collect::<Option<_>>()?,
        None => vec![Chunk {
            count: number("procs")?,
            size: Resources::new(number("ncpus")?, 0),
            ..Chunk::default()
        }],
    };
    let for_all = property.split(':').chain(asked("feature").unwrap_or_default().split(':'));
    let for_all: Vec<_> =
        for_all.filter(|it| it.starts_with(char::is_alphabetic) && !it.contains('=')).collect();
    chunks
        .iter_mut()
        .for_each(|chunk| chunk.features.extend(for_all.iter().map(|it| it.to_string())));
    let whole_node = asked("naccesspolicy").is_some_and(|it| it.eq_ignore_ascii_case("singlejob"))
        || job.get("node_exclusive").eq_ignore_ascii_case("true");
    let mut needs = needs(job, chunks, whole_node)?;
    let size = |name: &str| asked(name).map_or(Some(0), mib);
    needs.request.memory_mib = size("mem")?
        .div_ceil(needs.span.nodes)
        .max(size("pmem")?.saturating_mul(needs.request.cores));
    Some(needs)
}

const GPU_MODES: [&str; 5] =
    ["shared", "default", "exclusive", "exclusive_process", "exclusive_thread"];

/// From `select=2:ncpus=8:mem=4gb+1:ncpus=1`. `property` is its queue's default for `resource`.
pub(super) fn of_openpbs(job: &Record, resource: &str, property: &str) -> Option<Needs> {
    // Managers are shown the request with every default filled in.
    let select = [job.get("schedselect"), job.get("Resource_List.select"), "1"]
        .into_iter()
        .find(|it| !it.is_empty())?;
    let chunk = |text: &str| {
        let mut chunk = Chunk { count: 1, size: size_of(text, 1)?, ..Chunk::default() };
        let mut property = property;
        for word in text.split(':') {
            match word.split_once('=') {
                None => chunk.count = word.parse().ok()?,
                Some(("host" | "vnode", host)) if !host.contains('[') => chunk.host = host.into(),
                Some((name, value)) if name == resource => property = value,
                Some((name, value)) => chunk.features.extend(choice(name, value)),
            }
        }
        chunk.features.extend((!property.is_empty()).then(|| property.to_owned()));
        Some(chunk)
    };
    let place = || job.get("Resource_List.place").split(':');
    let mut chunks: Vec<Chunk> = select.split('+').map(chunk).collect::<Option<_>>()?;
    if place().any(|word| word == "pack") {
        let size = chunks.iter().map(|chunk| chunk.size * chunk.count).sum();
        let host = chunks.iter().map(|chunk| chunk.host.clone()).max()?;
        chunks = vec![Chunk {
            count: 1,
            size,
            host,
            features: chunks.into_iter().flat_map(|chunk| chunk.features).collect(),
        }];
    }
    let hosts = chunks.iter().fold(0, |sum, chunk| chunk.count.saturating_add(sum));
    let mut needs = needs(job, chunks, place().any(|word| word.starts_with("excl")))?;
    if place().any(|word| word.ends_with("scatter")) {
        needs.span = Span { nodes: hosts.max(1), may_share_hosts: false };
    }
    Some(needs)
}

fn size_of(chunk: &str, default_cores: u32) -> Option<Resources> {
    let mut size = Resources::new(default_cores, 0);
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

/// From OpenPBS's `(n1:ncpus=2)+(n2:ncpus=1)`, or Torque's `n1/0+n1/1` and `n1/0-1,3`. A share that
/// cannot be read counts as one core, so that its node is still seen to be busy.
pub(super) fn places(job: &Record, needs: Option<&Needs>) -> Vec<(Name, Resources)> {
    let mut places = BTreeMap::<&str, Resources>::new();
    let (vnodes, one_core) = (job.get("exec_vnode"), Resources::new(1, 0));
    for share in vnodes.split('+').map(|it| it.trim_matches(['(', ')'])).filter(|it| !it.is_empty())
    {
        *places.entry(share.split(':').next().unwrap_or(share)).or_default() +=
            size_of(share, 0).unwrap_or(one_core);
    }
    let hosts = if vnodes.is_empty() { job.get("exec_host") } else { "" };
    for share in hosts.split('+').filter(|it| !it.is_empty()) {
        let (host, cores) = share.split_once('/').unwrap_or((share, ""));
        let (cores, part) = (cores_in(cores).unwrap_or(1), needs.map_or(one_core, |it| it.request));
        let place = places.entry(host).or_default();
        *place +=
            Resources::new(cores, (part.memory_mib / part.cores.max(1)).saturating_mul(cores));
        place.gpus = part.gpus;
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

    fn brief(needs: Option<Needs>) -> String {
        let Some(Needs { span: Span { nodes: parts, .. }, request, features, only, .. }) = needs
        else {
            return "?".into();
        };
        format!("{parts}x{} {} {features} {only}", request.cores, request.memory_mib).trim().into()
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
        for (select, expected) in [
            ("2:ncpus=8:mem=4gb:mpiprocs=8", "2x8 4096 mc"),
            ("ncpus=2:qlist=gpu:arch=Linux:ib=False:host=n3", "1x2 0 arch=linux&gpu n3"),
            ("", "1x1 0 mc"),
        ] {
            assert_eq!(
                brief(of_openpbs(&job(&[("Resource_List.select", select)]), "qlist", "mc")),
                expected
            );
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
            for needs in [of_torque(&job, ""), of_openpbs(&job, "qlist", "")].into_iter().flatten() {
                prop_assert!(needs.span.nodes >= 1 && needs.request.cores >= 1);
                prop_assert!(places(&job, Some(&needs)).iter().all(|(_, size)| size.cores >= 1));
            }
        }
    }
}
