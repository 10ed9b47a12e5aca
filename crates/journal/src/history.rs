//! The farm's history, in ever coarser buckets as it gets older.

use polder_control::{JournalError, MetricsBucket, WIDTHS};
use polder_model::{Seconds, Timestamp};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use crate::fault::Fault;
use crate::{JournalReader, SqliteJournal};

/// Each length of bucket, and how much time in such buckets is kept. Only the time in which the
/// loop ran counts, so that a clock that jumps ahead deletes nothing.
const TIERS: [(Seconds, Seconds); 4] = [
    (Seconds::minutes(1), Seconds::days(2)),
    (Seconds::minutes(10), Seconds::days(14)),
    (Seconds::hours(1), Seconds::days(92)),
    (Seconds::days(1), Seconds::days(3653)),
];
/// A chart can show no more.
const MAX_STRETCHES: i64 = 750;
/// The audit log keeps the actions of today, and of so many days before on which the loop ran.
const DAYS_OF_ACTIONS: i64 = 30;
/// At some 400 bytes each, with their indexes.
const MAX_ACTIONS: i64 = 1_000_000;

#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub from: Timestamp,
    pub until: Timestamp,
    pub step_s: Seconds,
    /// What the positions in each bucket's `widths` stand for.
    pub widths: [&'static str; WIDTHS.len()],
    /// Oldest first. There are none for times when the loop did not run.
    #[serde(rename = "stretches")]
    pub buckets: Vec<MetricsBucket>,
}

fn start_of(moment: Timestamp, length: Seconds) -> Timestamp {
    Timestamp(moment.0 - moment.0.rem_euclid(length.0))
}

impl SqliteJournal {
    pub fn record(&mut self, news: &MetricsBucket) -> Result<(), JournalError> {
        self.database.transact(|connection| {
            for (length, kept) in TIERS {
                let start = start_of(news.start, length);
                let mut find = connection
                    .prepare_cached("SELECT json FROM history WHERE length_s = ? AND start = ?")?;
                let json: Option<String> =
                    find.query_row([length.0, start.0], |row| row.get(0)).optional()?;
                let is_new = json.is_none();
                let mut sum = json
                    .map_or(Ok(MetricsBucket { start, ..MetricsBucket::default() }), |it| {
                        serde_json::from_str(&it)
                    })?;
                sum.add(news);
                let mut put =
                    connection.prepare_cached("INSERT OR REPLACE INTO history VALUES (?, ?, ?)")?;
                put.execute(params![length.0, start.0, serde_json::to_string(&sum)?])?;
                if is_new {
                    thin(connection, length, kept, start)?;
                }
            }
            Ok(())
        })
    }

    /// Every bucket of a day, oldest first.
    pub fn days(&self) -> Result<Vec<MetricsBucket>, JournalError> {
        let all_time = [Timestamp(i64::MIN), Timestamp(i64::MAX)];
        self.database.transact(|connection| buckets(connection, Seconds::days(1), all_time))
    }
}

fn buckets(
    connection: &Connection,
    length: Seconds,
    [from, until]: [Timestamp; 2],
) -> Result<Vec<MetricsBucket>, Fault> {
    let mut query = connection.prepare(
        "SELECT json FROM history WHERE length_s = ? AND start BETWEEN ? AND ? ORDER BY start",
    )?;
    let read = |row: &rusqlite::Row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?);
    query.query_and_then([length.0, from.0, until.0], read)?.collect()
}

fn thin(
    connection: &Connection,
    length: Seconds,
    kept: Seconds,
    now: Timestamp,
) -> Result<(), Fault> {
    let oldest_kept = "SELECT start FROM history WHERE length_s = ?1 AND start <= ?3 \
                       ORDER BY start DESC LIMIT 1 OFFSET ?2";
    connection.execute(
        &format!("DELETE FROM history WHERE length_s = ?1 AND start < ({oldest_kept})"),
        [length.0, kept.0 / length.0, now.0],
    )?;
    if length == Seconds::hours(1) {
        connection.execute(
            &format!("DELETE FROM actions WHERE at < ({oldest_kept})"),
            [Seconds::days(1).0, DAYS_OF_ACTIONS, now.0],
        )?;
        let past_limit = "SELECT id FROM actions ORDER BY id DESC LIMIT 1 OFFSET ?";
        connection
            .execute(&format!("DELETE FROM actions WHERE id <= ({past_limit})"), [MAX_ACTIONS])?;
    }
    Ok(())
}

impl History {
    /// From the shortest bucket to the longest that any is kept.
    pub fn parse_span(text: &str) -> Result<Seconds, String> {
        let [(least, _), .., (_, most)] = TIERS;
        let span = text.parse().ok().filter(|span| (least..=most).contains(span));
        span.ok_or_else(|| format!("must be a time from {least} to {most}, such as 6h or 30d"))
    }
}

impl JournalReader {
    /// The time before `until`, in the finest buckets of which it has not too many.
    pub fn history(&self, span: Seconds, until: Timestamp) -> Result<History, JournalError> {
        let mut lengths = TIERS.into_iter().map(|(length, _)| length);
        let step_s = lengths.find(|it| span.0 / it.0 <= MAX_STRETCHES).unwrap_or(Seconds::days(1));
        let from = start_of(until - span, step_s);
        let buckets = self.0.transact(|it| buckets(it, step_s, [from, until]))?;
        Ok(History { from, until, step_s, widths: WIDTHS.map(|(_, name)| name), buckets })
    }
}
