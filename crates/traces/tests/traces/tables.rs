//! CSV and sacct tables, as people export and save them.

use polder_traces::SkipReason::*;

use crate::{JOBS, error, figures, has_note, read, sample, skips};

fn column(title: &str, others: &str, values: &[&str]) -> String {
    let rows: String = values.iter().map(|value| format!("{value};1;1\n")).collect();
    format!("{title};{others}\n{rows}")
}

#[test]
fn a_saved_spreadsheet_reads_like_the_plain_file() {
    let csv = sample("csv");
    let quoted = csv.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    let (header, rows) = csv.split_once('\n').unwrap();
    for text in [
        csv.replace(',', ";"),
        csv.replace(',', "\t"),
        csv.replace(",,", ",None,").replace(',', "   "),
        csv.replace(',', ", "),
        csv.replace('\n', ",\n"),
        csv.replace('\n', "\r"),
        csv.replace("fit_001", "\"fit,\n\"\"1\"\"\""),
        csv.to_uppercase(),
        quoted.collect(),
        format!("Jobs by user and group\nsite = north\n\n{csv},,,,,,,,\n# end\n"),
        format!("{header}\n,,,,,,[s],,(MB)\n{rows}{header}\n"),
    ] {
        let trace = read(&text);
        assert_eq!(figures(&trace), JOBS, "{text}");
        assert_eq!(trace.skipped.total(), 1, "{text}");
    }
}

#[test]
fn units_come_from_values_or_headers() {
    for text in [
        "Submit Time,Run time (min),CPUs,Memory [GB]\n5,90,4,8\n",
        "submit,duration,procs,mem\n5,1.5h,4,8 GiB\n",
        "arrival_ms,elapsed,ncpus,mem_per_cpu_mb\n5000,01:30:00,4.0,2048\n",
        "submit,runtime,cores,memory\ns,h,,GB\n5,1.5,4,8\n",
        "QDate JobCurrentStartDate CompletionDate RequestCpus RequestMemory\n5 10 5410 4 8192\n",
        "submit,walltime,start,end,cores,memory\n5,48:00:00,10,5410,4,8G\n",
    ] {
        assert_eq!(figures(&read(text)), [(5, 5400, 4, 8192)], "{text}");
    }
}

#[test]
fn memory_with_no_unit_is_left_unknown() {
    let trace = read("submit,runtime,cores,memory\n5,60,4,8192\n");
    assert_eq!(figures(&trace), [(5, 60, 4, 0)]);
    assert!(has_note(&trace, "unit is not certain (1 record, first at line 2)"));
}

