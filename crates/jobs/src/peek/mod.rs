//! `ls`, `tail`, `top` and `debug`, on a running section or on the archive of one that has ended.

mod archive;
mod running;

use std::io::{Cursor, Read};

use polder_model::shell_word;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::archive::{MAX_TAIL_BYTES, in_archive};
pub use self::running::{Ender, running};
use crate::names::inner_path;
use crate::{Result, refuse};

pub const TREE_SCRIPT: &str = include_str!("../scripts/tree.sh");
const SCRIPT: &str = include_str!("../scripts/peek.sh");
const MAX_LINES: u32 = 100_000;
const MAX_COMMAND_BYTES: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Peek {
    /// A folder within the working directory.
    Ls {
        #[serde(default)]
        path: String,
    },
    /// `stdout`, `stderr` or a file in the working directory. With no path, both logs.
    Tail {
        #[serde(default)]
        path: String,
        lines: u32,
        #[serde(default)]
        follow: bool,
    },
    Top,
    /// By default, a backtrace of the busiest process.
    Debug {
        pid: Option<u32>,
        #[serde(default)]
        commands: Vec<String>,
        /// Gives gdb this process's terminal. Not in the portal.
        #[serde(default)]
        interactive: bool,
    },
}

/// What a look prints, as it comes.
pub struct Stream {
    pub content: Box<dyn Read + Send>,
    /// Ends the look when dropped, even while another thread waits for `content`.
    pub ender: Option<Ender>,
}

impl From<Vec<u8>> for Stream {
    fn from(bytes: Vec<u8>) -> Self {
        Self { content: Box::new(Cursor::new(bytes)), ender: None }
    }
}

impl Peek {
    pub(crate) fn is_interactive(&self) -> bool {
        matches!(self, Self::Debug { interactive: true, .. })
    }

    pub(crate) fn validate(&self, is_portal: bool) -> Result<()> {
        match self {
            Self::Tail { lines, .. } if *lines > MAX_LINES => {
                refuse!(
                    TooLarge,
                    "at most {MAX_LINES} lines can be shown; fetch the output for more"
                )
            }
            Self::Debug { commands, .. }
                if commands.iter().map(|command| command.len() + 1).sum::<usize>()
                    > MAX_COMMAND_BYTES =>
            {
                refuse!(
                    TooLarge,
                    "the commands are over {MAX_COMMAND_BYTES} bytes; give fewer at a time"
                )
            }
            Self::Debug { commands, interactive, .. }
                if is_portal
                    && (*interactive || !commands.iter().all(|command| only_looks(command))) =>
            {
                refuse!(
                    Forbidden,
                    "through the portal gdb only looks; give --command with {}",
                    LOOKING.join(", ")
                )
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn script(&self, stem: &str) -> Result<String> {
        let call = match self {
            Self::Ls { path } => format!("list {}", shell_word(&inner_path(path)?)),
            Self::Tail { path, lines, follow } => {
                let follow = if *follow { "1" } else { "''" };
                format!("show_end {lines} {follow} {}", shell_word(&inner_path(path)?))
            }
            Self::Top => "show_processes".into(),
            Self::Debug { pid, commands, interactive } => {
                let usual = ["thread apply all backtrace".to_owned()];
                let commands =
                    if commands.is_empty() && !interactive { &usual } else { &commands[..] };
                let commands: String = commands
                    .iter()
                    .map(|command| format!(" -ex {}", shell_word(command)))
                    .collect();
                let pid = pid.map_or("''".into(), |pid| pid.to_string());
                format!("debug {pid}{}{commands}", if *interactive { "" } else { " -batch" })
            }
        };
        Ok(format!("stem={}\n{TREE_SCRIPT}\n{SCRIPT}\n{call}", shell_word(stem)))
    }
}

const LOOKING: [&str; 10] =
    ["backtrace", "bt", "down", "frame", "info", "list", "print", "thread", "up", "x"];

/// gdb runs outside the job's own view of the machine, where a shell would see other jobs' processes.
fn only_looks(command: &str) -> bool {
    let mut words = command.split([' ', '/']).filter(|word| !word.is_empty());
    let (first, second) = (words.next().unwrap_or_default(), words.next());
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    let stays_inside = match first {
        "info" => second.is_some_and(|it| {
            ["args", "frame", "locals", "registers", "sharedlibrary", "threads"].contains(&it)
        }),
        "frame" | "thread" => second.is_none_or(is_number),
        _ => LOOKING.contains(&first),
    };
    stays_inside && !command.contains(|c: char| c == '$' || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn through_the_portal_gdb_cannot_start_a_program() {
        assert!(
            ["bt full", "print/x a->b[2]", "frame 3", "info locals"].into_iter().all(only_looks)
        );
        for command in [
            "shell ps",
            "!ps",
            "thread apply all shell ps",
            "print $_shell(\"ps\")",
            "bt\nshell",
            "info os processes",
        ] {
            assert!(!only_looks(command), "{command}");
        }
    }
}
