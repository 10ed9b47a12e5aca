//! Tokens for users without Kerberos. Only their hashes are stored, a file for each.

use std::fs;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use polder_jobs::files::{
    FORMAT, check_owner, hex, make_private, names_in, random_hex, read_record, write_record,
};
use polder_jobs::{OnFile, Result, check_user, refuse};
use polder_model::{Seconds, Timestamp};
use polder_process::{Clock, SystemClock};
use serde::{Deserialize, Serialize};

const ID_CHARS: usize = 12;

pub struct Tokens {
    state_dir: PathBuf,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    format: u32,
    /// The start of its hash, which is no secret.
    pub id: String,
    pub user: String,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

/// What is kept in place of a secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Hash(String);

impl Hash {
    pub fn of(secret: &str) -> Self {
        Self(hex(digest(&SHA256, secret.as_bytes()).as_ref()))
    }
}

impl Tokens {
    pub fn new(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.to_owned() }
    }

    fn folder(&self) -> PathBuf {
        self.state_dir.join("tokens")
    }

    /// Gives the secret too, which cannot be had again.
    pub fn create(&self, user: &str, life: Seconds) -> Result<(Token, String)> {
        check_user(user)?;
        check_owner(&self.state_dir)?;
        make_private(&self.folder())?;
        let (secret, created_at) = (format!("polder_{}", random_hex(32)?), SystemClock.now());
        let Hash(hash) = Hash::of(&secret);
        let token = Token {
            format: FORMAT,
            id: hash[..ID_CHARS].into(),
            user: user.into(),
            created_at,
            expires_at: created_at + life,
        };
        write_record(&self.folder().join(hash), &token).map(|()| (token, secret))
    }

    pub fn list(&self) -> Result<Vec<Token>> {
        Ok(self.stored()?.into_iter().map(|(_, token)| token).collect())
    }

    /// Revokes one by its id, or all of a user's. The portal refuses them from its next request.
    pub fn revoke(&self, id_or_user: &str) -> Result<Vec<Token>> {
        let mut tokens = self.stored()?;
        tokens.retain(|(_, token)| token.id == id_or_user || token.user == id_or_user);
        if tokens.is_empty() {
            refuse!(
                NotFound,
                "no token has the id or user {id_or_user:?}; see `polder portal token list`"
            );
        }
        let remove = |(path, token): (PathBuf, Token)| {
            fs::remove_file(&path).on_file("remove", &path).map(|()| token)
        };
        tokens.into_iter().map(remove).collect()
    }

    pub(crate) fn user_of(&self, token: &Hash) -> Result<String> {
        match read_record::<Token>(&self.folder().join(&token.0))? {
            Some(token) if SystemClock.now() < token.expires_at => Ok(token.user),
            Some(_) => {
                refuse!(SignedOut, "your token has expired; ask the administrator for another")
            }
            None => refuse!(
                SignedOut,
                "your token is wrong or was revoked; ask the administrator for another"
            ),
        }
    }

    fn stored(&self) -> Result<Vec<(PathBuf, Token)>> {
        let mut tokens = Vec::new();
        for name in names_in(&self.folder())?.iter().filter(|name| !name.starts_with('.')) {
            let path = self.folder().join(name);
            tokens.extend(read_record::<Token>(&path)?.map(|token| (path, token)));
        }
        tokens.sort_by_key(|(_, token)| (token.user.clone(), token.created_at));
        Ok(tokens)
    }
}
