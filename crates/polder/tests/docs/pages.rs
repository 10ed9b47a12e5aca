//! Finds the README and the docs, and the code blocks in them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Page {
    /// From the top of the repository.
    pub path: PathBuf,
    text: String,
}

pub struct Block {
    /// The line of its opening fence.
    pub line: usize,
    /// What follows that fence, such as `toml scenario`.
    pub info: String,
    pub text: String,
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn pages() -> Vec<Page> {
    let files = fs::read_dir(root().join("docs")).expect("there are docs");
    let mut paths: Vec<_> = files
        .map(|file| Path::new("docs").join(file.expect("the docs can be listed").file_name()))
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain(["README.md".into(), "CHANGELOG.md".into()])
        .collect();
    paths.sort();
    paths.into_iter().map(Page::read).collect()
}

/// Shows every fault at once, so that one run is enough to mend them.
pub fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

impl Page {
    pub fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(root().join(&path)).expect("a page is text"), path }
    }

    pub fn place(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }

    /// Each with the line that it starts on.
    pub fn events(&self) -> impl Iterator<Item = (usize, Event<'_>)> {
        let ends: Vec<_> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        let events = Parser::new_ext(&self.text, Options::ENABLE_TABLES).into_offset_iter();
        events.map(move |(event, span)| (ends.partition_point(|end| *end < span.start) + 1, event))
    }

    pub fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut open) = (Vec::new(), None);
        for (line, event) in self.events() {
            match (event, &mut open) {
                (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
                    open = Some(Block { line, info: info.to_string(), text: String::new() });
                }
                (Event::Text(text), Some(block)) => block.text.push_str(&text),
                (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
                _ => {}
            }
        }
        blocks
    }
}
