//! A node, job or queue, as the tools list it.

use polder_model::Timestamp;

/// The keys are as in the text form, such as `Resource_List.ncpus`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Record {
    pub name: String,
    /// The keys and values in a row. A large queue has millions, too many for a string each.
    text: String,
    /// Where each key starts, where its value starts, and where that ends.
    bounds: Vec<[u32; 3]>,
}

impl Record {
    /// Empties it for the next one, and keeps its memory.
    pub fn begin(&mut self, name: &str) {
        name.clone_into(&mut self.name);
        self.text.clear();
        self.bounds.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    fn part(&self, from: u32, until: u32) -> &str {
        &self.text[from as usize..until as usize]
    }

    /// Empty if it is not set. The first value counts, since a later one may be a user's text.
    pub fn get(&self, key: &str) -> &str {
        let is_it = |[start, middle, _]: &&[u32; 3]| {
            (middle - start) as usize == key.len() && self.part(*start, *middle) == key
        };
        self.bounds
            .iter()
            .find(is_it)
            .map_or("", |[_, middle, end]| self.part(*middle, *end).trim())
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.bounds.iter().filter_map(move |&[start, middle, end]| {
            Some((self.part(start, middle).strip_prefix(prefix)?, self.part(middle, end).trim()))
        })
    }

    /// Takes epoch seconds, and `Thu Jun 19 21:27:51 2025` in UTC.
    pub fn moment(&self, key: &str) -> Option<Timestamp> {
        let text = self.get(key);
        let spelled = || {
            let words = text.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
            let time = jiff::civil::DateTime::strptime("%b %d %H:%M:%S %Y", words).ok()?;
            u32::try_from(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_second()).ok()
        };
        text.parse::<u32>().ok().or_else(spelled).map(|seconds| Timestamp(seconds.into()))
    }

    /// The key comes in its dotted parts. No tool's output is long enough to overflow a bound.
    pub fn set<'k>(&mut self, key: impl IntoIterator<Item = &'k str>, value: &str) {
        let start = self.text.len() as u32;
        key.into_iter().for_each(|part| self.text.extend([part, "."]));
        self.text.pop();
        self.bounds.push([start, self.text.len() as u32, 0]);
        self.lengthen(value);
    }

    pub fn lengthen(&mut self, more: &str) {
        self.text += more;
        self.bounds.last_mut().into_iter().for_each(|it| it[2] = self.text.len() as u32);
    }
}

/// A size such as `16438604kb` or `2gb`, rounded up.
pub(super) fn mib(text: &str) -> Option<u32> {
    let text = text.to_ascii_lowercase();
    let digits = text.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let unit = &text[digits.len()..];
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|it| *it == unit.trim_end_matches(['b', 'w']))?;
    let bytes = u128::from(digits.parse::<u64>().ok()?)
        << (10 * power + if unit.ends_with('w') { 3 } else { 0 });
    Some(bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use polder_formats::pbs::cores_in;

    use super::*;

    #[test]
    fn sizes_times_and_core_lists_are_read() {
        assert_eq!(
            ["1024mb", "0b", "2GB", "1025kb", "1mw", "5", "x", "-1kb"].map(mib),
            [Some(1024), Some(0), Some(2048), Some(2), Some(8), Some(1), None, None]
        );
        assert_eq!(
            ["0", "0-7", "0,3-4", "3-1", ""].map(cores_in),
            [Some(1), Some(8), Some(3), None, None]
        );
        let mut job = Record::default();
        job.set(["a"], "Thu Jan  1 00:01:40 1970");
        job.set(["b"], "100");
        assert_eq!(
            ["a", "b", "c"].map(|key| job.moment(key)),
            [Some(Timestamp(100)), Some(Timestamp(100)), None]
        );
    }
}
