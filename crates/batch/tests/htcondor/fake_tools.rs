//! The adapter against scripts that stand in for HTCondor's tools, and that fail on request.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use polder_batch::Adapter;
use polder_batch::htcondor::{HtCondor, Settings};
use polder_control::Batch;
use polder_model::{Action, Hold, ObservationFailure, Seconds, Snapshot, Timestamp};
use polder_process::CallErrorKind;
use polder_tools::Severity;
use tempfile::TempDir;

use crate::saved::{jobs, slot};
use crate::{OWNER, adapter, fitting};

/// Each tool logs its arguments, then runs the file that stands for its query, if there is one.
pub struct Fake(pub TempDir);

impl Fake {
    /// One node, and the schedds `a` and `b` with three jobs each.
    pub fn new() -> Self {
        let fake = Self(TempDir::new().expect("a temporary folder"));
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/htcondor/fake_tool.sh");
        for tool in [
            "status",
            "q",
            "config_val",
            "reconfig",
            "advertise",
            "vacate_job",
            "history",
            "drain",
            "userprio",
        ] {
            symlink(&script, fake.0.path().join(format!("condor_{tool}"))).expect("a link");
        }
        fake.answers("slots", &worker("n1", ""));
        fake.answers("schedds", "Name = \"a\"\n\nName = \"b\"\nTotalIdleJobs = 5000\n");
        fake.answers("groups-a", &jobs("a", ""));
        fake.answers("groups-b", &jobs("b", ""));
        fake.does("config_val", "for word; do echo Successfully set; done");
        fake.does("reconfig", "echo Sent");
        fake.does("advertise", "cat >$folder/ad; echo Sent 1 of 1 ad to cm.");
        fake
    }

    pub fn does(&self, query: &str, script: &str) {
        fs::write(self.0.path().join(query), script).expect("the folder is writable");
    }

    pub fn answers(&self, query: &str, text: &str) {
        self.does(query, &format!("cat <<'END'\n{text}\nEND"));
    }

    pub fn adapter(&self) -> HtCondor {
        adapter(self.settings())
    }

    pub fn settings(&self) -> Settings {
        Settings { tools_dir: Some(self.0.path().into()), ..Settings::default() }
    }

    /// The calls since the last look that mention `text`.
    pub fn calls(&self, text: &str) -> Vec<String> {
        let file = self.0.path().join("calls");
        let calls = fs::read_to_string(&file).unwrap_or_default();
        fs::write(file, "").expect("the folder is writable");
        calls.lines().filter(|call| call.contains(text)).map(str::to_owned).collect()
    }
}

pub fn look(condor: &mut HtCondor, time: i64) -> Snapshot {
    condor.observe(Timestamp(time)).expect("the collector answers")
}

fn worker(name: &str, lines: &str) -> String {
    slot(
        &format!("slot1@{name}"),
        &format!("PolderWorker = \"@{name}\"\nChildJobStart = {{}}\n{lines}"),
    )
}

fn hold(node: &str) -> Action {
    Action::Hold { node: node.into(), hold: Hold { until: Timestamp(99), ..Hold::default() } }
}

#[test]
fn a_schedd_that_fails_in_any_way_is_a_gap_until_it_recovers() {
    let fake = Fake::new();
    let mut condor = adapter(Settings { timeout: Seconds(5), ..fake.settings() });
    assert_eq!(look(&mut condor, 10).demand.len(), 2);
    for (script, cause) in [
        ("echo 'Error: no route' >&2; exit 1", "no route"),
        ("echo '-- Failed to fetch ads from: b' >&2", "Failed to fetch"),
        ("echo '[ {\"JobCount\": 3},'", "cut short"),
        ("kill -9 $$", "signal: 9"),
        ("sleep 600", "no answer within 5s"),
        ("", "shows no waiting job, but advertises 5000"),
    ] {
        fake.does("groups-b", script);
        let seen = look(&mut condor, 20);
        let [gap] = &seen.gaps[..] else { panic!("{script}: {:?}", seen.gaps) };
        assert!(
            gap.to_string().starts_with("schedd b") && gap.to_string().contains(cause),
            "{gap}"
        );
        assert_eq!(seen.demand.len(), 1);
    }
    fake.answers("groups-b", &jobs("b", ""));
    let seen = look(&mut condor, 30);
    assert_eq!((seen.gaps, seen.demand[1].waiting_since), (vec![], Timestamp(30)));
}

