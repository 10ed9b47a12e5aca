//! The rule on the workers: its config, and the expressions that give it the meaning of
//! [`Hold::admits`].

use polder_classad::Ad;
use polder_model::{Backfill, Hold, Name, Resources, Threshold};
use polder_process::{CallError, failed};
use polder_tools::htcondor::Fields;

use super::attributes::{is_plain, reaches};
use super::{class, parallel, request};

pub(super) const VERSION: i64 = 2;

/// Every slot's ad repeats the expression, so a long one would weigh on the collector.
const MAX_ADMIT_BYTES: usize = 8192;
const MAX_TEXT_BYTES: usize = 128;

pub(super) const CORES: &str = "quantize(TARGET.RequestCpus, {1})";
/// Cores, memory and disk as the startd rounds them, which is how the planner sees them too.
const ROUNDED: Requests =
    ["MY.PolderRequestCpus", "MY.PolderRequestMemory", "MY.PolderRequestDisk"];
const UNROUNDED: Requests = ["TARGET.RequestCpus", "TARGET.RequestMemory", "TARGET.RequestDisk"];
const OF_THE_SLOT: Requests = ["MY.Cpus", "MY.Memory", "MY.Disk"];
/// What comes before a device's name, in a job's ad and in a slot's.
const REQUESTED: &str = "TARGET.Request";
const FREE: &str = "MY.";

