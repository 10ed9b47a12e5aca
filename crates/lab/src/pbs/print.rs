//! The stand-in's state, laid out as the real tools print it.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use super::{PbsFlavour, PbsJob, PbsNode, PbsState, QUEUES};

/// A name, and attributes with the keys of the text form. Empty ones are not printed.
type Record = (String, Vec<(&'static str, String)>);

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970").as_secs()
}

fn cores(state: &PbsState, cores: &[u32]) -> Vec<String> {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    match state.flavour {
        PbsFlavour::Torque6 => {
            vec![cores.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")]
        }
        _ => cores.iter().map(u32::to_string).collect(),
    }
}

pub fn nodes(state: &PbsState) -> Vec<Record> {
    let now = now();
    let record = |node: &PbsNode| {
        let used = state.jobs_on(node).map(|(_, cores)| cores.len()).sum::<usize>();
        let is_torque = state.flavour != PbsFlavour::OpenPbs;
        let full = if is_torque { "job-exclusive" } else { "job-busy" };
        let flags = [
            ("down", node.is_down),
            ("offline", node.is_offline),
            (full, used == node.cores as usize),
        ];
        let flags: Vec<_> = flags.iter().filter(|flag| flag.1).map(|it| it.0).collect();
        let slots = state.jobs_on(node).flat_map(|(id, theirs)| {
            let slot = move |it| {
                if is_torque { format!("{it}/{id}.srv") } else { format!("{id}.srv/{it}") }
            };
            cores(state, theirs).into_iter().map(slot)
        });
        let separator = if state.flavour == PbsFlavour::Torque6 { "," } else { ", " };
        let status = format!("state=free,physmem={}kb,rectime={now},jobs=", node.cores << 21);
        let own = match is_torque {
            true => vec![
                ("np", node.cores.to_string()),
                ("properties", node.properties.join(",")),
                ("note", node.note.clone()),
                ("status", if node.is_down { String::new() } else { status }),
            ],
            false => vec![
                ("Mom", node.name.clone()),
                ("comment", node.note.clone()),
                ("resources_available.host", node.name.clone()),
                ("resources_available.mem", format!("{}gb", node.cores * 2)),
                ("resources_available.ncpus", node.cores.to_string()),
                ("resources_available.qlist", node.properties.join(",")),
                ("resources_assigned.ncpus", (used as u32 + node.reserved).to_string()),
                (
                    "resv",
                    if node.reserved > 0 { format!("R{}.srv", node.name) } else { String::new() },
                ),
            ],
        };
        let shared = vec![
            ("state", if flags.is_empty() { "free".into() } else { flags.join(",") }),
            ("jobs", slots.collect::<Vec<_>>().join(separator)),
        ];
        (node.name.clone(), [shared, own].concat())
    };
    state.nodes.iter().map(record).collect()
}

pub fn jobs(state: &PbsState) -> Vec<Record> {
    let record = |(id, job): (usize, &PbsJob)| {
        let (node, theirs) = job.place.clone().unwrap_or_default();
        let shared = vec![
            ("Job_Name", job.name.clone()),
            ("Job_Owner", "alice@login".into()),
            ("job_state", job.state.into()),
            ("queue", job.queue.clone()),
        ];
        let shares = cores(state, &theirs).into_iter().filter(|it| !it.is_empty());
        let own = match state.flavour {
            PbsFlavour::OpenPbs => vec![
                (
                    "exec_vnode",
                    if theirs.is_empty() { node } else { format!("({node}:ncpus={})", job.cores) },
                ),
                ("qtime", "Thu Jun  5 21:27:51 2025".into()),
                ("Resource_List.select", format!("1:ncpus={}", job.cores)),
                ("Variable_List.MODE", "005".into()),
                ("Variable_List.WORDS", r#"it\'s "so"\,"#.into()),
            ],
            _ => vec![
                (
                    "exec_host",
                    shares.map(|it| format!("{node}/{it}")).collect::<Vec<_>>().join("+"),
                ),
                ("qtime", "1749158871".into()),
                ("start_time", job.started.to_string()),
                ("Resource_List.nodes", format!("1:ppn={}", job.cores)),
            ],
        };
        (format!("{id}.srv"), [shared, own].concat())
    };
    (1..).zip(&state.jobs).filter(|(_, job)| job.state != 'C').map(record).collect()
}

pub fn server(state: &PbsState) -> String {
    let queued = state.jobs.iter().filter(|job| job.state == 'Q').count();
    let counts = ("state_count", format!("Transit:0 Queued:{queued} Held:0"));
    text(
        "Server: ",
        &[(
            "srv".into(),
            vec![counts, ("scheduling", "True".into()), ("query_other_jobs", "True".into())],
        )],
    )
}

/// pbs_rstat indents nothing.
pub fn reservations(state: &PbsState) -> String {
    let record = |PbsNode { name, reserved, .. }: &PbsNode| {
        format!(
            "Resv ID: R{name}.srv\nreserve_state = RESV_RUNNING\nreserve_start = Thu Jun  5 21:27:51 2025\n\
             reserve_end = Fri Jun  5 21:27:51 2099\nqueue = R{name}\nresv_nodes = ({name}:ncpus={reserved})\n\n"
        )
    };
    state.nodes.iter().filter(|node| node.reserved > 0).map(record).collect()
}

pub fn queues(state: &PbsState) -> String {
    let key = match state.flavour {
        PbsFlavour::OpenPbs => "default_chunk.qlist",
        _ => "resources_default.neednodes",
    };
    let record = |(name, property): (&str, &str)| {
        (
            name.into(),
            vec![
                ("queue_type", "Execution".into()),
                (key, property.into()),
                ("started", "True".into()),
            ],
        )
    };
    text("Queue: ", &QUEUES.map(record))
}

fn set((_, values): &Record) -> impl Iterator<Item = &(&'static str, String)> {
    values.iter().filter(|(_, value)| !value.is_empty())
}

pub fn text(heading: &str, records: &[Record]) -> String {
    let lines = |record: &Record| {
        set(record).map(|(key, value)| format!("    {key} = {value}\n")).collect::<String>()
    };
    records.iter().map(|record| format!("{heading}{}\n{}\n", record.0, lines(record))).collect()
}

/// With no records it is empty, as Torque's was until 2016.
pub fn xml(element: &str, name_key: &str, records: &[Record]) -> String {
    let mut text = String::new();
    for record in records {
        let _ = write!(text, "<{element}><{name_key}>{}</{name_key}>", record.0);
        for (key, value) in set(record) {
            let value = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            text += &key.rsplit('.').fold(value, |inner, tag| format!("<{tag}>{inner}</{tag}>"));
        }
        let _ = write!(text, "</{element}>");
    }
    if text.is_empty() { text } else { format!("<Data>{text}</Data>\n") }
}

/// As in OpenPBS 23, nothing is escaped, and whatever looks like a number is bare.
pub fn json(section: &str, records: &[Record]) -> String {
    let object = |depth: usize, key: &str, members: Vec<String>| {
        let indent = "    ".repeat(depth);
        format!("{indent}\"{key}\":{{\n{}\n{indent}}}", members.join(",\n"))
    };
    let member = |depth: usize, key: &str, value: &str| {
        let quote = if value.bytes().all(|byte| byte.is_ascii_digit()) { "" } else { "\"" };
        format!("{}\"{key}\":{quote}{value}{quote}", "    ".repeat(depth))
    };
    let record = |record: &Record| {
        let values: Vec<_> = set(record)
            .map(|(key, value)| (key.split_once('.').unwrap_or((key, "")), value))
            .collect();
        let members = values.chunk_by(|a, b| a.0.0 == b.0.0).map(|group| match group[0] {
            ((key, ""), value) => member(3, key, value),
            ((key, _), _) => object(
                3,
                key,
                group.iter().map(|((_, key), value)| member(4, key, value)).collect(),
            ),
        });
        object(2, &record.0, members.collect())
    };
    let mut members = vec![member(1, "pbs_version", "23.06.06")];
    members.extend(
        (!records.is_empty()).then(|| object(1, section, records.iter().map(record).collect())),
    );
    format!("{{\n{}\n}}\n", members.join(",\n"))
}
