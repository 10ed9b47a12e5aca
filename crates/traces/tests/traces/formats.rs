//! Each format's own notations, and what all formats have in common.

use polder_traces::Format;
use polder_traces::SkipReason::*;

use crate::{JOBS, SAMPLES, figures, gzip, has_note, read, sample, skips};

#[test]
fn every_format_gives_the_same_jobs() {
    use Format::*;
    let formats = [
        Csv,
        Swf,
        Sacct,
        Sacct,
        SlurmJobcomp,
        PbsAccounting,
        HtcondorLong,
        HtcondorJson,
        HtcondorXml,
    ];
    let skipped_lines = [5, 7, 6, 7, 4, 11, 43, 8, 49];
    for (((name, text), format), line) in SAMPLES.into_iter().zip(formats).zip(skipped_lines) {
        let trace = read(text);
        assert_eq!(trace.format, format, "{name}");
        assert_eq!(figures(&trace), JOBS, "{name}");
        assert_eq!(skips(&trace), [(NeverStarted, 1, line)], "{name}");
        assert_eq!(trace.jobs.iter().map(|job| job.class).collect::<Vec<_>>(), [0, 0, 1], "{name}");
        let classes: Vec<_> =
            trace.classes.iter().map(|class| format!("{class} x{}", class.cores)).collect();
        let expected = match format {
            Swf => [r#"1 in 1 "1" x8"#, r#"2 in 2 "2" x1"#],
            _ => [r#"alice in physics "fit" x8"#, r#"bob in chem "scan" x1"#],
        };
        assert_eq!(classes, expected, "{name}");
    }
}

#[test]
fn packing_encoding_and_line_ends_change_nothing() {
    for (name, text) in SAMPLES {
        let (front, back) = text.as_bytes().split_at(text.len() / 2);
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms: [Vec<u8>; 5] = [
            gzip(text.as_bytes()),
            [gzip(front), gzip(back)].concat(),
            format!("\u{feff}{text}").into(),
            utf16,
            text.replace('\n', "\r\n").into(),
        ];
        for form in forms {
            assert_eq!(read(form), read(text), "{name}");
        }
        assert_eq!(figures(&read(text.trim_end())), JOBS, "{name}");
    }
}

#[test]
fn metacentrum_has_unix_times_queue_names_and_memory_in_bytes() {
    let trace = read(
        "0 1356996147 0 560 2 1 1024 2 86400 4294967296 1 62 1 1 -1 1 1 1 {7,7} q_1d 1:ppn=2\n",
    );
    assert_eq!(trace.format, Format::MetacentrumSwf);
    assert_eq!(figures(&trace), [(1_356_996_147, 560, 2, 4096)]);
    assert_eq!(trace.classes[0].to_string(), "62 in q_1d");
    assert!(has_note(&trace, "Memory is read as bytes"));
}

#[test]
fn swf_counts_a_checkpointed_job_once_and_a_damaged_line_as_skipped() {
    let line = |job, run_time, status| {
        format!("{job} 0 0 {run_time} 4 -1 -1 4 -1 -1 {status} 1 1 1 1 1 -1 -1\n")
    };
    let text = [line(1, 30, 1), line(1, 10, 2), line(1, 20, 3), "2 5 0\n".into(), line(3, -1, 1)];
    let trace = read(text.concat());
    assert_eq!(figures(&trace), [(0, 30, 4, 0)]);
    assert_eq!(skips(&trace), [(Malformed, 1, 4), (BadRunTime, 1, 5)]);
}

#[test]
fn pbs_cores_and_memory_are_read_in_each_notation() {
    for (pairs, cores, memory) in [
        ("exec_host=n1/0+n1/1+n2/0 Resource_List.pmem=1gb", 3, 3072),
        ("exec_host=n1/0-3,8+n2/1 Resource_List.mem=1048576kb", 6, 1024),
        ("exec_host=n1/0*8+n2/0*8 Resource_List.ncpus=16 Resource_List.mem=2097152", 16, 2),
        ("exec_host=n1/0 Resource_List.ncpus=4 Resource_List.mem=100mw", 4, 0),
        ("Resource_List.ncpus=1 Resource_List.nodes=2:ppn=08+n7:ppn=4#excl", 20, 0),
    ] {
        let record = |id| {
            format!(
                "01/31/2024 10:00:00;E;{id};qtime=1706691600 start=1706691700 {pairs} end=1706691760\n"
            )
        };
        let trace = read(record("7[1].server") + &record("7[].server"));
        assert_eq!(figures(&trace), [(1_706_691_600, 60, cores, memory)], "{pairs}");
    }
}

#[test]
fn a_jobcomp_name_cannot_pose_as_other_values() {
    let text =
        sample("jobcomp").replace("Name=scan", "Name=my ProcCnt=64 JobState=X Account=other");
    let trace = read(text.replace("/home/bob", "/home/bob/a b SubmitTime=0"));
    assert_eq!(figures(&trace), JOBS);
    assert_eq!(&*trace.classes[1].group, "chem");
}

#[test]
fn an_old_jobcomp_file_has_start_times_for_submit_times() {
    let lines =
        sample("jobcomp").lines().map(|line| line.split(" ReservationName").next().unwrap());
    let trace = read(lines.collect::<Vec<_>>().join("\n"));
    assert_eq!(figures(&trace)[0], (JOBS[0].0 + 60, 5400, 8, 0));
    assert!(has_note(&trace, "start time stands in"));
}

#[test]
fn condor_jobs_count_their_last_run_on_a_worker() {
    let ad = |rest: &str| {
        format!(
            "Owner = \"alice\"\nQDate = 1706691600\n{}\n*** ProcId = 0\n",
            rest.replace("; ", "\n")
        )
    };
    let trace = read(
        [
            ad("JobStatus = 4; RemoteWallClockTime = 90.0; LastRemoteWallClockTime = 20.0; \
                RequestMemory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1); \
                MemoryUsage = ResidentSetSize / 1024; ResidentSetSize = 307200; \
                AccountingGroup = \"group_physics.alice\""),
            ad("JobStatus = 4; JobUniverse = 11; MaxHosts = 3; RequestCpus = 2; RemoteWallClockTime = 5.0"),
            ad("JobStatus = 4; JobUniverse = 7; RemoteWallClockTime = 900.0"),
            ad("JobStatus = 2; RemoteWallClockTime = 0.0"),
        ]
        .concat(),
    );
    assert_eq!(figures(&trace), [(1_706_691_600, 20, 1, 300), (1_706_691_600, 5, 6, 0)]);
    assert_eq!(&*trace.classes[0].group, "group_physics");
    assert_eq!(skips(&trace), [(Unfinished, 1, 25), (NotOnWorker, 1, 19)]);
    assert!(has_note(&trace, "One core is assumed"));
}

#[test]
fn random_names_do_not_make_a_class_for_each_job() {
    let letters = |number: u32| {
        number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect::<String>()
    };
    let rows: String =
        (0..1000).map(|job| format!("{job},60,1,alice,{}\n", letters(job))).collect();
    let trace = read(format!("submit,runtime,cores,user,name\n{rows}"));
    assert_eq!((trace.jobs.len(), trace.classes.len()), (1000, 257));
    assert!(has_note(&trace, "job names"));
}

#[test]
fn a_damaged_first_record_is_counted_and_a_title_is_not() {
    for name in ["swf", "sacct", "jobcomp", "torque"] {
        let last = sample(name).lines().last().unwrap();
        let damaged = format!("x{}", last.replace(['=', ';', '|', '-'], "?"));
        let rows = sample(name)
            .split_once('\n')
            .filter(|_| name == "sacct")
            .map_or(sample(name), |it| it.1);
        let trace = read(format!("Jobs of 2024-01-31 to 2024-02-01\n{damaged}\n{rows}"));
        assert_eq!((figures(&trace), trace.skipped.total()), (JOBS.to_vec(), 2), "{name}");
    }
}

#[test]
fn every_format_that_has_them_gives_gpus_nodes_the_time_limit_and_the_wait() {
    let times = "2024-01-31T09:00:00|2024-01-31T09:01:00|2024-01-31T10:01:00|01:00:00";
    let row = |gpus: &str| {
        format!(
            "7|al|ph|main|{times}|02:00:00|COMPLETED|16|cpu=16,{gpus},mem=8G,node=2|n[1-2]|fit\n"
        )
    };
    let pbs = |pairs: &str| {
        format!(
            "01/31/2024 10:01:00;E;7.s;user=al qtime=1706691600 start=1706691660 {pairs} Resource_List.walltime=02:00:00 resources_used.walltime=01:00:00\n"
        )
    };
    let jobcomp =
        sample("jobcomp").lines().next().unwrap().replace("TimeLimit=2880", "TimeLimit=120");
    let condor = "QDate = 1706691600\nJobStartDate = 1706691660\nJobStatus = 4\nJobUniverse = 11\nMaxHosts = 2\nRequestCpus = 8\n\
                  RequestGPUs = 2\nAllowedExecuteDuration = 7200\nRemoteWallClockTime = 3600.0\n\n";
    for text in [
        "submit,wait,run_time,cores,GPUs,Nodes,Time limit (h)\n1706691600,60,3600,16,4,2,2\n".to_owned(),
        "submit;start;run_time;cores;gres;nodes;walltime\n1706691600;1706691660;3600;16;gpu:a100:4;2;2:00:00\n".into(),
        "QDate JobStartDate RemoteWallClockTime RequestCpus RequestGPUs MaxHosts MaxRuntime\n1706691600 1706691660 3600 8 2 2 7200\n".into(),
        row("gres/gpu=4,gres/gpu:a100=4"),
        row("gres/gpu:a100=1,gres/gpu:v100=3"),
        pbs("exec_host=n1/0*8+n2/0*8 Resource_List.ngpus=4"),
        pbs("Resource_List.nodes=2:ppn=8:gpus=2"),
        jobcomp.replace("NodeCnt=1 ProcCnt=8", "NodeCnt=2 ProcCnt=16").replace("node=1", "gres/gpu=4") + "\n",
        condor.into(),
    ] {
        let job = read(&text).jobs[0];
        let figures = (job.cores, job.gpus, job.nodes, job.time_limit().map(|limit| limit.0), job.wait().map(|wait| wait.0));
        assert_eq!(figures, (16, 4, 2, Some(7200), Some(60)), "{text}");
    }
    let swf = read("1 0 60 3600 16 -1 -1 16 7200 -1 1 1 1 1 1 1 -1 -1\n").jobs[0];
    assert_eq!([swf.time_limit(), swf.wait()].map(|time| time.unwrap().0), [7200, 60]);
    assert_eq!(read("start,run_time,cores\n1706691660,60,1\n").jobs[0].wait(), None);
    assert!(has_note(&read("submit,run_time,cores,gpus\n1,60,1,yes\n"), "no GPU"));
}

#[test]
fn files_that_overlap_count_a_job_once() {
    let mut trace = read(sample("sacct"));
    trace.merge(read(sample("sacct").replace("\n12|", "\n99|")));
    assert_eq!((trace.jobs.len(), trace.classes.len()), (4, 2));
    assert!(trace.skipped.reasons().iter().any(|skip| (skip.reason, skip.count) == (Duplicate, 2)));
}

#[test]
fn jobs_without_ids_are_matched_one_to_one_by_what_both_files_tell() {
    let first = "submit,run_time,cores,user\n1,60,1,a\n1,60,1,a\n2,60,1,a\n";
    for (second, jobs) in [
        (first, 3),
        ("submit,run_time,cores,user\n1,60,1,a\n1,60,1,a\n1,60,1,a\n", 4),
        ("submit,run_time,cores,user\n2,60,1,b\n2,61,1,a\n2,60,2,a\n", 6),
        ("JobID,submit,run_time,cores\n7,2,60,1\n8,3,60,1\n", 4),
    ] {
        for [one, other] in [[first, second], [second, first]] {
            let mut trace = read(one);
            trace.merge(read(other));
            assert_eq!(trace.jobs.len(), jobs, "{one}{other}");
        }
    }
}

#[test]
fn a_trace_that_begins_later_keeps_what_is_left_of_earlier_jobs() {
    let mut trace =
        read("submit,wait,run_time,cores\n1,0,99,1\n2,8,500,1\n3,200,50,1\n150,0,60,1\n");
    trace.begin_at(polder_model::Timestamp(100));
    let jobs = trace.jobs.iter().map(|job| (job.submitted.0, job.run_time.0));
    assert_eq!(Vec::from_iter(jobs), [(100, 410), (100, 50), (150, 60)]);
}

#[test]
fn a_column_of_gpus_is_read_or_named_in_a_note() {
    let with = |title| read(format!("submit;run_time;cores;{title}\n1;60;1;2\n"));
    for title in ["GPUs requested", "Requested GPUs", "Number of GPUs", "GPUs (allocated)"] {
        assert_eq!(with(title).jobs[0].gpus, 2, "{title}");
    }
    assert!(has_note(&with("GPU hours"), "\"GPU hours\" is not read"));
}

#[test]
fn submit_times_that_are_only_dates_get_a_note() {
    let with = |last| read(format!("submit,run_time,cores\n2024-03-01,60,1\n{last},60,1\n"));
    assert!(has_note(&with("2024-03-02"), "no time of day"));
    assert!(!has_note(&with("2024-03-02 10:00"), "no time of day"));
}

#[test]
fn an_unreadable_value_is_shown() {
    for (table, value) in [
        ("submit,run_time,cores\n1 Maerz,60,1\n", "1 Maerz"),
        ("start,run_time,cores\n1 Maerz,60,1\n", "1 Maerz"),
        ("submit,start,end,cores\n1,2,later,1\n", "later"),
        ("submit,run_time,cores\n1,60,many\n", "many"),
    ] {
        let error = polder_traces::read_trace_from(table.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(&format!("such as {value:?}")), "{error}");
    }
}