type Requests = [&'static str; 3];

/// The config that lets polder hold a worker, to be appended to the worker's own.
pub fn worker_config() -> String {
    let script = include_str!("fetch_holds.sh").lines().skip(1).filter(|line| !line.is_empty());
    let script: String = script.map(|line| format!("  {line}\n")).collect();
    include_str!("worker.conf").replace("{script}", &script)
}

/// A slot that has this version of the rule.
#[derive(Clone)]
pub(super) struct Slot {
    /// The name under which its machine fetches holds.
    pub worker: Name,
    id: i64,
    requests: Requests,
}

impl Slot {
    pub fn of(slot: &Ad) -> Option<Self> {
        let worker =
            slot.text("PolderWorker").filter(|_| slot.int("PolderRuleVersion") == Some(VERSION))?;
        let requests = if request::can_slot_round(slot) { ROUNDED } else { UNROUNDED };
        Some(Self { worker, id: slot.int("SlotID").unwrap_or(1), requests })
    }
}

pub(super) fn owner_literal(owner: &str) -> Result<String, CallError> {
    literal(owner).ok_or_else(|| {
        failed(format!(
            "the name {owner:?} cannot be put on a hold; use up to 128 letters, digits and _-.+:/@"
        ))
    })
}

/// The attributes that a held slot gets.
pub(super) fn settings(owner: &str, slot: &Slot, hold: &Hold) -> Result<[String; 5], CallError> {
    Ok([
        format!("PolderOwner = {}", owner_literal(owner)?),
        format!("PolderSlotId = {}", slot.id),
        format!(
            "PolderInBlock = {}",
            if hold.wide.has_small_parts {
                "false".into()
            } else {
                is_wide(hold, OF_THE_SLOT, FREE)
            }
        ),
        format!("PolderAdmit = {}", admit(hold, slot.requests)),
        format!("PolderHoldUntil = {}", hold.until.0),
    ])
}

fn admit(hold: &Hold, requests @ [cores, ..]: Requests) -> String {
    let mut wide = is_wide(hold, requests, REQUESTED);
    let mut block_is_free = at_least(hold.block, hold, OF_THE_SLOT, FREE);
    if hold.awaits_other_nodes {
        (wide, block_is_free) = ("false".into(), "false".into());
    } else if hold.wide.nodes > 1 {
        wide += &format!(" && TARGET.JobUniverse =?= {}", parallel::UNIVERSE);
    }
    let leaves_reserve = leaves(hold, requests);
    let mut fillers = Vec::new();
    if hold.fill_with_preemptable {
        fillers.push("TARGET.PolderPreemptable =?= true".to_owned());
    }
    // A class that is left out only loses its backfill.
    let mut room = MAX_ADMIT_BYTES
        .saturating_sub(256 + wide.len() + 2 * block_is_free.len() + leaves_reserve.len());
    fillers.extend(hold.backfill.iter().filter_map(|rule| backfills(rule, cores)).take_while(
        |clause| {
            room = room.saturating_sub(clause.len() + " || ".len());
            room > 0
        },
    ));
    let mut others = match (hold.exclusive, hold.max_closed_cores) {
        (false, _) => leaves_reserve,
        (true, None) => format!("!({block_is_free}) && {leaves_reserve}"),
        (true, Some(most)) => {
            format!("!({block_is_free} && MY.Cpus <= {most}) && {leaves_reserve}")
        }
    };
    if !fillers.is_empty() {
        others = format!("{others} || !({block_is_free}) && ({})", fillers.join(" || "));
    }
    // Without a job this is undefined. Were it false, a site's IS_OWNER could close the slot.
    format!("ifThenElse(TARGET.RequestCpus >= 0, {wide} || {others}, false)")
}

/// Whether a job or slot of this size is wide.
fn is_wide(hold: &Hold, sizes @ [cores, ..]: Requests, scope: &str) -> String {
    let Threshold { least, max_cores, .. } = hold.wide;
    // Every job gets a core.
    let least = at_least(
        Resources { cores: if least.cores > 1 { least.cores } else { 0 }, ..least },
        hold,
        sizes,
        scope,
    );
    match max_cores {
        Some(most) => format!("{least} && {cores} <= {most}"),
        None => least,
    }
}

/// Bounds of zero are left out, so that an administrator can read the rest.
fn at_least(size: Resources, hold: &Hold, [cores, memory, disk]: Requests, scope: &str) -> String {
    // A request for disk is rounded up to whole MiB, and what is free down.
    let least_disk =
        if scope == FREE { kibibytes(size) } else { kibibytes(size).saturating_sub(1023) };
    let standard = [
        (cores.to_owned(), size.cores.into()),
        (memory.into(), size.memory_mib.into()),
        (disk.into(), least_disk),
    ];
    let devices = devices(size, hold)
        .map(|(name, amount)| (format!("({scope}{name} ?: 0)"), u64::from(amount)));
    let bounds = standard.into_iter().chain(devices).filter(|(_, least)| *least > 0);
    let conditions: Vec<_> = bounds.map(|(amount, least)| format!("{amount} >= {least}")).collect();
    if conditions.is_empty() { "true".to_owned() } else { conditions.join(" && ") }
}

/// Each device's name, and its amount in `size`.
fn devices(size: Resources, hold: &Hold) -> impl Iterator<Item = (&str, u32)> {
    let custom = hold.custom_resources.iter().map(|name| &**name).zip(size.custom);
    std::iter::once(("GPUs", size.gpus)).chain(custom.filter(|(name, _)| is_plain(name)))
}

fn leaves(hold: &Hold, [cores, memory, disk]: Requests) -> String {
    let plus = |request: &str, kept: u64| match kept {
        0 => request.to_owned(),
        _ => format!("{request} + {kept}"),
    };
    let devices = devices(hold.reserve, hold).map(|(name, kept)| {
        let [asked, free] = [REQUESTED, FREE].map(|scope| format!("({scope}{name} ?: 0)"));
        match kept {
            0 => format!(" && {asked} <= {free}"),
            _ => format!(" && ({asked} <= 0 || {asked} + {kept} <= {free})"),
        }
    });
    format!(
        "{} <= MY.Cpus + (sum(MY.ChildPolderBlockCpus) ?: 0) \
         && {} <= MY.Memory + (sum(MY.ChildPolderBlockMemory) ?: 0) && {} <= MY.Disk{}",
        plus(cores, hold.reserve.cores.into()),
        plus(memory, hold.reserve.memory_mib.into()),
        plus(disk, kibibytes(hold.reserve)),
        String::from_iter(devices),
    )
}

fn kibibytes(size: Resources) -> u64 {
    u64::from(size.disk_mib) * 1024
}

fn backfills(rule: &Backfill, cores: &str) -> Option<String> {
    let class = &rule.class;
    let is = |attribute: &str, text: &str| {
        Some(format!("(TARGET.{attribute} ?: \"\") =?= {}", literal(text)?))
    };
    let groups = class::accounting_groups(class).into_iter().map(|it| is("AccountingGroup", &it));
    Some(format!(
        "{} && {} && ({}) && {cores} == {} && MY.Cpus >= {}",
        is("Owner", &class.owner)?,
        is("JobBatchName", &class.batch)?,
        groups.collect::<Option<Vec<_>>>()?.join(" || "),
        class.cores,
        class.cores.saturating_add(rule.leave_cores),
    ))
}

/// Text in quotes, if it is known to stay text on its way to a startd: in a record, through a
/// shell, and in a config value, where a macro such as `$INT(Step)` would end the startd.
pub(super) fn literal(text: &str) -> Option<String> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || " _-.+:/@,=".contains(c);
    (text.len() <= MAX_TEXT_BYTES && text.chars().all(is_safe)).then(|| format!("\"{text}\""))
}

/// Why a worker's rule would not work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flaw {
    Missing,
    Version(i64),
    NotInStart,
    NotInClaimWorklife,
    NoRollUp,
}

