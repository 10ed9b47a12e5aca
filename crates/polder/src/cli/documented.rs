//! Tests that the command line takes every command in the docs, without running any.

#[path = "../../tests/docs/pages.rs"]
mod pages;
#[path = "../../tests/docs/shell.rs"]
mod shell;

use clap::Parser;

use super::Cli;

#[test]
fn every_command_in_the_docs_is_accepted() {
    let refusals = shell::commands().into_iter().filter_map(|(place, words)| {
        // `--help` and `--version` end as errors too, but with status 0.
        let error = Cli::try_parse_from(&words).err().filter(|it| it.exit_code() != 0)?;
        Some(format!("{place}: {}\n{error}", words.join(" ")))
    });
    pages::assert_none(refusals);
}
