//! Holds the README and the docs to the real program.
//!
//! That the command line takes every documented command is tested in `src/cli/documented.rs`.

mod commands;
mod examples;
mod folder;
mod links;
mod pages;
mod shell;
