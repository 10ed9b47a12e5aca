//! The names that go into paths, submit files and mail headers, and so must be plain.

use crate::{Result, refuse};

const MAX_NAME_CHARS: usize = 64;
const MAX_PATH_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;
const MAX_DEPTH: usize = 32;

/// Letters, digits, `_`, and after the first character those in `others`.
pub fn is_plain(name: &str, others: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.len() <= MAX_NAME_CHARS
        && name.starts_with(is_word)
        && name.chars().all(|c| is_word(c) || others.contains(c))
}

pub fn check_user(user: &str) -> Result<()> {
    if !is_plain(user, ".-@") {
        refuse!(Invalid, "{user:?} is not a user name; use up to 64 letters, digits and _ . - @");
    }
    Ok(())
}

pub fn check_key(key: &str) -> Result<()> {
    if !is_plain(key, "-") {
        refuse!(Invalid, "{key:?} is not a key; use up to 64 letters, digits, _ and -");
    }
    Ok(())
}

/// A job's name, made from any text such as its folder's.
pub fn job_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut name = words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(MAX_NAME_CHARS);
    if name.is_empty() { "job".into() } else { name }
}

/// A path that stays inside its folder, without empty or `.` parts. It is empty for the folder.
pub fn inner_path(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    if path.len() > MAX_PATH_BYTES
        || parts.len() > MAX_DEPTH
        || parts.iter().any(|part| part.len() > MAX_PART_BYTES)
    {
        refuse!(
            Invalid,
            "a path may have {MAX_PATH_BYTES} bytes and {MAX_DEPTH} names, each of \
             {MAX_PART_BYTES} bytes; shorten it"
        );
    }
    if path.starts_with('/') || parts.contains(&"..") || path.contains('\0') {
        refuse!(Invalid, "{path:?} leaves its folder; give a relative path without `..`");
    }
    Ok(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_makes_a_plain_name(text in "(?s).{0,100}") {
            prop_assert!(is_plain(&job_name(&text), "-"));
        }

        #[test]
        fn an_accepted_path_only_goes_down(path in "[./a\n ]{0,12}") {
            if let Ok(path) = inner_path(&path) {
                prop_assert!(Path::new(&path).components().all(|it| matches!(it, Component::Normal(_))));
            }
        }
    }
}