/// What the slot's own attributes say is wrong.
pub(super) fn advertised_flaw(slot: &Ad) -> Option<Flaw> {
    match slot.int("PolderRuleVersion") {
        None => Some(Flaw::Missing),
        Some(version) if version != VERSION => Some(Flaw::Version(version)),
        _ if slot.get("PolderWorker").is_some() && slot.get("ChildJobStart").is_none() => {
            Some(Flaw::NoRollUp)
        }
        _ => None,
    }
}

pub(super) fn is_in_start(slot: &Ad) -> bool {
    reaches(slot, "Requirements", "PolderAdmit")
}

pub(super) fn is_in_claim_worklife(slot: &Ad) -> bool {
    slot.get("PolderClaimWorklife").is_none()
        || reaches(slot, "PolderClaimWorklife", "PolderHoldUntil")
}

#[cfg(test)]
mod tests {
    use polder_classad::{Expr, Value};
    use polder_model::{JobClass, OfferedJob};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn worker() -> Slot {
        Slot { worker: "@n1".into(), id: 1, requests: ROUNDED }
    }

    fn often_zero(end: u32) -> impl Strategy<Value = u32> {
        prop_oneof![1 => Just(0), 4 => 0..end]
    }

    fn size(cores: std::ops::Range<u32>) -> impl Strategy<Value = Resources> {
        (cores, often_zero(8 * 128), 0..6u32, 0..3u32, 0..3u32).prop_map(
            |(cores, memory, disk, gpus, fpgas)| {
                Resources::from_amounts([cores, memory, disk, gpus, fpgas, 0, 0, 0])
            },
        )
    }

    /// A job as users submit it: not rounded, and with attributes left out.
    fn job() -> impl Strategy<Value = Ad> {
        let group = select(vec!["", "", "phys", "phys.alice", "phys.alice.alice", "Phys.alice"]);
        let class = (select(vec!["alice", "bob"]), group, select(vec!["", "", "run 1"]));
        let request = (0..4i64, 0..500i64, 0..3000i64, prop::option::of(0..2i64));
        (class, request, any::<[bool; 3]>()).prop_map(
            |(class, request, [preemptable, is_parallel, has_fpga])| {
                let mut job = Ad::new();
                job.insert_value("JobUniverse", if is_parallel { parallel::UNIVERSE } else { 5 });
                if has_fpga {
                    job.insert_value("RequestFPGA", 1);
                }
                let texts =
                    [("Owner", class.0), ("AccountingGroup", class.1), ("JobBatchName", class.2)];
                for (name, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
                    job.insert_value(name, text);
                }
                job.insert_value("RequestCpus", request.0);
                job.insert_value("RequestMemory", request.1);
                job.insert_value("RequestDisk", request.2);
                if let Some(gpus) = request.3 {
                    job.insert_value("RequestGPUs", gpus);
                }
                if preemptable {
                    job.insert_value("PolderPreemptable", true);
                }
                job
            },
        )
    }

    fn read(job: &Ad) -> (Resources, JobClass) {
        let request = request::rounded(request::of(job, None, 0).expect("a number"));
        let mut vanilla = job.clone();
        vanilla.remove("JobUniverse");
        let custom = super::super::custom::request(job, &["FPGA".into()]);
        (Resources { custom, ..request }, class::of_job(&vanilla, request.cores))
    }

    fn hold() -> impl Strategy<Value = Hold> {
        let backfill = (job(), 0..4u32)
            .prop_map(|(job, leave_cores)| Backfill { class: read(&job).1, leave_cores });
        let backfill = prop_oneof![1 => Just(Vec::new()), 3 => vec(backfill, 0..25)];
        let wide = (size(0..6), size(0..6), prop::option::of(1..6u32), 1..3u32).prop_map(
            |(one, other, max_cores, nodes)| Threshold {
                least: one.least(other),
                max_cores,
                nodes,
                has_small_parts: nodes > 1 && one.cores < other.cores,
            },
        );
        (wide, size(0..8), size(0..9), any::<[bool; 3]>(), prop::option::of(0..12u32), backfill)
            .prop_map(
                |(
                    wide,
                    block,
                    reserve,
                    [exclusive, fill_with_preemptable, awaits],
                    max_closed_cores,
                    backfill,
                )| Hold {
                    wide,
                    block,
                    reserve,
                    exclusive,
                    max_closed_cores,
                    backfill,
                    fill_with_preemptable,
                    awaits_other_nodes: awaits && wide.nodes > 1,
                    custom_resources: vec!["FPGA".into()],
                    until: Default::default(),
                },
            )
    }

