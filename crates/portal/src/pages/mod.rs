//! The pages for a browser. They only read, so the cookie that signs a user in is good for them
//! and not for the API.

mod views;

use std::io::Read;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::{AUTHORIZATION, COOKIE, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use maud::Markup;
use polder_jobs::{Desk, ErrorKind, Peek, Result};
use polder_web::kit::{SAFETY_HEADERS, html_response};

use crate::body::Refused;
use crate::caller::Person;
use crate::serve::Shared;

const COOKIE_NAME: &str = "polder_token";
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
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(map_response(|response: Response| async { (SAFETY_HEADERS, response) }))
}

async fn jobs(State(shared): Portal, headers: HeaderMap) -> Response {
    show(shared, &headers, |desk, user| {
        Ok(views::jobs(user, &desk.list(user, JOBS_SHOWN)?, desk.queue_state()))
    })
    .await
}

async fn job(State(shared): Portal, headers: HeaderMap, Path(id): Path<u64>) -> Response {
    show(shared, &headers, move |desk, user| Ok(views::job(user, &desk.status(user, id, true)?)))
        .await
}

async fn section(
    State(shared): Portal,
    headers: HeaderMap,
    Path((id, number)): Path<(u64, u32)>,
) -> Response {
    let page = move |desk: &Desk, user: &str| {
        let tail = Peek::Tail { path: String::new(), lines: LINES_SHOWN, follow: false };
        let (mut stream, mut bytes) = (desk.peek(user, id, number, &tail)?, Vec::new());
        // What came before a broken connection is still worth showing.
        let _ = stream.content.by_ref().take(MAX_TAIL_BYTES).read_to_end(&mut bytes);
        Ok(views::tail(user, id, number, LINES_SHOWN, &String::from_utf8_lossy(&bytes)))
    };
    show(shared, &headers, page).await
}

async fn show(
    shared: Arc<Shared>,
    headers: &HeaderMap,
    page: impl FnOnce(&Desk, &str) -> Result<Markup> + Send + 'static,
) -> Response {
    let texts = |name| headers.get_all(name).into_iter().filter_map(|it| it.to_str().ok());
    let mut cookies = texts(COOKIE).flat_map(|it| it.split(';'));
    let token = cookies.find_map(|it| it.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='));
    let proof =
        texts(AUTHORIZATION).next().map(str::to_owned).or(token.map(|it| format!("Bearer {it}")));
    let has_tried = proof.is_some();
    let outcome = match Person::proven_by(proof.unwrap_or_default(), shared.clone()).await {
        Ok(Person(caller)) => caller.asks(page).await,
        Err(refused) => Err(refused),
    };
    outcome.map_or_else(|refused| refusal(&shared, refused, has_tried), html_response)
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

async fn sign_in(State(shared): Portal, headers: HeaderMap, form: Bytes) -> Response {
    let token = form_urlencoded::parse(&form).find(|(key, _)| key == "token").unwrap_or_default().1;
    // Another site's form could sign a visitor in as its author.
    if headers.get("sec-fetch-site").is_some_and(|it| it == "cross-site") {
        return Redirect::to("/").into_response();
    }
    match Person::proven_by(format!("Bearer {}", token.trim()), shared.clone()).await {
        Ok(_) => go_home(&shared, token.trim()),
        Err(refused) => refusal(&shared, refused, true),
    }
}

async fn sign_out(State(shared): Portal) -> Response {
    go_home(&shared, "; Max-Age=0")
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
