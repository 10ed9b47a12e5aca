//! Users' text that holds a format's own separators.

use polder_traces::SkipReason::*;
use polder_traces::Trace;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{JOBS, figures, has_note, read, sample, skips};

const JOB: (i64, i64, u32, u32) = (1_709_251_200, 172_800, 8, 16_384);
const FIXED: [(&str, &str); 12] = [
    ("JobID", "101"),
    ("User", "ann"),
    ("Account", "physics"),
    ("AllocCPUS", "8"),
    ("AllocTRES", "cpu=8,mem=16G"),
    ("CPUTime", "16-00:00:00"),
    ("Elapsed", "2-00:00:00"),
    ("ElapsedRaw", "172800"),
    ("Submit", "2024-03-01T00:00:00"),
    ("End", "2024-03-03T00:00:00"),
    ("State", "COMPLETED"),
    ("Reservation", ""),
];

/// Three rows of one job, with the columns that `titles` names. `texts` fill those of free text.
fn sacct(titles: &str, texts: &[&str]) -> String {
    let mut texts = texts.iter();
    let cell = |title| match FIXED.iter().find(|(fixed, _)| *fixed == title) {
        Some((_, value)) => *value,
        None => *texts.next().expect("there is a text for each such column"),
    };
    let row = titles.split('|').map(cell).collect::<Vec<_>>().join("|");
    format!("{titles}\n{row}\n{row}\n{row}\n")
}

fn class(trace: &Trace) -> [&str; 3] {
    let [class] = &trace.classes[..] else { panic!("{:?}", trace.classes) };
    [&class.owner, &class.group, &class.batch]
}

#[test]
fn bars_and_line_breaks_stay_in_their_cells() {
    let by_name = "Account|Comment|AllocCPUS|AllocTRES|Constraints|CPUTime|ElapsedRaw|JobID|JobName|\
                   State|Submit|SubmitLine|User|WorkDir";
    let text_last = "JobID|User|Account|JobName|Submit|Elapsed|AllocTRES|SubmitLine";
    let user_last = "JobID|Account|JobName|Submit|Elapsed|AllocTRES|SubmitLine|User";
    let empty_last = "JobID|Account|Submit|Elapsed|AllocTRES|JobName|User|Reservation";
    let script = "sbatch --wrap=./fit | gzip\n# then\n\n12\nls|wc";
    for (titles, texts) in [
        (by_name, &["", "zen2|zen3|zen4", "a|b", "sbatch fit.sh", "/home"][..]),
        (by_name, &["x|8\ny", "[a|b]", "a|b", script, "/home/a|b"]),
        (text_last, &["a|b", script]),
        (user_last, &["a|b", "sbatch --wrap=a|b\nc"]),
        (empty_last, &["a|b"]),
    ] {
        let text = sacct(titles, texts);
        for text in [text.clone(), text.replace('|', ";")] {
            let trace = read(&text);
            assert_eq!((figures(&trace), skips(&trace)), (vec![JOB; 3], vec![]), "{text}");
            assert_eq!(class(&trace)[..2], ["ann", "physics"], "{text}");
            assert_eq!(class(&trace)[2].replace(';', "|"), "a|b", "{text}");
        }
    }
}

#[test]
fn a_row_with_several_readings_is_not_guessed_at() {
    let trace = read(sacct("Submit|Elapsed|AllocTRES|User|Constraints|JobName", &["a|b", "fit"]));
    assert_eq!((figures(&trace), class(&trace)), (vec![JOB; 3], ["ann", "", ""]));
    assert!(has_note(&trace, "name is left unknown"), "{:?}", trace.notes);

    let plain = sacct("Submit|Elapsed|JobName|AllocCPUS|Comment", &["fit", ""]);
    assert_eq!(skips(&read(plain.replacen("fit", "fit|64", 1))), [(Ambiguous, 1, 2)]);
    let csv = "name,submit,runtime,cores,note\na,5,60,4,\na,1,5,60,4,\n";
    assert_eq!(skips(&read(csv)), [(Ambiguous, 1, 3)]);
}

#[test]
fn a_damaged_row_is_not_taken_for_text() {
    let text = sacct("JobID|Submit|Elapsed|AllocTRES|SubmitLine|User", &["sbatch a"]);
    for (damaged, line) in [("|sbatch", 2), ("|sbatch a|ann\n102|2024-03", 3)] {
        let trace = read(text.replacen("|sbatch a|ann", damaged, 1));
        assert_eq!((skips(&trace), class(&trace)[0]), (vec![(Malformed, 1, line)], "ann"));
    }
}

#[test]
fn jobcomp_and_pbs_keep_text_from_posing_as_values() {
    for text in [
        sample("jobcomp").replace("/home/bob", "/a JobState=X ReservationName=y"),
        sample("jobcomp").replace("WcKey=", "WcKey=a Account=b Tres=mem=1M ReservationName=c"),
        sample("jobcomp").replace("/home/", "/home/a\nb/").replace("=scan", "=sc\n#\nan"),
        sample("torque").replace("=chem", "=chem project=\"a user=eve group=x\""),
    ] {
        let trace = read(&text);
        assert_eq!((figures(&trace), trace.skipped.total()), (JOBS.to_vec(), 1), "{text}");
        assert_eq!([&*trace.classes[1].owner, &*trace.classes[1].group], ["bob", "chem"], "{text}");
    }
    let whole = "Name=a JobState=X StartTime=1 ProcCnt=64 WorkDir=/";
    let trace = read(sample("jobcomp").replace("Name=fit_001", whole));
    assert_eq!(skips(&trace)[0], (Malformed, 1, 1));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_changes_a_figure_or_loses_a_job_unsaid(
        titles in Just(
            FIXED.map(|(title, _)| title).into_iter()
                .chain(["JobName", "Constraints", "Comment", "SubmitLine"])
                .collect::<Vec<_>>()
        ).prop_shuffle(),
        texts in prop::collection::vec("(a|Z|4|0:0| |\\||\\||\n|\"){0,6}", 4),
    ) {
        let text = sacct(&titles.join("|"), &texts.iter().map(String::as_str).collect::<Vec<_>>());
        match polder_traces::read_trace_from(text.as_bytes()) {
            Ok(trace) => {
                prop_assert!(figures(&trace).iter().all(|job| *job == JOB), "{text}");
                prop_assert!(trace.jobs.len() as u64 + trace.skipped.total() >= 3, "{text}");
            }
            Err(error) => prop_assert!(error.to_string().contains("every record was skipped"), "{text}"),
        }
    }
}
