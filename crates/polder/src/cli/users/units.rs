//! Times and sizes on a job's command line, where users bring the habits of `sbatch` and `condor_submit`.

use polder_model::Seconds;

/// With units, or in those of Slurm's spellings that have only one reading.
pub fn duration(text: &str) -> Result<Seconds, String> {
    let text = text.trim();
    if text.contains(char::is_alphabetic) {
        return text.parse().map_err(|_| EXAMPLES.into());
    }
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, it)| (Some(days), it));
    let number = |text: &str| {
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<u32>().ok().filter(|_| is_digits).map(i64::from).ok_or(EXAMPLES)
    };
    let parts = clock.split(':').map(number).collect::<Result<Vec<_>, _>>()?;
    match (days, &parts[..]) {
        (None, [n]) => Err(format!("a bare number has no unit; write {n}s, {n}m, {n}h or {n}d")),
        (None, [a, b]) => Err(format!("it could mean {a}m{b}s or {a}h{b}m; write one of those")),
        (_, [_, _, _, _, ..]) => Err(EXAMPLES.into()),
        _ => {
            let clock: i64 = parts.iter().zip([3600, 60, 1]).map(|(part, unit)| part * unit).sum();
            Ok(Seconds(days.map_or(Ok(0), number)? * 86_400 + clock))
        }
    }
}

const EXAMPLES: &str = "write a time such as 90m, 2h30m, 02:30:00 or 1-00:00:00";

#[cfg(test)]
mod tests {
    use polder_model::Megabytes;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_time_is_read_as_sbatch_reads_it_or_refused() {
        for (text, seconds) in [
            ("90m", 5400),
            ("2h30m", 9000),
            ("02:30:00", 9000),
            ("48:00:00", 172_800),
            ("1-00:00:00", 86_400),
            ("1-12", 129_600),
            ("0-1:30", 5400),
        ] {
            assert_eq!(duration(text), Ok(Seconds(seconds)), "{text}");
        }
        for text in ["5", " 5 ", "+5", "-5", "1.5", "1e3", "5:30", "1:2:3:4", "1-", "", "INFINITE"]
        {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_needs_a_unit_and_one_letter_is_binary() {
        for (text, mib) in [("4G", 4096), ("4000m", 4000), ("4GiB", 4096), ("4GB", 3815)] {
            assert_eq!(Megabytes::parse_binary(text), Ok(Megabytes(mib)), "{text}");
        }
        assert!(["4000", "G", "1e3"].iter().all(|text| Megabytes::parse_binary(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_unit_days_or_two_colons_make_a_time(text in "[-+:.0-9]{0,24}") {
            if let Ok(time) = duration(&text) {
                prop_assert!(time.0 >= 0 && (text.contains('-') || text.matches(':').count() == 2));
            }
        }
    }
}
