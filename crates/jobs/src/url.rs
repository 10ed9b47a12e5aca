//! Destinations that workers write to themselves. The portal never contacts one.

use std::fs;
use std::path::Path;
use std::process::Command;

use polder_model::{Seconds, printable, shell_word};
use polder_process::{Runner, why_not_runnable};

use crate::files::{random_hex, write_atomically};
use crate::{OnFile, Result, UrlAccess, refuse};

pub const SCRIPT: &str = include_str!("scripts/url.sh");
/// What [`SCRIPT`] looks for in its folder.
pub const ACCESS_FILES: [&str; 2] = ["credential", "trust"];
const TOOLS: [(&str, &str); 3] = [("scp", "sftp"), ("https", "curl"), ("root", "xrdcp")];
const PROBE_TIMEOUT: Seconds = Seconds(60);

/// The scheme, the authority and the absolute folder, which is empty for the top.
fn parts(url: &str) -> (&str, &str, String) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    (
        scheme,
        authority,
        path.split('/').filter(|it| !it.is_empty()).flat_map(|it| ["/", it]).collect(),
    )
}

/// Three tools with three kinds of quoting get the URL, so it may hold nothing that needs any.
pub fn checked(url: &str) -> Result<String> {
    let (scheme, authority, folder) = parts(url);
    if !TOOLS.iter().any(|(known, _)| *known == scheme) {
        refuse!(
            Invalid,
            "{url:?} is not a URL that polder writes to; use scp://, https:// or root://"
        );
    }
    let only = |text: &str, others: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    if user.contains(':') {
        refuse!(Invalid, "a password in a URL would be seen by others; use --output-credential");
    }
    let is_plain =
        only(user, "._-") && only(host, ".-:[]") && only(&folder, "/._-+=,:@") && url.len() < 1024;
    let is_option = user.starts_with('-') || host.starts_with('-');
    if !is_plain || is_option || host.is_empty() || folder.split('/').any(|part| part == "..") {
        refuse!(
            Invalid,
            "{url:?} is not a plain URL; write SCHEME://[USER@]HOST[:PORT]/FULL/PATH, with only \
             letters, digits and . _ - + = , : @ in the path"
        );
    }
    Ok(url.trim_end_matches('/').to_owned())
}

/// The variables that [`SCRIPT`] needs.
pub fn settings(url: &str) -> String {
    let (scheme, authority, folder) = parts(url);
    let [scheme, authority, folder] = [scheme, authority, &folder].map(shell_word);
    format!("scheme={scheme} authority={authority} folder={folder} token=$mark-$(date +%s)-$$\n")
}

pub fn write_access(access: &UrlAccess, folder: &Path) -> Result<()> {
    for (name, text) in ACCESS_FILES.into_iter().zip([&access.credential, &access.trust]) {
        if let Some(text) = text {
            let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n") + "\n";
            write_atomically(&folder.join(name), text.as_bytes())?;
        }
    }
    Ok(())
}

/// Writes a small file to the URL and removes it again. It gives a warning if it cannot try.
pub fn probe_url(url: &str, access: &UrlAccess) -> Result<Option<String>> {
    let tool = TOOLS.iter().find(|(scheme, _)| *scheme == parts(url).0).map_or("", |it| it.1);
    if why_not_runnable(Path::new(tool)).is_some() {
        return Ok(Some(format!("{url} was not tested, since this machine has no {tool}")));
    }
    let folder = tempfile::tempdir().on_file("write to", &std::env::temp_dir())?;
    write_access(access, folder.path())?;
    fs::write(folder.path().join("probe"), "polder\n").on_file("write to", folder.path())?;
    let name = format!("polder-probe-{}", random_hex(6)?);
    let script = format!(
        "{SCRIPT}mark=probe\n{}send probe {name} && {{ drop {name} || true; }}",
        settings(url)
    );
    let runner =
        Runner { timeout: PROBE_TIMEOUT, max_output_bytes: 1 << 20, stop: Default::default() };
    let mut command = Command::new("/bin/sh");
    // A worker has no agent, so the test must not pass because of this one.
    command.args(["-c", &script]).current_dir(folder.path()).env_remove("SSH_AUTH_SOCK");
    let cause = match runner.run(&mut command) {
        Ok(output) if output.status.success() => return Ok(None),
        Ok(output) => output.stderr.split_whitespace().take(60).collect::<Vec<_>>().join(" "),
        Err(error) if error.kind != polder_process::CallErrorKind::TimedOut => error.message,
        Err(_) => format!("it gave no answer within {PROBE_TIMEOUT}"),
    };
    refuse!(
        Invalid,
        "cannot write to {url}: {}; check the URL, --output-credential and --output-trust",
        printable(&cause)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_urls_are_taken() {
        assert_eq!(
            parts(&checked("root://eos.test:1094//eos/a/").unwrap()),
            ("root", "eos.test:1094", "/eos/a".into())
        );
        for url in [
            "ftp://h/a",
            "scp://-oProxyCommand/a",
            "scp://-x@h/a",
            "scp://h/a b",
            "https://u:p@h/a",
            "https://h/a/../b",
            "scp://h/a\n!id",
            "https://h/$(id)",
            "scp:///a",
            "scp://h/~/a",
        ] {
            assert!(checked(url).is_err(), "{url:?}");
        }
    }
}