#[test]
fn later_dates_settle_the_order_of_day_and_month() {
    let dates = |values: &[&str]| column("submit", "runtime;cores", values);
    let first = |values| read(dates(values)).jobs[0].submitted.to_string();
    assert_eq!(first(&["01/02/2024", "13/12/2024"]), "2024-02-01T00:00:00Z");
    assert_eq!(first(&["01/02/2024", "12/13/2024"]), "2024-01-02T00:00:00Z");
    let unsettled = error(dates(&["01/01/2024", "01/02/2024", "03/02/2024"]));
    assert!(
        unsettled
            .starts_with(r#"line 3: "01/02/2024" in column "submit" could be day first or month"#),
        "{unsettled}"
    );
    assert!(error(dates(&["13/02/2024", "02/13/2024"])).starts_with(r#"line 3: "02/13/2024""#));
    assert!(error(dates(&["45293.5", "45294.25"])).contains("spreadsheet's count of days"));
    assert_eq!(first(&["45293", "90000"]), "1970-01-01T12:34:53Z");
}

#[test]
fn later_numbers_settle_the_decimal_mark() {
    let times = |values: &[&str]| column("runtime", "submit;cores", values);
    let seconds =
        |values| read(times(values)).jobs.iter().map(|job| job.run_time.0).collect::<Vec<_>>();
    assert_eq!(seconds(&["1.234", "7", "2.25"]), [1, 7, 2]);
    assert_eq!(seconds(&["1.234", "7", "2,25"]), [1234, 7, 2]);
    assert_eq!(seconds(&["1,234", "1,000,000"]), [1234, 1_000_000]);
    assert!(
        error(times(&["7", "1,234"]))
            .starts_with(r#"line 3: "1,234" in column "runtime" could be"#)
    );
    assert!(error(times(&["2.5", "2,5"])).contains("another decimal mark"));
    assert!(error(times(&["12:30"])).contains("HH:MM:SS"));
}

#[test]
fn each_unusable_row_is_counted_with_its_reason() {
    let trace = read(
        "submit,runtime,cores,state\n1,0,1,done\n2,60,1,Running\nsoon,60,1,done\n4,#REF!,1,done\n\
         5,-60,1,done\n6,60,0,done\n7,60,1.5,done\n8,60\n9,60,1,done,extra\n10,0,1,cancelled\n",
    );
    assert_eq!(figures(&trace), [(1, 0, 1, 0)]);
    assert_eq!(
        skips(&trace),
        [
            (Malformed, 2, 9),
            (Unfinished, 1, 3),
            (NeverStarted, 1, 11),
            (BadSubmitTime, 1, 4),
            (BadRunTime, 2, 5),
            (BadCores, 2, 7)
        ]
    );
    let json = serde_json::to_value(trace.skipped.reasons()).unwrap();
    assert_eq!(
        json[2],
        serde_json::json!({"reason": "never_started", "count": 1, "first_line": 11})
    );
}

#[test]
fn sacct_is_read_with_or_without_header_closing_bar_and_ids() {
    let sacct = sample("sacct").replace("fit_001", "fit|\"001").replace("main", "batch");
    let rows = sacct.split_once('\n').unwrap().1;
    let without_ids = sacct.lines().map(|line| format!("{}\n", line.split_once('|').unwrap().1));
    for text in [
        sacct.replace('\n', "|\n"),
        rows.to_owned(),
        rows.replace('\n', "|\n"),
        without_ids.collect(),
    ] {
        let trace = read(&text);
        assert_eq!((figures(&trace), trace.skipped.total()), (JOBS.to_vec(), 1), "{text}");
        assert!(has_note(&trace, "Job steps are not counted as jobs (1 record"), "{text}");
    }
}

#[test]
fn a_dot_in_another_systems_id_makes_no_step() {
    assert_eq!(
        read("JobID,submit,runtime,cores\n7.0,1,60,1\n7.1,2,60,1\n8.server,3,60,1\n").jobs.len(),
        3
    );
}

#[test]
fn an_elapsed_time_cut_by_the_table_yields_to_start_and_end() {
    assert_eq!(figures(&read(sample("sacct-table").replace("1-02:03:04", "1-02:03:0+"))), JOBS);
}

#[test]
fn headerless_sacct_is_read_with_another_delimiter() {
    let rows = sample("sacct").split_once('\n').unwrap().1;
    for delimiter in [";", "\t"] {
        assert_eq!(figures(&read(rows.replace('|', delimiter))), JOBS);
    }
}

#[test]
fn sacct_dates_that_became_spreadsheet_numbers_are_refused() {
    assert!(
        error("JobID|Submit|Elapsed|AllocCPUS\n1|45322.375|00:01:00|1\n").contains("count of days")
    );
}

#[test]
fn a_submit_time_of_zero_is_unset_among_unix_times_only() {
    let unix = read("submit,runtime,cores\n1706691600,60,1\n0,60,1\n");
    assert_eq!((unix.jobs.len(), skips(&unix)), (1, vec![(BadSubmitTime, 1, 3)]));
    assert_eq!(read("submit,runtime,cores\n300,60,1\n0,60,1\n").jobs.len(), 2);
}
