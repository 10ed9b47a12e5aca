//! Who is asking, and whether they ask too much.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use axum::extract::{FromRequestParts, Request};
use axum::http::HeaderValue;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polder_jobs::{ErrorKind, JobService, Result, check_user, refuse};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::body::{Refused, blocking};
use crate::serve::Shared;
use crate::tokens::Hash;

/// For each user, and for each job's own token.
const REQUESTS_A_SECOND: f64 = 200.0;
const BURST: f64 = 1000.0;
const AT_ONCE: usize = 64;
/// Past this many callers, those who are idle are forgotten.
const REMEMBERED: usize = 10_000;

/// A user, or one of their jobs.
pub struct Caller {
    pub user: String,
    pub job: Option<u64>,
    shared: Arc<Shared>,
    turn: OwnedSemaphorePermit,
    /// Their submissions wait here, so that only one of them takes a place among everyone's.
    pub line: Arc<Semaphore>,
    /// The same for their large requests.
    memory_line: Arc<Semaphore>,
    memory: Vec<OwnedSemaphorePermit>,
}

pub enum Proof {
    /// That header's value.
    Authorization(String),
    /// The secret in a browser's cookie. Only the pages take it.
    Session(String),
}

/// Carries a caller from a layer to its route, since Kerberos accepts each proof only once.
#[derive(Clone)]
struct Proven(Arc<Mutex<Option<Caller>>>);

/// Kerberos's reply to the ticket in a request.
type Reply = Arc<OnceLock<Vec<u8>>>;

tokio::task_local! {
    static REPLY: Reply;
}

/// Sends Kerberos's reply with any answer. A client that asked for mutual authentication trusts
/// none without it.
pub async fn reply_to_ticket(request: Request, next: Next) -> Response {
    let reply = Reply::default();
    let mut response = REPLY.scope(reply.clone(), next.run(request)).await;
    let token = reply.get().filter(|token| !token.is_empty());
    let header = token.map(|token| format!("Negotiate {}", BASE64_STANDARD.encode(token)));
    if let Some(Ok(header)) = header.map(HeaderValue::try_from) {
        response.headers_mut().insert(WWW_AUTHENTICATE, header);
    }
    response
}

/// A user in person, and not a job's token.
pub struct Person(pub Caller);

#[derive(Default)]
pub struct Allowances(Mutex<HashMap<(String, Option<u64>), RateLimit>>);

#[derive(Clone)]
struct RateLimit {
    requests: f64,
    counted: Instant,
    turns: Arc<Semaphore>,
    line: Arc<Semaphore>,
    memory_line: Arc<Semaphore>,
}

impl Allowances {
    fn admit(
        &self,
        user: &str,
        job: Option<u64>,
        now: Instant,
    ) -> Result<(OwnedSemaphorePermit, RateLimit)> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() > REMEMBERED {
            all.retain(|_, it| {
                (now - it.counted).as_secs() < 10 || it.turns.available_permits() < AT_ONCE
            });
        }
        let fresh = || RateLimit {
            requests: BURST,
            counted: now,
            turns: Arc::new(Semaphore::new(AT_ONCE)),
            line: Arc::new(Semaphore::new(1)),
            memory_line: Arc::new(Semaphore::new(1)),
        };
        let allowance = all.entry((user.to_owned(), job)).or_insert_with(fresh);
        let earned = (now - allowance.counted).as_secs_f64() * REQUESTS_A_SECOND;
        (allowance.requests, allowance.counted) = ((allowance.requests + earned).min(BURST), now);
        match allowance.turns.clone().try_acquire_owned() {
            Ok(turn) if allowance.requests >= 1.0 => {
                allowance.requests -= 1.0;
                Ok((turn, allowance.clone()))
            }
            _ => refuse!(
                TooFast,
                "the limit is {REQUESTS_A_SECOND} requests a second and {AT_ONCE} at once; slow down"
            ),
        }
    }
}

impl Shared {
    fn identify(&self, proof: &Proof, reply: &Reply) -> Result<(String, Option<u64>)> {
        let (user, job) = match proof {
            Proof::Authorization(header) => self.authorized_by(header, reply)?,
            Proof::Session(secret) => {
                (self.tokens.user_of(&self.sessions.token_of(secret, Instant::now())?)?, None)
            }
        };
        if check_user(&user).is_err()
            || self.config.users.as_ref().is_some_and(|all| !all.contains(&user))
        {
            refuse!(Forbidden, "{user:?} may not use this portal; ask the administrator");
        }
        Ok((user, job))
    }