#[test]
fn a_login_that_is_dropped_is_tried_once_more() {
    let fake = Fake::new();
    let dropped = "echo 'Failed to fetch ads: SECMAN:2007:Read failure' >&2; exit 1";
    let answer = format!("cat <<'END'\n{}\nEND", jobs("b", ""));
    fake.does(
        "groups-b",
        &format!("if mkdir $folder/once 2>/dev/null; then {dropped}; fi\n{answer}"),
    );
    let seen = look(&mut fake.adapter(), 10);
    assert_eq!((seen.gaps, seen.demand.len()), (vec![], 2));
    fake.does("groups-b", dropped);
    assert_eq!(look(&mut fake.adapter(), 10).gaps.len(), 1);
}

#[test]
fn holds_are_sent_whole_after_a_login_that_is_dropped() {
    let fake = Fake::new();
    fake.does(
        "advertise",
        "cat >$folder/ad; mkdir $folder/once 2>/dev/null && echo SECMAN:2007 >&2 && exit 1
         echo Sent 1 of 1 ad to cm.",
    );
    let mut condor = fake.adapter();
    look(&mut condor, 10);
    assert_eq!(condor.apply(OWNER, &[hold("n1")]), [Ok(())]);
    assert!(fs::read_to_string(fake.0.path().join("ad")).unwrap().contains("\nHold_"));
}

#[test]
fn a_schedd_that_vanishes_is_missed_for_a_while() {
    let fake = Fake::new();
    let mut condor = fake.adapter();
    let missing = |source: &str| vec![ObservationFailure::QueueMissing { source: source.into() }];
    look(&mut condor, 0);
    fake.answers("schedds", "Name = \"a\"");
    assert_eq!(look(&mut condor, 899).gaps, missing("schedd b"));
    assert_eq!(look(&mut condor, 900).gaps, []);

    let mut choosy = adapter(Settings { schedds: vec!["c".into()], ..fake.settings() });
    let seen = look(&mut choosy, 0);
    assert_eq!((seen.gaps, seen.demand), (missing("schedd c"), vec![]));
    fake.answers("schedds", "");
    assert_eq!(look(&mut condor, 5000).gaps, missing("a schedd"));
}

#[test]
fn a_failing_collector_and_missing_tools_are_errors() {
    let fake = Fake::new();
    for script in ["exit 1", "echo '[ {\"Name\": \"slot1@n1\"'"] {
        fake.does("slots", script);
        assert_eq!(fake.adapter().observe(Timestamp(0)).unwrap_err().kind, CallErrorKind::Failed);
    }
    fs::remove_file(fake.0.path().join("condor_status")).unwrap();
    let error = fake.adapter().observe(Timestamp(0)).unwrap_err();
    assert_eq!(error.kind, CallErrorKind::NotInstalled);
    let findings = fake.adapter().check();
    let found: Vec<_> =
        findings.iter().map(|finding| (finding.severity, &*finding.found)).collect();
    assert_eq!(found, [(Severity::Fault, "not found: condor_status, condor_ping")]);
}

#[test]
fn the_queue_is_grouped_by_what_slots_name_but_never_by_date() {
    let fake = Fake::new();
    fake.answers("slots", &slot("slot1@n1", "Requirements = Project =!= 1 && TARGET.QDate > 5"));
    fake.answers("groups-a", &jobs("a", "Requirements = Args =!= TARGET.Rack\nArgs = 1"));
    let mut condor = fake.adapter();
    let seen = look(&mut condor, 10);
    assert_eq!(fitting(&seen, &seen.demand[0]), ["n1"]);
    assert!(seen.notices[0].contains("QDate"));
    fake.calls("");

    look(&mut condor, 20);
    let calls = fake.calls("");
    let with = |text| calls.iter().filter(|call| call.contains(text)).collect::<Vec<_>>();
    let [_, grouped] = with("-group-by")[..] else { panic!("{calls:?}") };
    assert!(grouped.contains("-allusers") && grouped.contains("project"), "{grouped}");
    assert!(["qdate", "clusterid", "args"].iter().all(|it| !grouped.to_lowercase().contains(it)));
    assert!(matches!(with("DynamicSlot =!= true")[..], [slots] if slots.contains("rack")));
    assert_eq!((with("-submitters").len(), with("_LIMIT").len()), (0, 0));
}

