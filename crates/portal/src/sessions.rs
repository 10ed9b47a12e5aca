//! The sessions of users who signed in to the pages. They are kept in memory, so a restart ends all.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use polder_jobs::files::random_hex;
use polder_jobs::{Result, refuse};

use crate::tokens::Hash;

const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// A page that updates itself is never idle.
const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// A further one ends the oldest, so that signing in cannot fill the memory.
const MAX_PER_TOKEN: usize = 16;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Hash, Session>>);

struct Session {
    token: Hash,
    began: Instant,
    used: Instant,
}

impl Session {
    fn is_live(&self, now: Instant) -> bool {
        now - self.began < LIFETIME && now - self.used < IDLE_TIMEOUT
    }
}

impl Sessions {
    fn all(&self) -> MutexGuard<'_, HashMap<Hash, Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the secret for the cookie.
    pub fn begin(&self, token: Hash, now: Instant) -> Result<String> {
        let (secret, mut all) = (random_hex(32)?, self.all());
        let others: Vec<_> =
            all.values().filter(|it| it.token == token).map(|it| it.began).collect();
        let oldest = others.iter().min().filter(|_| others.len() >= MAX_PER_TOKEN);
        all.retain(|_, it| it.is_live(now) && (it.token != token || Some(&it.began) != oldest));
        all.insert(Hash::of(&secret), Session { token, began: now, used: now });
        Ok(secret)
    }

    /// The token that a session was begun with, which may have been revoked since.
    pub fn token_of(&self, secret: &str, now: Instant) -> Result<Hash> {
        match self.all().get_mut(&Hash::of(secret)).filter(|session| session.is_live(now)) {
            Some(session) => {
                session.used = now;
                Ok(session.token.clone())
            }
            None => refuse!(SignedOut, "your session has ended; sign in again"),
        }
    }

    pub fn end(&self, secret: &str) {
        self.all().remove(&Hash::of(secret));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_when_it_is_idle_and_when_it_is_old() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let after = |minutes: u64| start + Duration::from_secs(60 * minutes);
        let [idle, busy] = [(); 2].map(|()| sessions.begin(Hash::of("token"), start).unwrap());
        assert!(sessions.token_of(&idle, after(29)).is_ok());
        assert!(sessions.token_of(&idle, after(59)).is_err());
        let last = (0..).step_by(20).find(|time| sessions.token_of(&busy, after(*time)).is_err());
        assert_eq!(last, Some(12 * 60));
    }

    #[test]
    fn signing_in_too_often_ends_only_ones_own_oldest_sessions() {
        let (sessions, start) = (Sessions::default(), Instant::now());
        let begin = |token, second| {
            sessions.begin(Hash::of(token), start + Duration::from_secs(second)).unwrap()
        };
        let other = begin("other", 0);
        let own: Vec<_> = (1..=20).map(|second| begin("own", second)).collect();
        let is_live = |secret: &String| sessions.token_of(secret, start).is_ok();
        assert!(is_live(&other));
        assert_eq!(own.iter().position(is_live), Some(4));
    }
}
