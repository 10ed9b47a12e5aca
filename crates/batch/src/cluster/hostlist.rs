//! Slurm's lists of hosts, such as `n[01-10,15],gpu[1-2]-[a]`, and of array tasks.

use polder_process::{CallError, failed};

use polder_model::short;

/// Twenty times the largest farm that polder is measured on.
const MAX_NAMES: usize = 200_000;
const MAX_NAME_BYTES: usize = 255;

/// The names in a host list, in its order.
pub fn expand(list: &str) -> Result<Vec<String>, CallError> {
    let (mut names, mut is_inside) = (Vec::new(), false);
    let ends_item = |c: char| {
        is_inside = (is_inside || c == '[') && c != ']';
        !is_inside && (c == ',' || c.is_whitespace())
    };
    for item in list.split(ends_item).filter(|item| !item.is_empty()) {
        let expanded = expand_item(item, MAX_NAMES - names.len()).ok_or_else(|| {
            failed(format!(
                "{:?} is not a list of up to {MAX_NAMES} hosts, such as n[01-10,15]",
                short(list)
            ))
        })?;
        names.extend(expanded);
    }
    Ok(names)
}

fn expand_item(item: &str, most: usize) -> Option<Vec<String>> {
    let (mut names, mut rest, mut longest) = (vec![String::new()], item, 0);
    // What all the names have next. Adding each piece of it by itself would copy them all each time.
    let mut common = String::new();
    while let Some((before, inside)) = rest.split_once('[') {
        let (ranges, after) = inside.split_once(']')?;
        let numbers = numbers(ranges, most / names.len())?;
        if before.contains(']') || longest + before.len() > MAX_NAME_BYTES {
            return None;
        }
        longest += before.len() + numbers.iter().map(String::len).max()?;
        (common, rest) = (common + before, after);
        if let [only] = &numbers[..] {
            common += only;
        } else {
            let shared = &std::mem::take(&mut common);
            let lengthen = |name| numbers.iter().map(move |it| format!("{name}{shared}{it}"));
            names = names.iter().flat_map(lengthen).collect();
        }
    }
    let is_valid = most > 0 && !rest.contains(']') && rest.len() <= MAX_NAME_BYTES;
    is_valid.then(|| names.into_iter().map(|name| name + &common + rest).collect())
}

fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let number = |text: &str| {
        let is_digits = text.len() < 19 && text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<usize>().ok().filter(|_| is_digits)
    };
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) = (first.len(), number(first)?, number(last)?);
        if last.checked_sub(first)? >= most - numbers.len() {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// The indices of an array's tasks, from a text such as `1-9:2,20`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tasks(Vec<(u32, u32, u32)>);

impl Tasks {
    pub fn parse(text: &str) -> Option<Self> {
        let range = |range: &str| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last, step] = [first, last, step].map(|it| it.parse::<u32>().ok());
            Some((first?, last?, step?)).filter(|(first, last, step)| first <= last && *step > 0)
        };
        text.split(',').map(range).collect::<Option<_>>().map(Self)
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(first, last, step)| u64::from((last - first) / step) + 1).sum()
    }

    pub fn contains(&self, task: u32) -> bool {
        let has = |&(first, last, step): &(u32, u32, u32)| {
            (first..=last).contains(&task) && (task - first).is_multiple_of(step)
        };
        self.0.iter().any(has)
    }

    /// How many have a smaller index.
    pub fn before(&self, task: u32) -> u64 {
        let before = |&(first, last, step): &(u32, u32, u32)| {
            u64::from(task.min(last.saturating_add(1)).saturating_sub(first).div_ceil(step))
        };
        self.0.iter().map(before).sum()
    }

    pub fn each(self) -> impl Iterator<Item = u32> {
        self.0.into_iter().flat_map(|(first, last, step)| (first..=last).step_by(step as usize))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lists_keep_their_order_and_their_zeros() {
        for (list, names) in [
            ("n[08-11,15]", "n08 n09 n10 n11 n15"),
            ("c1,n[9-10].x, r[1-2]u[0,07]", "c1 n9.x n10.x r1u0 r1u07 r2u0 r2u07"),
            ("a[1]b[2-3]c[04]d[5,6][7]e", "a1b2c04d57e a1b2c04d67e a1b3c04d57e a1b3c04d67e"),
            ("", ""),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn many_brackets_of_one_number_are_quick() {
        let began = std::time::Instant::now();
        let names = expand(&format!("[0-199999]{}", "[1]".repeat(245))).unwrap();
        assert_eq!(names[MAX_NAMES - 1], format!("199999{}", "1".repeat(245)));
        assert!(began.elapsed().as_secs() < 10);
    }

    #[test]
    fn broken_and_endless_lists_are_refused() {
        let long = format!("n{}", "[1]".repeat(300));
        for list in [
            "n[1-",
            "n]",
            "n[]",
            "n[3-1]",
            "n[a]",
            "n[+1]",
            "n[[1]]",
            "n[0-200000]",
            "[0-999][0-999]",
            &long,
        ] {
            assert!(expand(list).unwrap_err().message.contains("n[01-10,15]"), "{list}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_list_gives_plain_names_or_an_error(list in r"([né ,\[\]-]|[0-9]{1,3}|\[[0-9]-[0-9]{2}\]){0,8}") {
            let names = expand(&list).unwrap_or_default();
            prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['[', ']', ',', ' '])));
        }

        #[test]
        fn tasks_are_counted_as_they_are_listed(text in "([0-9]-[0-9]{1,2}(:[0-9])?,){0,3}[0-9]{1,2}") {
            if let Some(tasks) = Tasks::parse(&text) {
                let listed: Vec<_> = tasks.clone().each().collect();
                prop_assert_eq!(listed.len() as u64, tasks.count());
                prop_assert!((0..100).all(|task| tasks.contains(task) == listed.contains(&task)));
            }
        }
    }
}