#[test]
fn a_job_that_names_thousands_of_attributes_crowds_out_no_other() {
    let fake = Fake::new();
    let names: Vec<_> = (0..5000).map(|number| format!("TARGET.A{number:040}")).collect();
    fake.answers("groups-a", &jobs("a", &format!("Requirements = size({{{}}})", names.join(","))));
    fake.answers("groups-b", &jobs("b", "Requirements = TARGET.Zone =!= 1"));
    let seen = look(&mut fake.adapter(), 10);
    assert_eq!((seen.gaps.len(), seen.demand.len(), seen.notices.len()), (0, 2, 1));
    assert!(fake.calls("DynamicSlot =!= true").last().unwrap().contains("zone"));
}

#[test]
fn without_group_by_single_jobs_are_read() {
    let fake = Fake::new();
    fake.does("groups-a", "echo 'Error: unrecognized argument -group-by' >&2; exit 1");
    let job = |proc| jobs("a", &format!("ClusterId = 1\nProcId = {proc}\nQDate = 4"));
    fake.answers("jobs-a", &[job(0), job(1)].concat());
    let seen = look(&mut fake.adapter(), 10);
    let demand = &seen.demand[0];
    assert_eq!((&*demand.jobs, demand.count, demand.waiting_since.0), ("a#1.0 1.1", 2, 4));
    assert_eq!(seen.gaps, []);
}

#[test]
fn holds_are_one_ad_that_is_sent_in_each_cycle_and_outlasts_a_restart() {
    let fake = Fake::new();
    fake.answers("slots", &[worker("n1", ""), worker("n2", "")].concat());
    let records =
        || fs::read_to_string(fake.0.path().join("ad")).unwrap().matches("\nHold_").count();
    let mut condor = fake.adapter();
    look(&mut condor, 10);
    fake.calls("");
    assert_eq!(condor.apply(OWNER, &[hold("n1"), hold("n2")]), [Ok(()), Ok(())]);
    assert_eq!(condor.uphold(OWNER, false), []);
    assert_eq!(
        (fake.calls(""), records()),
        (vec!["advertise -multiple UPDATE_AD_GENERIC".to_owned()], 2)
    );

    // A collector that has restarted lists its workers only later.
    fake.answers("slots", &worker("n1", ""));
    look(&mut condor, 20);
    assert_eq!(
        (condor.uphold(OWNER, false), fake.calls("advertise").len(), records()),
        (vec![], 1, 2)
    );

    let mut next = fake.adapter();
    next.adopt_holds(OWNER, vec![("n1".into(), Hold { until: Timestamp(99), ..Hold::default() })]);
    for (time, expected) in [(98, 1), (99, 0)] {
        look(&mut next, time);
        assert_eq!((next.uphold(OWNER, false), records()), (vec![], expected));
    }
}

#[test]
fn an_ad_that_no_collector_takes_is_a_failure_even_with_exit_status_zero() {
    for (script, is_sent) in [
        ("echo Sent 0 of 1 ad to cm.", false),
        ("", false),
        ("echo Sent 0 of 1 ad to cm1.; echo failed >&2; echo Sent 1 of 1 ad to cm2.; exit 1", true),
    ] {
        let fake = Fake::new();
        fake.does("advertise", script);
        let actions =
            [hold("n1"), Action::Vacate { node: "n1".into(), job_ids: vec!["a#1.0#5".into()] }];
        assert_eq!(fake.adapter().apply(OWNER, &actions)[0].is_ok(), is_sent, "{script}");
        assert_eq!(
            fake.calls("vacate_job").is_empty(),
            !is_sent,
            "the first failure ends a node's turn"
        );
    }
}

