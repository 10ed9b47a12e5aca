//! Keeps a wrong password from locking its account, which may be a person's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use polder_model::{CloudError, CloudErrorKind};
use polder_process::{read_small, replace_file};
use serde::{Deserialize, Serialize};

use super::clouds_yaml::secure_file;
use crate::driver::denied;
use crate::secret::MAX_CREDENTIALS_BYTES;

/// It triples with each refusal. Sites lock an account after about five in a row.
const FIRST_WAIT: Duration = Duration::from_secs(600);
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

pub struct LockoutGuard {
    /// Shares the last refusal with other commands, where this account may write it.
    file: PathBuf,
    refused: Mutex<Option<Refused>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Refused {
    /// The time and size of each file with credentials. They stand in for the password.
    stamps: Vec<(SystemTime, u64)>,
    message: String,
    at: SystemTime,
    wait: Duration,
}

impl LockoutGuard {
    pub fn new(state_dir: &Path, provider: &str) -> Self {
        Self { file: state_dir.join(format!("refused-{provider}.json")), refused: Mutex::default() }
    }

    /// Signs in, unless the password in these very files has lately been refused. Keystone also
    /// refuses a right one while its LDAP server is down, so it is tried again at last.
    pub fn sign_in<T>(
        &self,
        clouds_yaml: &Path,
        send: impl FnOnce() -> Result<T, CloudError>,
    ) -> Result<T, CloudError> {
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        let stamps = stamps(clouds_yaml);
        let stored = read_small(&self.file, MAX_CREDENTIALS_BYTES).ok();
        let stored = stored.and_then(|text| serde_json::from_slice(&text).ok());
        let known = refused.iter().chain(&stored).filter(|known| known.stamps == stamps);
        let last = known.max_by_key(|known| known.at);
        if let Some(last) = last.filter(|last| last.at.elapsed().is_ok_and(|age| age < last.wait)) {
            return Err(denied(last.message.clone()));
        }
        let wait = last.map_or(FIRST_WAIT, |last| last.wait.saturating_mul(3).min(LONGEST_WAIT));
        match send() {
            Err(error) if error.kind == CloudErrorKind::Denied => {
                let message = format!(
                    "{error}. To keep the account from being locked, polder waits before it tries again, unless you save that file anew"
                );
                let new = refused.insert(Refused { stamps, message, at: SystemTime::now(), wait });
                let _ = serde_json::to_vec(new).map(|text| replace_file(&self.file, &text));
                Err(denied(new.message.clone()))
            }
            outcome => outcome.inspect(|_| {
                *refused = None;
                let _ = fs::remove_file(&self.file);
            }),
        }
    }
}

fn stamps(clouds_yaml: &Path) -> Vec<(SystemTime, u64)> {
    let files = secure_file(clouds_yaml).into_iter().chain([clouds_yaml.into()]);
    let found = files.filter_map(|file| fs::metadata(file).ok());
    found.filter_map(|found| Some((found.modified().ok()?, found.len()))).collect()
}
