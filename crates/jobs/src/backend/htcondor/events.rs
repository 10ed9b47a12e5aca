//! Reads a job event log.

use polder_model::printable;

use super::setup::{CPU_SUBCODE, WALL_SUBCODE};
use crate::backend::{Change, Event, Overrun};

pub(super) const END: &str = "\n...\n";
const MAX_REASON_CHARS: usize = 300;

pub(super) fn parse(log: &str) -> Vec<Event> {
    log.split(END).filter_map(event).collect()
}

/// From a record such as `012 (015.002.000) DATE TIME Job was held.`, with its indented lines.
fn event(record: &str) -> Option<Event> {
    let (kind, rest) = record.split_once(" (")?;
    let detail = |label: &str| rest.lines().find_map(|line| line.trim().strip_prefix(label));
    let reason = || short(rest.lines().nth(1).unwrap_or_default());
    let change = match kind {
        "000" => Change::Queued,
        "001" => {
            let host = detail("SlotName: ").and_then(|slot| slot.rsplit('@').next());
            Change::Started { host: short(host.unwrap_or_default()) }
        }
        // Evicted, the shadow failed, released, and the worker did not come back.
        "004" | "007" | "013" | "024" => Change::Requeued,
        "005" => Change::Ended,
        "009" => Change::Removed { reason: reason() },
        "012" => {
            let (code, subcode) = detail("Code ").and_then(|it| it.split_once(" Subcode ")).unzip();
            let number = |text: Option<&str>| text.and_then(|it| it.parse().ok()).unwrap_or(0);
            let reason = reason();
            Change::Held { limit: overrun(number(code), number(subcode), &reason), reason }
        }
        "036" => return Some(Event::Over),
        _ => return None,
    };
    Some(Event::Section(rest.split('.').nth(1)?.parse().ok()?, change))
}

fn short(text: &str) -> String {
    printable(text.trim()).chars().take(MAX_REASON_CHARS).collect()
}

fn overrun(code: u32, subcode: u32, reason: &str) -> Option<Overrun> {
    let reason = reason.to_lowercase();
    match (code, subcode) {
        (33, _) => Some(Overrun::Output),
        (46 | 47, _) | (26, WALL_SUBCODE) => Some(Overrun::WallTime),
        (26, CPU_SUBCODE) => Some(Overrun::CpuTime),
        // The worker's policy, the schedd's, and the kernel's limits. Only the words say which.
        (21 | 26 | 34, _) if reason.contains("disk") => Some(Overrun::Disk),
        (21 | 26, _) if reason.contains("memory") => Some(Overrun::Memory),
        (34, _) => Some(Overrun::Memory),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_section_is_followed_from_its_start_to_a_kill_for_memory() {
        let log = "035 (001.-01.000) 2027-01-05 07:31:27 Cluster submitted from host: <h>\n...\n\
            001 (001.1002.000) 01/05 07:31:27 Job executing on host: <h>\n\
            \tSlotName: slot1_3@n1.test\n\tCpus = 1\n...\n\
            012 (001.1002.000) 2027-01-05 07:31:31 Job was held.\n\
            \tJob has gone over cgroup memory limit\n\tCode 34 Subcode 0\n...\n\
            036 (001.-01.000) 2027-01-05 07:31:44 Cluster removed\n...\n";
        let reason = "Job has gone over cgroup memory limit".into();
        assert_eq!(
            parse(log),
            [
                Event::Section(1002, Change::Started { host: "n1.test".into() }),
                Event::Section(1002, Change::Held { limit: Some(Overrun::Memory), reason }),
                Event::Over,
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_reason_is_one_short_line(text in "(?s).{0,400}") {
            let log = format!("009 (1.2.0) Job was aborted.\n\t{text}{END}");
            let Some(Event::Section(2, Change::Removed { reason })) = parse(&log).into_iter().next()
            else {
                return Err(TestCaseError::fail("the event was not read"));
            };
            prop_assert!(reason.chars().count() <= MAX_REASON_CHARS);
            prop_assert!(!reason.contains(char::is_control));
        }
    }
}