#[test]
fn unsafe_names_and_other_managers_holds_reach_no_tool() {
    let fake = Fake::new();
    let theirs = "PolderOwner = \"other\"\nPolderHoldUntil = 50";
    let old = slot("slot1@old", "PolderRuleVersion = 1");
    fake.answers("slots", &[old, worker("n1", ""), worker("n2", theirs)].concat());
    let mut condor = fake.adapter();
    look(&mut condor, 10);
    let outcomes = condor.apply(OWNER, &[hold("old"), hold("unlisted"), hold("n2")]);
    assert!(outcomes.iter().all(Result::is_err), "{outcomes:?}");
    assert!(condor.apply("a;PolderAdmit = true", &[hold("n1")])[0].is_err());
    assert_eq!(fake.calls("advertise"), [""; 0]);
}

#[test]
fn groups_that_a_schedd_gave_twice_are_no_failure() {
    let fake = Fake::new();
    fake.does(
        "groups-b",
        &format!(
            "echo 'Error: Two results with the same ID.' >&2; cat <<'END'\n{}\nEND",
            jobs("b", "")
        ),
    );
    let seen = look(&mut fake.adapter(), 10);
    assert_eq!((seen.gaps, seen.demand.len()), (vec![], 2));
}

#[test]
fn in_the_loop_a_schedd_that_hangs_is_called_once_and_hides_no_other() {
    let fake = Fake::new();
    fake.does(
        "groups-b",
        &format!(
            "until [ -e $folder/go ]; do sleep 0.1; done; cat <<'END'\n{}\nEND",
            jobs("b", "")
        ),
    );
    let mut condor = adapter(Settings { timeout: Seconds(600), ..fake.settings() });
    condor.outpace_hanging_daemons();
    for time in [10, 20, 30] {
        let seen = look(&mut condor, time);
        assert!(
            seen.gaps.iter().any(|gap| gap.to_string().starts_with("schedd b")),
            "{:?}",
            seen.gaps
        );
    }
    polder_lab::wait_for("the other's jobs", 60, || look(&mut condor, 40).demand.len() == 1);
    assert_eq!(fake.calls("-name b").len(), 1);
    fs::write(fake.0.path().join("go"), "").unwrap();
    polder_lab::wait_for("it to be heard again", 60, || look(&mut condor, 50).gaps.is_empty());
}

#[test]
fn a_vacate_fails_only_if_the_job_is_still_there() {
    let fake = Fake::new();
    fake.does("vacate_job", "echo \"Couldn't find/vacate all jobs\" >&2; exit 1");
    let vacate = |id: &str| {
        let action = Action::Vacate { node: "n1".into(), job_ids: vec![id.into()] };
        fake.adapter().apply(OWNER, &[action]).remove(0)
    };
    assert_eq!(vacate("a#1.0#5"), Ok(()));
    fake.answers("jobs-a", "ClusterId = 1");
    assert!(vacate("a#1.0#5").unwrap_err().message.contains("QUEUE_SUPER_USERS"));
    assert!(fake.calls("vacate_job").iter().all(|it| it.contains("PolderPreemptable =?= true &&")));
    assert!(vacate("elsewhere#1.0#5").is_err());
    assert_eq!(fake.calls("elsewhere"), [""; 0]);
}

#[test]
fn history_gives_the_last_run_of_jobs_that_ended_by_themselves() {
    let fake = Fake::new();
    let ran =
        "JobStatus = 4\nJobCurrentStartDate = 100\nCompletionDate = 160\nRemoteWallClockTime = 900";
    let records =
        ["", "JobStatus = 3", "JobCurrentStartDate = 0", "JobUniverse = 7", "CompletionDate = 120"];
    fake.answers("history-a", &records.map(|lines| jobs("a", &format!("{ran}\n{lines}"))).concat());
    fake.does("history-b", "exit 1");
    let mut condor = fake.adapter();
    let finished = condor.finished_jobs(Timestamp(120)).unwrap();
    assert_eq!(finished.iter().map(|job| job.run_time).collect::<Vec<_>>(), [Seconds(60)]);
    assert!(look(&mut condor, 200).notices[0].contains("history of schedd b"));
    fake.does("history-a", "exit 1");
    assert!(condor.finished_jobs(Timestamp(0)).is_err());
}