    /// The slot that a startd makes from the shipped config, these settings and its children.
    fn slot(hold: &Hold, free: Resources, children: &[Resources]) -> Ad {
        let config = worker_config();
        let settings = settings("polder", &worker(), hold).expect("a safe owner");
        let mut slot = Ad::new();
        let fixed = config.lines().filter(|line| line.starts_with("PolderBlock"));
        for line in fixed.chain(settings.iter().map(String::as_str)) {
            let (name, text) = line.split_once(" = ").expect("a setting");
            slot.insert(name, Expr::parse(text).expect("an expression"));
        }
        request::ROUNDING
            .iter()
            .zip(&*request::USUAL_ROUNDING)
            .for_each(|(name, usual)| slot.insert(name, usual.clone()));
        let sized = |size: Resources| {
            let mut ad = slot.clone();
            ad.insert_value("Cpus", i64::from(size.cores));
            ad.insert_value("Memory", i64::from(size.memory_mib));
            ad.insert_value("Disk", i64::from(size.disk_mib) * 1024 + 1000);
            ad.insert_value("GPUs", i64::from(size.gpus));
            ad.insert_value("FPGA", i64::from(size.custom[0]));
            ad
        };
        let mut parent = sized(free);
        for name in ["PolderBlockCpus", "PolderBlockMemory"] {
            let list = children.iter().map(|child| sized(*child).value(name)).collect();
            parent.insert_value(&format!("Child{name}"), Value::List(list));
        }
        parent
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 400, ..Default::default()
        })]

        #[test]
        fn the_expression_is_the_models_rule(
            hold in hold(),
            free in size(0..12),
            children in vec(size(1..6), 0..3),
            jobs in vec(job(), 40),
        ) {
            let slot = slot(&hold, free, &children);
            let in_blocks = children.iter().copied().filter(|child| hold.wide.is_met_by(*child)).sum();
            prop_assert_eq!(slot.eval("PolderAdmit", None, 0), Value::Undefined);
            for job in &jobs {
                let (request, class) = read(job);
                let (is_preemptable, has_several_nodes) = (job.is_true("PolderPreemptable"), parallel::is_parallel(job));
                let expected = hold.admits(free, in_blocks, OfferedJob { request, class: &class, is_preemptable, has_several_nodes });
                let admitted = slot.eval("PolderAdmit", Some(job), 0);
                prop_assert_eq!(admitted, Value::Bool(expected), "{}", job);
            }
        }

        #[test]
        fn no_text_brings_a_macro_or_an_escape(owner in "\\PC{0,4}", batch in "[ -~\n]{0,12}") {
            let class = JobClass { owner: owner.into(), batch: batch.into(), ..Default::default() };
            let backfill = vec![Backfill { class, leave_cores: 0 }];
            let text = admit(&Hold { backfill, ..Default::default() }, ROUNDED);
            prop_assert!(text.is_ascii() && !text.contains(['$', '\\', '\n', '#', ';', '`']), "{}", text);
            prop_assert!(Expr::parse(&text).is_ok());
        }
    }

    #[test]
    fn a_hold_of_cores_alone_has_no_idle_conditions() {
        let (wide, cores) = (Threshold::from_cores(8), Resources::new(8, 0));
        let hold =
            Hold { wide, block: cores, reserve: cores, exclusive: true, ..Default::default() };
        let [_, _, in_block, admit, _] = settings("polder", &worker(), &hold).unwrap();
        assert_eq!(in_block, "PolderInBlock = MY.Cpus >= 8");
        assert_eq!(
            admit,
            "PolderAdmit = ifThenElse(TARGET.RequestCpus >= 0, \
             MY.PolderRequestCpus >= 8 || !(MY.Cpus >= 8) \
             && MY.PolderRequestCpus + 8 \
             <= MY.Cpus + (sum(MY.ChildPolderBlockCpus) ?: 0) \
             && MY.PolderRequestMemory \
             <= MY.Memory + (sum(MY.ChildPolderBlockMemory) ?: 0) \
             && MY.PolderRequestDisk <= MY.Disk \
             && (TARGET.RequestGPUs ?: 0) <= (MY.GPUs ?: 0), false)"
        );
    }

    #[test]
    fn the_expression_keeps_the_first_classes_that_fit() {
        let backfill = (0..1000).map(|number| Backfill {
            class: JobClass { batch: format!("b{number}").into(), ..Default::default() },
            leave_cores: u32::MAX,
        });
        let most = Resources::MOST;
        let hold = Hold { backfill: backfill.collect(), ..Default::default() };
        let hold = Hold { exclusive: true, max_closed_cores: Some(u32::MAX), ..hold };
        let text = admit(
            &Hold { block: most, reserve: most, fill_with_preemptable: true, ..hold },
            ROUNDED,
        );
        assert!(text.len() <= MAX_ADMIT_BYTES, "{}", text.len());
        assert!(text.contains("\"b0\"") && text.contains("\"b30\"") && !text.contains("\"b999\""));
    }
}
