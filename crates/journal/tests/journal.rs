//! What the journal keeps, across restarts and versions.

use std::path::Path;

use polder_control::{Journal, MetricsBucket, Remembered, State};
use polder_journal::{JournalReader, Lock, LockError, SqliteJournal};
use polder_model::{Action, Decision, PowerOrder, Reason, Seconds, Timestamp};
use polder_process::{CallError, CallErrorKind};
use tempfile::TempDir;

const NOW: Timestamp = Timestamp(1_800_000_000);

fn open(folder: &Path) -> SqliteJournal {
    SqliteJournal::open(Lock::acquire(folder).expect("no one else has it"), "us").expect("it opens")
}

fn release(node: &str) -> Decision {
    Decision { action: Action::Release { node: node.into() }, reason: Reason::NotNeeded }
}

fn outcomes(folder: &Path) -> Vec<String> {
    let reader = JournalReader::open(folder).expect("it opens").expect("it exists");
    let actions = reader.recent_actions(None, 99).expect("it reads");
    actions
        .iter()
        .map(|action| format!("{} {}", action.decision.action.node(), action.outcome))
        .collect()
}

#[test]
fn an_intent_without_an_outcome_is_handed_to_the_next_run_once() {
    let folder = TempDir::new().unwrap();
    let mut journal = open(folder.path());
    let owner = journal.recover().unwrap().owner;
    let mut state = State::default();
    state.memory.paused = true;
    let intent = journal.intend(NOW, &[release("a"), release("b")], &state).unwrap();
    let failure = CallError { kind: CallErrorKind::Failed, message: "refused".into() };
    journal.settle(intent, &[Ok(()), Err(failure)], &state).unwrap();
    journal.intend(NOW, &[release("c")], &state).unwrap();
    drop(journal);

    let mut journal = open(folder.path());
    let saved = journal.recover().unwrap();
    assert_eq!(
        (saved.owner, saved.state, saved.unfinished),
        (owner, state, vec![release("c").action])
    );
    assert_eq!(journal.recover().unwrap().unfinished, []);
    assert_eq!(outcomes(folder.path()), ["a done", "b failed", "c interrupted"]);
}

#[test]
fn an_order_that_fails_after_it_was_begun_is_logged_as_failed() {
    let folder = TempDir::new().unwrap();
    let mut journal = open(folder.path());
    let order = PowerOrder { machine: "a".into(), ..PowerOrder::default() };
    let actions =
        [Action::Wake(order.clone()), Action::Wake(order), Action::Reopen { machine: "a".into() }];
    let decisions = actions.clone().map(|action| Decision { action, reason: Reason::Spare });
    let intent = journal.intend(NOW, &decisions, &State::default()).unwrap();
    journal.settle(intent, &[Ok(()), Ok(()), Ok(())], &State::default()).unwrap();
    journal.note_failure(&actions[0], "the BMC hangs").unwrap();
    assert_eq!(outcomes(folder.path()), ["a done", "a failed", "a done"]);
}

#[test]
fn the_inventory_keeps_the_latest_record_of_each_personality_in_the_order_learned() {
    let folder = TempDir::new().unwrap();
    let record = |personality: &str, record: &str| Remembered {
        machine: "pc1".into(),
        personality: personality.into(),
        record: record.into(),
    };
    let news = [record("linux", "old"), record("windows", "only"), record("linux", "new")];
    open(folder.path()).save_inventory(&news).unwrap();
    assert_eq!(open(folder.path()).recover().unwrap().inventory, news[1..]);
}

#[test]
fn a_journal_keeps_its_first_owner_and_has_one_writer() {
    let folder = TempDir::new().unwrap();
    drop(open(folder.path()));
    let mut journal = SqliteJournal::open(Lock::acquire(folder.path()).unwrap(), "other").unwrap();
    assert_eq!(&*journal.recover().unwrap().owner, "us");
    assert!(matches!(Lock::acquire(folder.path()), Err(LockError::Taken { .. })));
}

#[test]
fn the_audit_log_keeps_thirty_days_on_which_the_loop_ran_however_the_clock_jumps() {
    let folder = TempDir::new().unwrap();
    let mut journal = open(folder.path()).without_syncing().unwrap();
    let mut run_on = |day, node: Option<&str>| {
        let (start, actions) = (NOW + Seconds::days(day), Vec::from_iter(node.map(release)));
        journal.note_dry_run(start, &actions, &State::default()).unwrap();
        journal.record(&MetricsBucket { start, seen_s: 60, ..MetricsBucket::default() }).unwrap();
    };
    run_on(0, Some("old"));
    run_on(1, Some("recent"));
    run_on(401, None);
    assert_eq!(outcomes(folder.path()), ["old dry_run", "recent dry_run"]);
    let reader = JournalReader::open(folder.path()).unwrap().unwrap();
    assert_eq!(reader.history(Seconds::hours(1), NOW).unwrap().buckets.len(), 1);
    (2..=32).for_each(|day| run_on(day, None));
    assert_eq!(outcomes(folder.path()), ["recent dry_run"]);
}

#[test]
fn a_journal_from_a_newer_polder_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    drop(open(folder.path()));
    let file = folder.path().join("journal.sqlite");
    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&file).unwrap();
    let error = SqliteJournal::open(Lock::acquire(folder.path()).unwrap(), "us").err().unwrap();
    assert!(error.0.contains("newer polder"), "{error}");
    assert_eq!(std::fs::read(&file).unwrap(), before);
}

#[test]
fn history_gets_coarser_with_age_and_keeps_its_sums() {
    let folder = tempfile::tempdir().unwrap();
    let mut journal = open(folder.path()).without_syncing().unwrap();
    let (hours, at) = (24 * 100, |hour: i64| Timestamp(hour * 3600));
    for hour in 0..hours {
        journal
            .record(&MetricsBucket {
                start: at(hour),
                seen_s: 60,
                kwh_saved: 0.5,
                ..MetricsBucket::default()
            })
            .unwrap();
    }
    let reader = JournalReader::open(folder.path()).unwrap().unwrap();
    let read = |span, hour| {
        let history = reader.history(span, at(hour)).unwrap();
        (history.step_s, history.buckets.len(), MetricsBucket::sum(&history.buckets).kwh_saved)
    };
    assert_eq!(read(Seconds::hours(6), hours), (Seconds(60), 6, 3.0));
    assert_eq!(read(Seconds::days(30), hours), (Seconds::hours(1), 720, 360.0));
    assert_eq!(read(Seconds::days(365), hours), (Seconds::days(1), 100, 1200.0));
    assert_eq!(read(Seconds::days(7), 24 * 7), (Seconds::hours(1), 0, 0.0));
}
