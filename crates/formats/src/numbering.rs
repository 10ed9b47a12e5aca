//! Takes the per-job numbering out of a job's name, so that like jobs share a class.

/// Writes `name` to `stripped` without its digits and hashes, and the punctuation that led to them.
pub fn strip_numbering(name: &str, stripped: &mut String) {
    stripped.clear();
    let mut rest = name;
    while let Some(word_start) = rest.find(char::is_alphanumeric) {
        let (punctuation, from_word) = rest.split_at(word_start);
        let length = from_word.find(|c: char| !c.is_alphanumeric()).unwrap_or(from_word.len());
        let word;
        (word, rest) = from_word.split_at(length);
        if is_number_or_hash(word) {
            continue;
        }
        if !stripped.is_empty() {
            stripped.push_str(punctuation);
        }
        stripped.extend(word.chars().filter(|c| !c.is_ascii_digit()));
    }
}

fn is_number_or_hash(word: &str) -> bool {
    // The shortest group of a UUID.
    const SHORTEST_HASH: usize = 4;
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_hash = word.len() >= SHORTEST_HASH && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    digits == word.len() || (digits > 0 && is_hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_hashes_go_and_words_stay() {
        let mut stripped = String::new();
        for (name, expected) in [
            ("fit_0017", "fit"),
            ("run12_step3.sh", "run_step.sh"),
            ("reco.dag+4711", "reco.dag"),
            ("2024-01-02-skim[7]", "skim"),
            ("nf-3f2a9c1e-77b0-4d2e-9a41-0c5d6e7f8a9b", "nf"),
            ("decade façade", "decade façade"),
            ("42", ""),
        ] {
            strip_numbering(name, &mut stripped);
            assert_eq!(stripped, expected, "{name}");
        }
    }
}
