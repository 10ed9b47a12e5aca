//! The user and password for a management controller.

use std::env;

use polder_model::Bmc;
use polder_process::read_small;

const MAX_PASSWORD_FILE_BYTES: u64 = 4096;

/// It has no `Debug`, so that it cannot reach a log.
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// Read for each order, so that a new password needs no restart.
    pub fn read(bmc: &Bmc) -> Result<Self, String> {
        let user = bmc.user.clone().ok_or("bmc.user is not set")?;
        let (text, source) = match (&bmc.password_file, &bmc.password_env) {
            (Some(path), _) => {
                let bytes = read_small(path, MAX_PASSWORD_FILE_BYTES)?;
                (encoding_rs::UTF_8.decode(&bytes).0.into_owned(), path.display().to_string())
            }
            (None, Some(name)) => {
                let text = env::var(name)
                    .map_err(|_| format!("the environment variable {name} is not set"))?;
                (text, format!("the environment variable {name}"))
            }
            (None, None) => return Err("bmc.password_file is not set".into()),
        };
        let password = text.trim_end_matches(['\r', '\n']);
        if password.is_empty() || password.contains(char::is_control) {
            return Err(format!("{source} must hold the password alone, on one line"));
        }
        Ok(Self { user, password: password.to_owned() })
    }
}