    fn authorized_by(&self, header: &str, reply: &Reply) -> Result<(String, Option<u64>)> {
        let (scheme, proof) = header.trim().split_once(' ').unwrap_or_default();
        Ok(match (&*scheme.to_lowercase(), &self.kerberos) {
            ("bearer", _) => match self.service.bearer_of(proof.trim()) {
                Some((user, job)) => (user, Some(job)),
                None => (self.tokens.user_of(&Hash::of(proof.trim()))?, None),
            },
            ("negotiate", Some(kerberos)) => {
                let token = BASE64_STANDARD.decode(proof.trim()).map_err(|error| error.to_string());
                let user = token.and_then(|token| kerberos.user_of(&token));
                let refusal =
                    |cause| ErrorKind::SignedOut.saying(format!("Kerberos refused you: {cause}"));
                let (user, token) = user.map_err(refusal)?;
                reply.get_or_init(|| token);
                (user, None)
            }
            (_, Some(_)) => refuse!(SignedOut, "sign in with a Kerberos ticket or a token"),
            (_, None) => {
                refuse!(SignedOut, "this portal takes only tokens; ask the administrator for one")
            }
        })
    }
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refused> {
        Self::of(parts, shared).await
    }
}

impl FromRequestParts<Arc<Shared>> for Person {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refused> {
        Caller::of(parts, shared).await?.in_person()
    }
}

impl Caller {
    /// Of a request to the API, which looks at no cookie.
    pub async fn of(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Refused> {
        let proven = parts.extensions.remove::<Proven>();
        if let Some(caller) = proven.and_then(|proven| proven.0.lock().ok()?.take()) {
            return Ok(caller);
        }
        let header = parts.headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        let proof = Proof::Authorization(header.unwrap_or_default().to_owned());
        Self::proven_by(proof, shared.clone()).await
    }

    pub fn hand_on(self, parts: &mut Parts) {
        parts.extensions.insert(Proven(Arc::new(Mutex::new(Some(self)))));
    }

    pub async fn proven_by(proof: Proof, shared: Arc<Shared>) -> Result<Self, Refused> {
        let reply = REPLY.try_with(Reply::clone).unwrap_or_default();
        blocking(move || {
            let (user, job) = shared.identify(&proof, &reply)?;
            let (turn, RateLimit { line, memory_line, .. }) =
                shared.allowances.admit(&user, job, Instant::now())?;
            Ok(Caller { user, job, shared, turn, line, memory_line, memory: Vec::new() })
        })
        .await
    }

    pub fn in_person(self) -> Result<Person, Refused> {
        self.check_reach(None)?;
        Ok(Person(self))
    }

    /// The memory stays theirs until the work is done, even if they hang up before.
    pub async fn wait_for_memory(&mut self, mib: u32) {
        self.memory.extend(self.memory_line.clone().acquire_owned().await);
        self.memory.extend(self.shared.memory_mib.clone().acquire_many_owned(mib).await);
    }

    /// A job's token reaches no other job.
    pub fn check_reach(&self, job: Option<u64>) -> Result<()> {
        if self.job.is_some() && self.job != job {
            refuse!(
                Forbidden,
                "a job's token is good only for scratch space and that job's outputs"
            );
        }
        Ok(())
    }

    pub async fn asks<T: Send + 'static>(
        self,
        work: impl FnOnce(&JobService, &str) -> Result<T> + Send + 'static,
    ) -> Result<T, Refused> {
        Ok(self.keeps_asking(work).await?.0)
    }

    /// Also gives the turn, for an answer that takes a while to send.
    pub async fn keeps_asking<T: Send + 'static>(
        self,
        work: impl FnOnce(&JobService, &str) -> Result<T> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit), Refused> {
        blocking(move || {
            let _memory = self.memory;
            Ok((work(&self.shared.service, &self.user)?, self.turn))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_caller_who_asks_too_much_slows_only_themselves() {
        let (allowances, now) = (Allowances::default(), Instant::now());
        let admitted =
            |user, now| std::iter::from_fn(|| allowances.admit(user, None, now).ok()).count();
        assert_eq!(admitted("a", now), 1000);
        assert_eq!(admitted("a", now + Duration::from_secs(1)), 200);
        let turns: Vec<_> = std::iter::from_fn(|| allowances.admit("b", None, now).ok()).collect();
        assert_eq!(turns.len(), 64);
    }
}
