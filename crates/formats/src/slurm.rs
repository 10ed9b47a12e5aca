//! How Slurm writes sizes, times and generic resources.

use polder_model::{Name, Seconds, Timestamp};

/// What sacct is best asked for. The name comes last, as it is users' text.
pub const SACCT_COLUMNS: &str = "JobID,User,Account,Partition,Submit,Start,End,Elapsed,Timelimit,State,AllocCPUS,AllocTRES,NodeList,JobName";

/// A generic resource, such as `gpu:a100:2`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gres {
    pub name: Name,
    /// Empty for any.
    pub model: Name,
    pub count: u64,
    /// Whether a job that has it keeps it from others.
    pub is_consumed: bool,
}

/// A number with one of Slurm's suffixes, in units of `plain`'s power of 1024.
fn scaled(text: &str, plain: i32) -> Option<f64> {
    let number = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let power = match &text[number.len()..] {
        "" => plain,
        suffix => {
            ["K", "M", "G", "T", "P"].iter().position(|it| it.eq_ignore_ascii_case(suffix))? as i32
                + 1
        }
    };
    let number = number.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0)?;
    Some(number * 1024f64.powi(power - plain))
}

pub fn mib(text: &str) -> Option<u32> {
    scaled(text, 2).map(|mib| mib.ceil() as u32)
}

pub fn amount(text: &str) -> Option<u32> {
    scaled(text, 0).map(|amount| amount.ceil() as u32)
}

/// One entry of a list such as `cpu=8,mem=24000M,node=1`.
pub fn tres<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    list.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
}

/// `alice` from `alice(1000)`.
pub fn without_id(user: &str) -> &str {
    let parts = user.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    parts.filter(|(_, id)| id.parse::<u32>().is_ok()).map_or(user, |(name, _)| name)
}

pub fn moment(text: &str) -> Option<Timestamp> {
    text.parse::<u32>().ok().map(|seconds| Timestamp(seconds.into()))
}

/// `[days-][hours:]minutes:seconds`. `None` stands for no limit.
pub fn time_limit(text: &str) -> Option<Seconds> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u32>().ok().map(i64::from);
    let mut parts = clock.splitn(3, ':');
    let seconds = parts.try_fold(0, |sum, part| Some(sum * 60 + number(part)?))?;
    Some(Seconds(Seconds::days(number(days)?).0 + seconds))
}

/// Takes nodes' `gpu:a100:2(S:0,1),fpga` and, from any release, jobs' `gres/gpu:a100=2` or `gres:gpu:2`.
pub fn gres(list: &str) -> Vec<Gres> {
    let mut is_inside = false;
    let ends_item = |c: char| {
        is_inside = (is_inside || c == '(') && c != ')';
        !is_inside && c == ','
    };
    let read = |item: &str| {
        let item = item.replace("(null)", "");
        let item = item.split('(').next()?;
        let item = item.strip_prefix("gres/").or(item.strip_prefix("gres:")).unwrap_or(item);
        let mut words: Vec<_> = item.split([':', '=']).filter(|it| *it != "no_consume").collect();
        let count = words.get(1..)?.last().and_then(|it| scaled(it, 0));
        words.truncate(words.len() - usize::from(count.is_some()));
        let is_other = ["", "cpu", "mem"].contains(&words[0]) || words[0].starts_with("license");
        let model = words.get(1).copied().unwrap_or_default().into();
        (!is_other).then(|| Gres {
            name: words[0].into(),
            model,
            count: count.map_or(1, |it| it as u64),
            is_consumed: !item.contains("no_consume"),
        })
    };
    if list.is_empty() { Vec::new() } else { list.split(ends_item).filter_map(read).collect() }
}

/// So many GPUs of any model, unless that is none.
pub fn gpu(count: u64) -> Option<Gres> {
    (count > 0).then(|| Gres { name: "gpu".into(), model: "".into(), count, is_consumed: true })
}

pub fn gpus(list: &[Gres]) -> u32 {
    total_of("gpu", list)
}

pub fn total_of(name: &str, list: &[Gres]) -> u32 {
    let counts = list.iter().filter(|gres| *gres.name == *name).map(|gres| gres.count);
    counts.fold(0, u64::saturating_add).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn generic_resources_are_read_in_every_spelling() {
        for (list, expected) in [
            ("gpu:a100:2(S:0,1),fpga", "gpu/a100/2 fpga//1"),
            ("gpu:(null):1(IDX:0),bandwidth:no_consume:4k", "gpu//1 bandwidth//4096"),
            ("gres/gpu:1g.5gb,gres:gpu:2", "gpu/1g.5gb/1 gpu//2"),
            ("cpu=8,gres/gpu:a100=3,license/x=1", "gpu/a100/3"),
            ("no_consume", ""),
        ] {
            let read =
                gres(list).into_iter().map(|it| format!("{}/{}/{}", it.name, it.model, it.count));
            assert_eq!(read.collect::<Vec<_>>().join(" "), expected);
        }
    }

    #[test]
    fn sizes_and_limits_have_slurms_units() {
        assert_eq!(
            ["100", "1.50G", "512K", "1x", "-1"].map(mib),
            [Some(100), Some(1536), Some(1), None, None]
        );
        let limits = ["10:00", "1:00:30", "2-00:00:00", "UNLIMITED"].map(time_limit);
        assert_eq!(limits, [Some(600), Some(3630), Some(172_800), None].map(|it| it.map(Seconds)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_named_resources_and_limits_that_are_not_negative(
            text in r"(gres/|gpu|no_consume|[:=,()é-]|[0-9]{1,11}[kP]?){0,8}"
        ) {
            prop_assert!(gres(&text).iter().all(|it| !it.name.is_empty()));
            prop_assert!(time_limit(&text).is_none_or(|limit| limit.0 >= 0));
        }
    }
}
