//! Gets credentials, keeps them for a while, and keeps them out of messages.

use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use polder_model::{CloudError, CloudErrorKind, SiteCommand, printable};
use polder_process::Runner;

use crate::driver::denied;

pub const MAX_CREDENTIALS_BYTES: u64 = 1 << 20;
/// Short, so that credentials that were replaced on disk need no restart.
const KEPT_FOR: Duration = Duration::from_secs(240);
const MAX_MESSAGE_CHARS: usize = 400;
/// No word of a message is this long, and every token and secret key is.
const SECRET_LENGTH: usize = 40;

/// It has no `Debug`, so that it cannot reach a log.
pub struct Cached<T>(Mutex<Option<(T, Instant)>>);

impl<T: Clone> Cached<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Credentials that have expired since they were fetched get one more try with new ones.
    pub fn with<R>(
        &self,
        fetch: impl Fn() -> Result<T, CloudError>,
        call: impl Fn(&T) -> Result<R, CloudError>,
    ) -> Result<R, CloudError> {
        self.renewed_on(CloudErrorKind::Denied, fetch, call)
    }

    /// The same for anything else that is kept, and that `refusal` shows to be out of date.
    pub fn renewed_on<R>(
        &self,
        refusal: CloudErrorKind,
        fetch: impl Fn() -> Result<T, CloudError>,
        call: impl Fn(&T) -> Result<R, CloudError>,
    ) -> Result<R, CloudError> {
        let get = |is_fresh: &dyn Fn(Instant) -> bool| {
            let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((credentials, _)) = kept.as_ref().filter(|(_, at)| is_fresh(*at)) {
                return Ok((credentials.clone(), false));
            }
            Ok((kept.insert((fetch()?, Instant::now())).0.clone(), true))
        };
        let began = Instant::now();
        let (credentials, are_new) = get(&|at| at.elapsed() < KEPT_FOR)?;
        match call(&credentials) {
            Err(error) if error.kind == refusal && !are_new => call(&get(&|at| at > began)?.0),
            outcome => outcome,
        }
    }
}

pub fn to_command(site: &SiteCommand) -> Command {
    let mut command = Command::new(&site.program);
    // The config refuses placeholders here.
    command.args(site.arguments.iter().flat_map(|argument| argument.fill(|_| Err(()))));
    command
}

/// What a command prints of credentials. That never appears in an error.
pub fn from_command(site: &SiteCommand, runner: &Runner) -> Result<String, CloudError> {
    let output =
        runner.run_guarded(&mut to_command(site)).map_err(|error| denied(error.message))?;
    if !output.status.success() {
        let program = site.program.display();
        return Err(denied(format!(
            "{program} gave no credentials ({}): {}",
            output.status, output.stderr
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// One short line, without the machine's name or anything that looks like a secret. A cloud or a
/// script may well echo what it was sent.
pub fn for_display(error: CloudError, machine: Option<&str>) -> CloudError {
    let message = machine.map_or(error.message.clone(), |name| error.message.replace(name, "NAME"));
    let is_of_token = |c: char| c.is_ascii_alphanumeric() || "+/=_-.%".contains(c);
    let hide = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_of_token(c));
        // Paths and URLs are long too, but seldom have many capitals among small letters.
        let count = |test: fn(&u8) -> bool| word.bytes().filter(test).count();
        let is_random =
            count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 6 >= word.len();
        if word.len() >= SECRET_LENGTH && is_random {
            piece.replacen(word, "[hidden]", 1)
        } else {
            piece.to_owned()
        }
    };
    let message: String = message.split_inclusive(|c| !is_of_token(c)).map(hide).collect();
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    CloudError { message: printable(&line).chars().take(MAX_MESSAGE_CHARS).collect(), ..error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_hidden_and_paths_are_not() {
        let path = "projects/physics-2027/global/images/worker-el9-20270101";
        let said = format!(
            "+ echo eyJhbGciOiJIUzI1NiJ9.eyJleHAiOjE4MDAwMDAwMDB9.Qm9ndXM >token\n\
             key=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY; '{path}' for w-1"
        );
        assert_eq!(
            for_display(denied(said), Some("w-1")).message,
            format!("+ echo [hidden] >token [hidden]; '{path}' for NAME")
        );
    }
}
