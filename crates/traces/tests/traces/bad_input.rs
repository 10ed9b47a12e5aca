//! Files that cannot be used get a message with the cause, and none causes a panic.

use std::io::{self, Read};
use std::path::Path;

use polder_traces::{Problem, read_trace, read_trace_from};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{JOBS, SAMPLES, error, figures, gzip, has_note, sample};

#[test]
fn each_refusal_names_its_cause() {
    for (text, expected) in [
        (" \n", "the file is empty"),
        ("\nDear colleague,\n", r#"line 2: "Dear colleague," begins no known trace format"#),
        ("PK\x03\x04", "save it as CSV"),
        ("submit,runtime,cores\n", "holds no jobs"),
        ("[\n]\n", "holds no jobs"),
        ("; Version: 2.2\n", "holds no jobs"),
        ("submit,runtime,cores\n1,x,1\n", "every record was skipped: run time missing"),
        ("submit,runtime,user\n1,2,alice\n", "line 1: no column gives the cores"),
        ("submit,runtime,cores,Cores\n1,2,3,4\n", r#"two columns are named "Cores""#),
        ("submit,runtime,cores\n1,2,3\ncores,submit,runtime\n", "line 3: a second header"),
        ("submit,runtime,cores\n1,2,3\n\"4,5,6\n7,8,9\n", "line 3: a quote opens here"),
        ("JobID JobName Partition Account AllocCPUS State ExitCode\n", "Export with `sacct -a"),
        ("7|8|00:01:00|COMPLETED\n", "line 1: this looks like sacct output with no header"),
        ("Machine TotalCpus\nn1 8\n", "lists machines, not jobs"),
        ("MyType = \"Machine\"\nCpus = 8\n", "lists machines, not jobs"),
        ("{\"jobs\": []}", "no HTCondor job history"),
    ] {
        let message = error(text);
        assert!(message.contains(expected), "{text:?} gave {message}");
    }
}

#[test]
fn errors_name_the_file_and_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("jobs.csv");
    let message = |path: &Path| read_trace(path).unwrap_err().to_string();
    assert!(message(&path).starts_with(&format!("{}: cannot be read", path.display())));
    std::fs::write(&path, "submit,runtime,cores\n1,2,3\n4,5").unwrap();
    assert!(
        message(&path)
            .starts_with(&format!("{}, line 3: the last record is incomplete", path.display()))
    );
}

#[test]
fn a_cut_in_the_last_record_is_an_error() {
    for (name, text) in SAMPLES {
        for lost in [30, 45] {
            let kept = &text[..text.len() - lost];
            assert!(error(kept).contains("truncated"), "{name} less {lost}: {}", error(kept));
        }
    }
    let history_file = sample("long").replace("\n\n", "\n*** Offset = 0\n");
    assert!(error(history_file.trim_end_matches("*** Offset = 0\n")).contains("truncated"));
    let torque = sample("torque");
    assert!(
        error(&torque[..torque.find(";S;12").unwrap() + 40]).starts_with("line 5: the last record")
    );
}

#[test]
fn no_cut_changes_a_job_silently() {
    for (name, text) in SAMPLES {
        for length in 0..text.len() {
            if let Ok(trace) = read_trace_from(&text.as_bytes()[..length]) {
                let is_right = figures(&trace).iter().all(|job| JOBS.contains(job));
                assert!(is_right || has_note(&trace, "was cut there"), "{name} at {length}");
            }
        }
    }
}

#[test]
fn cut_or_damaged_gzip_is_an_error_wherever_it_is_met() {
    for name in ["swf", "long"] {
        // Longer than the part from which the format is recognised.
        let padding = format!("#{}\n", " ".repeat(1 << 20));
        for text in [sample(name).to_owned(), sample(name).to_owned() + &padding] {
            let mut packed = gzip(text.as_bytes());
            let length = packed.len();
            assert!(error(&packed[..length - 4]).contains("the gzip data stops early"), "{name}");
            packed[length - 6] ^= 1;
            assert!(error(&packed).contains("the gzip data is damaged"), "{name}");
        }
    }
}

#[test]
fn an_endless_line_is_refused() {
    let error = read_trace_from(sample("csv").as_bytes().chain(io::repeat(b'x'))).unwrap_err();
    assert!(matches!(error.problem, Problem::LongLine));
    assert_eq!(error.line, Some(6));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 1500,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn damaged_samples_give_sound_jobs_or_an_error(
        (_, text) in prop::sample::select(&SAMPLES),
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..12usize, "[-+.,:;|/=\" \n\r0-9eTé]{0,4}|9{19}|1e300"),
            1..6,
        ),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, length, new) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), new.bytes());
        }
        match read_trace_from(&bytes[..]) {
            Ok(trace) => {
                prop_assert!(trace.jobs.is_sorted_by_key(|job| job.submitted));
                for job in &trace.jobs {
                    prop_assert!(job.cores > 0 && job.run_time.0 >= 0 && job.submitted.0 >= 0);
                    prop_assert_eq!(trace.classes[job.class as usize].cores, job.cores);
                }
            }
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
