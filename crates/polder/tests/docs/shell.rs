//! Picks the calls of polder out of the docs' shell blocks.

use super::pages::pages;

/// Each call's place, and its words up to any redirection or pipe.
pub fn commands() -> Vec<(String, Vec<String>)> {
    let mut found = Vec::new();
    for page in pages() {
        for block in page.blocks() {
            if ["", "sh", "bash", "console"].contains(&block.info.as_str()) {
                let calls = calls(&block.text).into_iter();
                found.extend(calls.map(|(line, words)| (page.place(block.line + line), words)));
            }
        }
    }
    assert!(!found.is_empty(), "the docs have no commands");
    found
}

fn calls(text: &str) -> Vec<(usize, Vec<String>)> {
    // Where there are prompts, the other lines are output.
    let prompt = if text.lines().any(|line| line.starts_with("$ ")) { "$ " } else { "" };
    let (mut calls, mut variable) = (Vec::new(), (String::new(), Vec::new()));
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let Some(mut line) = line.trim().strip_prefix(prompt).map(str::to_owned) else { continue };
        while line.ends_with('\\') {
            line.pop();
            line.push_str(lines.next().map_or("", |(_, next)| next.trim_end()));
        }
        let line = line.strip_prefix("sudo ").unwrap_or(&line);
        if let Some((name, values)) = line.strip_prefix("for ").and_then(|it| it.split_once(" in "))
        {
            variable = (format!("${name}"), words(values));
        } else if line.starts_with("polder ") {
            let (name, values) = &variable;
            if !values.is_empty() && line.contains(name) {
                calls.extend(values.iter().map(|it| (number, words(&line.replace(name, it)))));
            } else {
                calls.push((number, words(line)));
            }
        }
    }
    calls
}

fn words(line: &str) -> Vec<String> {
    let mut quote = None;
    let end = line.find(|next: char| {
        match quote {
            None if "'\"".contains(next) => quote = Some(next),
            Some(open) if open == next => quote = None,
            _ => {}
        }
        quote.is_none() && "<>|&;".contains(next)
    });
    let (command, rest) = line.split_at(end.unwrap_or(line.len()));
    let command = command.strip_suffix(" 2").filter(|_| rest.starts_with('>')).unwrap_or(command);
    shlex::split(command).unwrap_or_else(|| panic!("a quote is left open in: {line}"))
}

#[test]
fn calls_are_read_as_a_shell_would() {
    for (text, expected) in [
        ("polder why '1[7]' # it's a job", &["polder,why,1[7]"][..]),
        ("sudo polder init - 2>/dev/null | less", &["polder,init,-"]),
        ("$ polder a \\\n  'b > c'\npolder 0.1.0", &["polder,a,b > c"]),
        ("for it in a b; do\n  polder $it >$it\ndone", &["polder,a", "polder,b"]),
    ] {
        let found: Vec<_> = calls(text).into_iter().map(|(_, words)| words.join(",")).collect();
        assert_eq!(found, expected, "{text}");
    }
}
