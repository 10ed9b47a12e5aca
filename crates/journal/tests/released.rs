//! What a release has stored opens whole in every later one.

use polder_control::Journal;
use polder_journal::{JournalReader, Lock, SqliteJournal};
use polder_model::Seconds;
use rusqlite::Connection;
use serde_json::{Value, json};

/// A missing field takes its default, so a renamed one would be lost without any error.
fn assert_keeps(read: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| assert_keeps(&read[key], value, &format!("{path}.{key}"))),
        Value::Array(items) => {
            assert_eq!(read.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_keeps(&read[index], item, &format!("{path}[{index}]"));
            }
        }
        // A rental's flag is written only in the phase in which it can be true.
        Value::Bool(false) if path.contains(".rentals.") && read.is_null() => {}
        // Some figures are kept in single precision.
        Value::Number(number) if number.is_f64() => {
            let single = |value: &Value| value.as_f64().map(|it| it as f32);
            assert_eq!(single(read), single(stored), "{path}");
        }
        _ => assert_eq!(read, stored, "{path}"),
    }
}

/// `version_1.sql` is a dump of a journal that ran a real pool. It is never edited.
#[test]
fn a_version_1_journal_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let original = Connection::open_in_memory().unwrap();
    for database in [&original, &Connection::open(folder.path().join("journal.sqlite")).unwrap()] {
        database.execute_batch(include_str!("version_1.sql")).unwrap();
    }
    let stored = |query: &str| -> Value {
        let text: String = original.query_row(query, [], |row| row.get(0)).unwrap();
        serde_json::from_str(&text).unwrap()
    };

    let saved = SqliteJournal::open(Lock::acquire(folder.path()).unwrap(), "new")
        .unwrap()
        .recover()
        .unwrap();
    let holds: Vec<_> = saved.state.memory.holds().map(|(node, _)| &**node).collect();
    assert_eq!(holds, ["n1.test", "pc1.test"]);
    let machines: Vec<_> = saved.inventory.iter().map(|it| &*it.machine).collect();
    assert_eq!(machines, ["pc1.test", "pc2.test"]);

    let reader = JournalReader::open(folder.path()).unwrap().unwrap();
    let report = reader.report().unwrap().unwrap();
    for (name, read) in [
        ("owner", json!(saved.owner)),
        ("state", json!(saved.state)),
        ("forecasts", json!(saved.forecasts)),
        ("report", json!(report)),
    ] {
        let query = format!("SELECT json FROM documents WHERE name = '{name}'");
        assert_keeps(&read, &stored(&query), name);
    }
    let actions = "SELECT json_group_array(json(decision)) FROM actions \
                   WHERE decision ->> '$.reason.kind' != 'renewal'";
    assert_keeps(&json!(reader.recent_actions(None, 99).unwrap()), &stored(actions), "actions");
    let history = reader.history(Seconds::hours(1), report.at).unwrap();
    let minutes = "SELECT json_group_array(json(json)) FROM history WHERE length_s = 60";
    assert_keeps(&json!(history.buckets), &stored(minutes), "history");
}
