//! Functions of dates and times.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};

use super::numbers::to_int;
use super::{Caller, Function, Returned, eager, text_or};
use crate::eval::Val;
use crate::time::{civil, local_offset, whole_seconds};
use crate::{Ad, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    eager("time", 0..=0, |c, _| Some(Val::Int(c.evaluator.now))),
    eager("currentTime", 0..=0, absolute),
    eager("absTime", 0..=2, absolute),
    eager("relTime", 1..=1, |_, v| relative(v[0])),
    eager("timeZoneOffset", 0..=0, |c, _| Some(Val::RelTime(local_offset(c.evaluator.now).into()))),
    eager("dayTime", 0..=0, day_time),
    eager("interval", 1..=1, interval),
    eager("splitTime", 1..=1, split_time),
    eager("formatTime", 0..=2, format_time),
    eager("getYear", 1..=1, |_, v| field(v[0], |it| it.year().into())),
    eager("getMonth", 1..=1, |_, v| field(v[0], |it| it.month().into())),
    eager("getDayOfYear", 1..=1, |_, v| field(v[0], |it| (it.day_of_year() - 1).into())),
    eager("getDayOfMonth", 1..=1, |_, v| field(v[0], |it| it.day().into())),
    eager("getDayOfWeek", 1..=1, |_, v| field(v[0], weekday)),
    eager("getDays", 1..=1, |_, v| part(v[0], 86400, i64::MAX)),
    eager("getHours", 1..=1, |_, v| part(v[0], 3600, 24).or(field(v[0], |it| it.hour().into()))),
    eager("getMinutes", 1..=1, |_, v| part(v[0], 60, 60).or(field(v[0], |it| it.minute().into()))),
    eager("getSeconds", 1..=1, |_, v| part(v[0], 1, 60).or(field(v[0], |it| it.second().into()))),
];

const FIELDS_AFTER_YEAR: [&str; 5] = ["Month", "Day", "Hours", "Minutes", "Seconds"];

fn absolute<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let offset = match values.get(1) {
        Some(offset) => Some(seconds_of(*offset)?),
        None => None,
    };
    let seconds = match values.first() {
        None => c.evaluator.now,
        // Text is read only as a constant, by the parser. HTCondor hands any other back as it is.
        Some(same @ (Val::Undefined | Val::AbsTime(..) | Val::Str(_))) => return Some(*same),

        Some(value) => seconds_of(*value)?.into(),
    };
    Some(Val::AbsTime(seconds, offset.unwrap_or_else(|| local_offset(seconds))))
}

/// HTCondor cuts these to 32 bits.
fn seconds_of(value: Val) -> Option<i32> {
    match value {
        Val::Int(it) => Some(it as i32),
        Val::Real(it) | Val::RelTime(it) => Some(whole_seconds(it)),
        _ => None,
    }
}

fn relative(value: Val) -> Returned {
    Some(Val::RelTime(match value {
        Val::Undefined => return Some(value),
        Val::Int(_) => seconds_of(value)?.into(),
        Val::AbsTime(seconds, _) => seconds as f64,
        Val::Real(seconds) | Val::RelTime(seconds) => seconds,
        Val::Str(_) => 0.0,
        _ => return None,
    }))
}

fn day_time<'a>(c: &mut Caller<'_, 'a>, _: &[Val<'a>]) -> Returned<'a> {
    let local = c.evaluator.now.checked_add(local_offset(c.evaluator.now).into())?;
    Some(Val::RelTime(local.rem_euclid(86400) as f64))
}

fn interval<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let total = to_int(values[0])? as i32;
    let (hours, minutes, seconds) = (total / 3600 % 24, total / 60 % 60, total % 60);
    c.string(&match (total / 86400, hours, minutes) {
        (0, 0, 0) => format!("{seconds}"),
        (0, 0, _) => format!("{minutes}:{:02}", seconds.abs()),
        (0, ..) => format!("{hours}:{:02}:{:02}", minutes.abs(), seconds.abs()),
        (days, ..) => {
            format!("{days}+{:02}:{:02}:{:02}", hours.abs(), minutes.abs(), seconds.abs())
        }
    })
}

fn field(value: Val, pick: fn(DateTime) -> i64) -> Returned {
    let Val::AbsTime(seconds, _) = value else { return None };
    Some(Val::Int(pick(civil(seconds, local_offset(seconds))?)))
}

fn weekday(moment: DateTime) -> i64 {
    moment.weekday().to_sunday_zero_offset().into()
}

fn part(value: Val, unit: i64, wraps_at: i64) -> Returned {
    let Val::RelTime(seconds) = value else { return None };
    Some(Val::Int(i64::from(whole_seconds(seconds)) / unit % wraps_at))
}

/// A moment on the clock of its own zone, or of the local one, and that zone's offset.
fn moment(value: Val) -> Option<(DateTime, i32)> {
    let (seconds, offset) = match value {
        Val::AbsTime(seconds, offset) => (seconds, offset),
        Val::Int(it) => (it, local_offset(it)),
        Val::Real(_) => return moment(Val::Int(seconds_of(value)?.into())),
        _ => return None,
    };
    Some((civil(seconds, offset)?, offset))
}

fn split_time<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let ad = match values[0] {
        Val::Undefined => return Some(Val::Undefined),
        Val::RelTime(seconds) => split_span(seconds),
        other => {
            let (it, offset) = moment(other)?;
            let mut ad = Ad::new();
            ad.insert_value("Type", "AbsoluteTime");
            ad.insert_value("Year", i64::from(it.year()));
            let fields = [it.month(), it.day(), it.hour(), it.minute(), it.second()];
            for (name, value) in FIELDS_AFTER_YEAR.iter().zip(fields) {
                ad.insert_value(name, i64::from(value));
            }
            ad.insert_value("Offset", i64::from(offset));
            ad
        }
    };
    c.afford(ad.len() * 128)?;
    let node = c.evaluator.keep(vec![Value::Ad(ad).into()]).first()?;
    Some(c.eval(node))
}

/// The first part that is not zero carries the sign.
fn split_span(seconds: f64) -> Ad {
    let whole = seconds.abs() as i64;
    let mut sign = if seconds < 0.0 { -1 } else { 1 };
    let mut ad = Ad::new();
    ad.insert_value("Type", "RelativeTime");
    let parts =
        [("Days", whole / 86400), ("Hours", whole / 3600 % 24), ("Minutes", whole / 60 % 60)];
    for (name, count) in parts {
        ad.insert_value(name, sign * count);
        sign = if count == 0 { sign } else { 1 };
    }
    ad.insert_value("Seconds", sign as f64 * (seconds.abs() % 60.0));
    ad
}

fn format_time<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    let moment = match *values.first().unwrap_or(&Val::Int(c.evaluator.now)) {
        Val::Ad(frame) => joined_time(c.evaluator.whole_ad(frame))?,
        other => moment(other)?.0,
    };
    let format = text_or(values, 1, "%c")?;
    // One directive can be padded to 255 characters.
    c.afford(format.len() * 64)?;
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    c.string(&BrokenDownTime::from(moment).to_string_with_config(&config, format).ok()?)
}

/// Undoes `splitTime`.
fn joined_time(ad: &Ad) -> Option<DateTime> {
    let field = |name| ad.get(name).map_or(Some(0), |it| it.as_literal()?.as_int());
    let [month, day, hour, minute, second] = FIELDS_AFTER_YEAR.map(|it| field(it)?.try_into().ok());
    DateTime::new(field("Year")?.try_into().ok()?, month?, day?, hour?, minute?, second?, 0).ok()
}
