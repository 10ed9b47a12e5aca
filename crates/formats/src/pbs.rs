//! How Torque and OpenPBS write lists.

/// How many cores a list such as `0-3,7` names.
pub fn cores_in(ranges: &str) -> Option<u32> {
    total(ranges, ',', |range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        last.trim().parse::<u32>().ok()?.checked_sub(first.trim().parse().ok()?)?.checked_add(1)
    })
}

/// The sum of what each item of a list counts for.
pub fn total(list: &str, separator: char, count: impl Fn(&str) -> Option<u32>) -> Option<u32> {
    list.split(separator).try_fold(0u32, |sum, item| sum.checked_add(count(item)?))
}
