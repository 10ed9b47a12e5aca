//! The user and password for a management controller.

use std::env;

use polder_model::Bmc;
use polder_process::{password_in, read_password};

/// It has no `Debug`, so that it cannot reach a log.
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// Read for each order, so that a new password needs no restart.
    pub fn read(bmc: &Bmc) -> Result<Self, String> {
        let user = bmc.user.clone().ok_or("bmc.user is not set")?;
        let password = match (&bmc.password_file, &bmc.password_env) {
            (Some(path), _) => read_password(path)?,
            (None, Some(name)) => {
                let source = format!("the environment variable {name}");
                password_in(&env::var(name).map_err(|_| format!("{source} is not set"))?, source)?
            }
            (None, None) => return Err("bmc.password_file is not set".into()),
        };
        Ok(Self { user, password })
    }
}
