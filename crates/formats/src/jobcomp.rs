//! One line of Slurm's `jobcomp/filetxt` log.

use crate::pairs::values;
use crate::slurm::without_id;

/// One line of the log, with its times as they are written.
pub struct LoggedRun<'a> {
    pub id: &'a str,
    pub user: &'a str,
    /// Its account, or else its partition.
    pub group: &'a str,
    pub name: &'a str,
    pub state: &'a str,
    pub start: &'a str,
    pub end: &'a str,
    pub cores: &'a str,
    pub node_count: &'a str,
    pub nodes: &'a str,
    pub submit: &'a str,
    pub tres: &'a str,
    /// In minutes.
    pub time_limit: &'a str,
}

pub fn jobcomp_run(line: &str) -> Option<LoggedRun<'_>> {
    // The name, the working directory and the WcKey are users' text, unquoted, and may imitate
    // other pairs. So Slurm's own parts are known by their whole run of keys.
    let (identity, rest) = line.split_once(" Name=")?;
    let (name, rest) =
        split_at_only(rest, " JobState=", [" StartTime=", " ProcCnt=", " WorkDir="])?;
    let (run, rest) = rest.split_once(" WorkDir=")?;
    let accounting = match rest.contains(" SubmitTime=") && rest.contains(" ReservationName=") {
        true => split_at_only(rest, " ReservationName=", [" Account=", " QOS=", " WcKey="])?.1,
        false => "",
    };
    let (accounting, times) = accounting.split_once(" WcKey=").unwrap_or_default();

    let [id, user] = values(identity, ["JobId", "UserId"]);
    let [partition, time_limit, start, end, nodes, node_count, cores] = values(
        run,
        ["Partition", "TimeLimit", "StartTime", "EndTime", "NodeList", "NodeCnt", "ProcCnt"],
    );
    let [tres, account] = values(accounting, ["Tres", "Account"]);
    let submit = times.rsplit_once(" SubmitTime=").and_then(|(_, rest)| rest.split(' ').next());
    let submit = submit.unwrap_or_default();
    let (user, group) = (without_id(user), if account.is_empty() { partition } else { account });
    let state = run.split(' ').next()?;
    Some(LoggedRun {
        id,
        time_limit,
        user,
        group,
        name,
        state,
        start,
        end,
        cores,
        node_count,
        nodes,
        submit,
        tres,
    })
}

/// Splits at the one `key` that `followers` come after. With several, either could be the real one.
fn split_at_only<'a>(text: &'a str, key: &str, followers: [&str; 3]) -> Option<(&'a str, &'a str)> {
    let mut places = text.match_indices(key).map(|(place, _)| place).filter(|place| {
        let part = text[place + key.len()..].split(key).next().unwrap_or_default();
        followers.iter().try_fold(part, |rest, key| Some(rest.split_once(key)?.1)).is_some()
    });
    let place = places.next().filter(|_| places.next().is_none())?;
    Some((&text[..place], &text[place + key.len()..]))
}
