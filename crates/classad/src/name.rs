//! Attribute names, which keep their spelling but compare without regard to letter case.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use indexmap::Equivalent;

#[derive(Clone)]
pub(crate) struct Name(Arc<Spelling>);

const FOLDED_BYTES: usize = 32;

struct Spelling {
    hash: u64,
    /// The start in lower case, which makes most comparisons a few instructions.
    folded: [u8; FOLDED_BYTES],
    keyword: Option<Keyword>,
    text: Box<str>,
}

/// A name with a meaning of its own in any ad that does not define it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keyword {
    My,
    Target,
    Parent,
    Root,
    CurrentTime,
}

const KEYWORDS: [(&str, Keyword); 8] = [
    ("my", Keyword::My),
    ("self", Keyword::My),
    ("target", Keyword::Target),
    ("other", Keyword::Target),
    ("parent", Keyword::Parent),
    ("root", Keyword::Root),
    ("toplevel", Keyword::Root),
    ("currenttime", Keyword::CurrentTime),
];

impl Name {
    pub fn new(text: &str) -> Self {
        let keyword = KEYWORDS.iter().find(|it| it.0.eq_ignore_ascii_case(text)).map(|it| it.1);
        let folded =
            std::array::from_fn(|it| text.as_bytes().get(it).map_or(0, u8::to_ascii_lowercase));
        Self(Arc::new(Spelling { hash: caseless_hash(text), folded, keyword, text: text.into() }))
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    pub fn keyword(&self) -> Option<Keyword> {
        self.0.keyword
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.as_str(), other.as_str());
        self.0.folded == other.0.folded
            && a.len() == b.len()
            && (a.len() <= FOLDED_BYTES || a.eq_ignore_ascii_case(b))
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Looks up a [`Name`] in a map without making one.
pub(crate) struct Key<'a>(pub &'a str);

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(caseless_hash(self.0));
    }
}

impl Equivalent<Name> for Key<'_> {
    fn equivalent(&self, name: &Name) -> bool {
        self.0.eq_ignore_ascii_case(name.as_str())
    }
}

/// Passes on the hash that a [`Name`] or a [`Key`] supplies.
#[derive(Default)]
pub(crate) struct StoredHash(u64);

impl Hasher for StoredHash {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, it| hash.rotate_left(8) ^ u64::from(*it));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

fn caseless_hash(text: &str) -> u64 {
    // Users choose attribute names, so the seed must not be predictable.
    static SEED: LazyLock<foldhash::fast::RandomState> = LazyLock::new(Default::default);
    let mut hasher = SEED.build_hasher();
    for chunk in text.as_bytes().chunks(8) {
        let word = chunk.iter().fold(0, |word, it| word << 8 | u64::from(it.to_ascii_lowercase()));
        hasher.write_u64(word);
    }
    hasher.finish()
}
