//! The pages for a browser. They only read, so the cookie that signs a user in is good for them
//! and not for the API.

mod views;

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use maud::Markup;
use polder_jobs::{ErrorKind, JobService, Peek, Result};
use polder_web::kit::{SAFETY_HEADERS, html_response};

use crate::body::{IDLE, Refused};
use crate::caller::{Caller, Person, Proof};
use crate::serve::Shared;
use crate::tokens::Hash;

const COOKIE_NAME: &str = "polder_session";
const MAX_FORM_BYTES: usize = 4096;
const JOBS_SHOWN: usize = 100;
const LINES_SHOWN: u32 = 100;
const MAX_TAIL_BYTES: u64 = 256 << 10;

type Portal = State<Arc<Shared>>;

pub fn router() -> Router<Arc<Shared>> {
    Router::new()
        .route("/", get(jobs))
        .route("/jobs/{job}", get(job))
        .route("/jobs/{job}/sections/{section}", get(section))
        .route("/sign-in", post(sign_in))
        .route("/sign-out", post(sign_out))
        .layer(map_response(|response: Response| async { (SAFETY_HEADERS, response) }))
}

async fn jobs(State(shared): Portal, headers: HeaderMap) -> Response {
    show(shared, &headers, |service, user| {
        Ok(views::jobs(user, &service.list(user, JOBS_SHOWN)?, service.queue_state()))
    })
    .await
}

async fn job(State(shared): Portal, headers: HeaderMap, Path(id): Path<u64>) -> Response {
    show(shared, &headers, move |service, user| {
        Ok(views::job(user, &service.status(user, id, true)?))
    })
    .await
}

async fn section(
    State(shared): Portal,
    headers: HeaderMap,
    Path((id, number)): Path<(u64, u32)>,
) -> Response {
    let page = move |service: &JobService, user: &str| {
        let tail = Peek::Tail { path: String::new(), lines: LINES_SHOWN, follow: false };
        let (mut stream, mut bytes) = (service.peek(user, id, number, &tail)?, Vec::new());
        // What came before a broken connection is still worth showing.
        let _ = stream.content.by_ref().take(MAX_TAIL_BYTES).read_to_end(&mut bytes);
        Ok(views::tail(user, id, number, LINES_SHOWN, &String::from_utf8_lossy(&bytes)))
    };
    show(shared, &headers, page).await
}

async fn show(
    shared: Arc<Shared>,
    headers: &HeaderMap,
    page: impl FnOnce(&JobService, &str) -> Result<Markup> + Send + 'static,
) -> Response {
    let header = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    let has_tried = header.or(session(headers)).is_some();
    let proof = match (header, session(headers)) {
        (None, Some(secret)) => Proof::Session(secret.to_owned()),
        _ => Proof::Authorization(header.unwrap_or_default().to_owned()),
    };
    let outcome = match Caller::proven_by(proof, shared.clone()).await.and_then(Caller::in_person) {
        Ok(Person(caller)) => caller.asks(page).await,
        Err(refused) => Err(refused),
    };
    outcome.map_or_else(|refused| refusal(&shared, refused, has_tried), html_response)
}

fn session(headers: &HeaderMap) -> Option<&str> {
    let texts = headers.get_all(COOKIE).into_iter().filter_map(|it| it.to_str().ok());
    let mut cookies = texts.flat_map(|text| text.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

fn refusal(shared: &Shared, refused: Refused, has_tried: bool) -> Response {
    let error = refused.0.clone();
    let is_outside = matches!(error.kind, ErrorKind::SignedOut | ErrorKind::Forbidden);
    let page = if is_outside {
        views::sign_in(has_tried.then_some(&error.message))
    } else {
        views::refusal(&error.message)
    };
    let mut response = (refused.into_response().status(), html_response(page)).into_response();
    // A browser that has a ticket answers this by itself. Any other shows the form.
    let challenge = if shared.kerberos.is_some() { "Negotiate" } else { "Bearer" };
    if error.kind == ErrorKind::SignedOut {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response
}

async fn sign_in(State(shared): Portal, headers: HeaderMap, form: Body) -> Response {
    if is_from_another_site(&headers) {
        return Redirect::to("/").into_response();
    }
    match begin_session(&shared, form).await {
        Ok(secret) => {
            session(&headers).inspect(|earlier| shared.sessions.end(earlier));
            go_home(&shared, &secret)
        }
        Err(refused) => refusal(&shared, refused, true),
    }
}

async fn begin_session(shared: &Arc<Shared>, form: Body) -> Result<String, Refused> {
    let Ok(Ok(form)) = tokio::time::timeout(IDLE, to_bytes(form, MAX_FORM_BYTES)).await else {
        return Err(ErrorKind::TooLarge
            .saying("that is too long for a token; paste it again")
            .into());
    };
    let token = form_urlencoded::parse(&form).find(|(key, _)| key == "token").unwrap_or_default().1;
    let proof = Proof::Authorization(format!("Bearer {}", token.trim()));
    Caller::proven_by(proof, shared.clone()).await?.in_person()?;
    Ok(shared.sessions.begin(Hash::of(token.trim()), Instant::now())?)
}

async fn sign_out(State(shared): Portal, headers: HeaderMap) -> Response {
    if is_from_another_site(&headers) {
        return Redirect::to("/").into_response();
    }
    session(&headers).inspect(|secret| shared.sessions.end(secret));
    go_home(&shared, "; Max-Age=0")
}

/// Such a form could sign a visitor in as its author. Another host of the same domain counts.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site")
}

fn go_home(shared: &Shared, value: &str) -> Response {
    let is_secure = shared.config.certificate_file.is_some()
        || shared.config.url.as_ref().is_some_and(|it| it.starts_with("https:"));
    let cookie = format!(
        "{COOKIE_NAME}={value}; Path=/; HttpOnly; SameSite=Strict{}",
        if is_secure { "; Secure" } else { "" }
    );
    ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}
