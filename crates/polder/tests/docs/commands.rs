//! Runs the documented commands that need no farm and end quickly.

use std::collections::BTreeSet;
use std::fs;

use crate::folder::Folder;
use crate::pages::{assert_none, root};
use crate::shell::commands;

/// `setup slurm` makes no program for a site that manages no machine.
const CONFIG: &str = r#"
[[power.machines]]
names = ["node*"]
sleep = "command"
sleep_command = ["true"]
"#;

#[test]
fn commands_that_need_no_farm_succeed() {
    let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
    for (place, words) in commands() {
        let arguments: Vec<_> = words[1..].iter().map(String::as_str).collect();
        if stands_alone(&arguments) && seen.insert(words.clone()) {
            let failure = folder_for(&arguments).failure(&arguments);
            faults.extend(failure.map(|said| format!("{place}: {}\n{said}", words.join(" "))));
        }
    }
    assert!(!seen.is_empty(), "no command was run");
    assert_none(faults);
}

fn stands_alone(arguments: &[&str]) -> bool {
    let has = |flag| arguments.iter().any(|argument| argument.starts_with(flag));
    match arguments {
        ["demo", ..] => !has("--listen"),
        // Without a price file it needs a journal, and without a file to import, the site's own.
        ["cost" | "import", ..] => arguments.iter().any(|argument| example(argument).is_some()),
        // It would count the farm's cores.
        ["setup", "jobs", "negotiator", ..] => has("--cores"),
        ["init" | "generate" | "setup" | "--help" | "--version", ..] => true,
        ["portal", "openapi", ..] => true,
        _ => false,
    }
}

/// It has the examples that the command names, and a small config in place of this host's.
fn folder_for(arguments: &[&str]) -> Folder {
    let folder = Folder::new();
    if arguments[0] != "init" {
        let named = arguments.windows(2).find(|pair| pair[0] == "--config");
        folder.write(named.map_or("polder.toml", |pair| pair[1]), CONFIG);
    }
    for name in arguments {
        if let Some(content) = example(name) {
            folder.write(name, content);
        }
    }
    folder
}

/// The file in examples/ that a word names, with or without that folder.
fn example(word: &str) -> Option<Vec<u8>> {
    let name = word.split_once("examples/").map_or(word, |(_, name)| name);
    fs::read(root().join("examples").join(name.trim_start_matches('/'))).ok()
}
