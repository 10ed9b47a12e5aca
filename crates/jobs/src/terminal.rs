//! Makes a log that was written for a terminal readable without one.

use anstream::adapter::strip_str;

/// What a terminal would be left showing of one line: no colour codes, and of a progress bar only
/// its last state.
pub fn plain_line(line: &str) -> String {
    let mut states = line.rsplit('\r').map(|state| {
        let mut parts = state.split('\x08').map(|part| strip_str(part).to_string());
        let first = parts.next().unwrap_or_default();
        parts.fold(first, |mut shown, after_backspace| {
            shown.pop();
            shown + &after_backspace
        })
    });
    states.find(|state| !state.trim().is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_go_and_a_progress_bar_keeps_its_last_state() {
        for (line, shown) in [
            ("\x1b[1;31mError\x1b[0m:\té <b>", "Error:\té <b>"),
            (" 10%|█  |\r 90%|███|\r\x1b[K", " 90%|███|"),
            ("from DOS\r", "from DOS"),
            ("busy |\x08/\x08-\x08done", "busy done"),
            ("\x08\x1b]0;a title\x07text\x1b[", "text"),
        ] {
            assert_eq!(plain_line(line), shown);
        }
    }
}
