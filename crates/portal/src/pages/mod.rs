//! The pages for a browser. They only read, so the cookie that signs a user in is good for them
//! and not for the API.

mod log;
mod views;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, Request, State};
use axum::http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, SET_COOKIE, WWW_AUTHENTICATE,
};
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::middleware::{Next, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use maud::Markup;
use polder_jobs::{Error, ErrorKind, JobService, Peek, Result};
use polder_web::kit::{BadQuery, Pager, Query, SAFETY_HEADERS, html_response, script_response};

use self::log::Log;
use self::views::SignInForm;
use crate::body::{IDLE, Refused};
use crate::caller::{Caller, Person, Proof};
use crate::serve::Shared;
use crate::tokens::Hash;

const COOKIE_NAME: &str = "polder_session";
const MAX_FORM_BYTES: usize = 4096;
const JOBS_ON_A_PAGE: usize = 100;
/// A page offers these, and begins with the first.
const LOG_LINES: [usize; 3] = [100, 1000, 10_000];

type Portal = State<Arc<Shared>>;

pub fn router() -> Router<Arc<Shared>> {
    let home = || get(|| async { Redirect::to("/") });
    Router::new()
        .route("/", get(jobs))
        .route("/jobs", home())
        .route("/jobs/{job}", get(job))
        .route("/jobs/{job}/sections/{section}", get(section))
        .route("/page.js", get(|| async { script_response() }))
        .route("/sign-in", home().post(sign_in))
        .route("/sign-out", home().post(sign_out))
        .layer(map_response(|response: Response| async { (SAFETY_HEADERS, response) }))
}

/// Answers a browser that asks for a wrong address with a page, in place of the API's JSON or the
/// framework's bare status.
pub async fn refusals_as_pages(request: Request, next: Next) -> Response {
    let is_html = |value: &HeaderValue| value.as_bytes().starts_with(b"text/html");
    let wants_page = request.headers().get(ACCEPT).is_some_and(is_html)
        && !request.uri().path().starts_with("/v1/");
    let response = next.run(request).await;
    let (status, is_page) =
        (response.status(), response.headers().get(CONTENT_TYPE).is_some_and(is_html));
    if !wants_page || is_page || !status.is_client_error() {
        return response;
    }
    let page = views::refusal("the portal has no page at this address; your jobs are under Jobs");
    (status, SAFETY_HEADERS, html_response(page)).into_response()
}

fn invalid(BadQuery(cause): BadQuery) -> Error {
    ErrorKind::Invalid.saying(cause)
}

async fn jobs(State(shared): Portal, headers: HeaderMap, uri: Uri) -> Response {
    show(shared, &headers, &uri, |service, user, query| {
        let (mut ids, active) = (service.ids(user)?, service.active_jobs()?);
        ids.reverse();
        let pager = Pager::new(query, "from", ids.len(), JOBS_ON_A_PAGE).map_err(invalid)?;
        let listed = &ids[pager.range.clone()];
        // The totals also count the jobs that are under way on other pages.
        let is_elsewhere = |id: &u64| ids.contains(id) && !listed.contains(id);
        let others =
            service.reports(user, &Vec::from_iter(active.into_iter().filter(is_elsewhere)));
        Ok(views::jobs(
            user,
            &service.reports(user, listed),
            &others,
            &pager,
            service.queue_state(),
        ))
    })
    .await
}

async fn job(State(shared): Portal, headers: HeaderMap, uri: Uri, Path(id): Path<u64>) -> Response {
    show(shared, &headers, &uri, move |service, user, query| {
        views::job(user, &service.status(user, id, true)?, query).map_err(invalid)
    })
    .await
}

async fn section(
    State(shared): Portal,
    headers: HeaderMap,
    uri: Uri,
    Path((id, number)): Path<(u64, u32)>,
) -> Response {
    show(shared, &headers, &uri, move |service, user, query| {
        let [usual, .., most] = LOG_LINES;
        let lines = query.number("lines").map_err(invalid)?.unwrap_or(usual).clamp(1, most);
        // Each is read by itself, so that a long one cannot crowd out the other.
        let read = |path: &str| {
            let tail = Peek::Tail { path: path.into(), lines: lines as u32 + 1, follow: false };
            let mut stream = service.peek(user, id, number, &tail)?;
            Ok(Log::read(&mut stream.content, lines))
        };
        let logs = [("stderr", Ok(read("stderr")?)), ("stdout", read("stdout"))];
        Ok(views::logs(user, (id, number), query, lines, &logs))
    })
    .await
}

async fn show(
    shared: Arc<Shared>,
    headers: &HeaderMap,
    uri: &Uri,
    page: impl FnOnce(&JobService, &str, &Query) -> Result<Markup> + Send + 'static,
) -> Response {
    let query = Query::parse(uri.query());
    let header = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
    let has_tried = header.or(session(headers)).is_some();
    let proof = match (header, session(headers)) {
        (None, Some(secret)) => Proof::Session(secret.to_owned()),
        _ => Proof::Authorization(header.unwrap_or_default().to_owned()),
    };
    let outcome = match Caller::proven_by(proof, shared.clone()).await.and_then(Caller::in_person) {
        Ok(Person(caller)) => caller.asks(move |service, user| page(service, user, &query)).await,
        Err(refused) => Err(refused),
    };
    let form = SignInForm {
        next: own_address(uri.path_and_query().map_or("/", |address| address.as_str())),
        has_tried,
        may_have_session: is_from_another_site(headers),
    };
    outcome.map_or_else(|refused| refusal(&shared, refused, form), html_response)
}

fn session(headers: &HeaderMap) -> Option<&str> {
    let texts = headers.get_all(COOKIE).into_iter().filter_map(|it| it.to_str().ok());
    let mut cookies = texts.flat_map(|text| text.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

fn refusal(shared: &Shared, refused: Refused, form: SignInForm) -> Response {
    let error = refused.0.clone();
    let is_outside = matches!(error.kind, ErrorKind::SignedOut | ErrorKind::Forbidden);
    let page = if is_outside {
        views::sign_in(form, &error.message)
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
    let body = tokio::time::timeout(IDLE, to_bytes(form, MAX_FORM_BYTES)).await;
    let body = body.ok().and_then(|body| body.ok());
    let form = Query::parse(body.as_deref().map(String::from_utf8_lossy).as_deref());
    let next = own_address(form.text("next"));
    let begun = match body {
        Some(_) => begin_session(&shared, form.text("token")).await,
        None => {
            Err(ErrorKind::TooLarge.saying("that is too long for a token; paste it again").into())
        }
    };
    match begun {
        Ok(secret) => {
            session(&headers).inspect(|earlier| shared.sessions.end(earlier));
            set_cookie(&shared, &secret, next)
        }
        Err(refused) => {
            refusal(&shared, refused, SignInForm { next, has_tried: true, may_have_session: false })
        }
    }
}

/// Signing in leads only to the portal's own pages, whatever a link or a form says.
fn own_address(address: &str) -> &str {
    let is_plain = address.chars().all(|c| c.is_ascii_alphanumeric() || "/?=&".contains(c));
    let is_page = address.starts_with("/jobs/") || address.starts_with("/?");
    if is_plain && is_page { address } else { "/" }
}

async fn begin_session(shared: &Arc<Shared>, token: &str) -> Result<String, Refused> {
    let proof = Proof::Authorization(format!("Bearer {token}"));
    Caller::proven_by(proof, shared.clone()).await?.in_person()?;
    Ok(shared.sessions.begin(Hash::of(token), Instant::now())?)
}

async fn sign_out(State(shared): Portal, headers: HeaderMap) -> Response {
    if is_from_another_site(&headers) {
        return Redirect::to("/").into_response();
    }
    session(&headers).inspect(|secret| shared.sessions.end(secret));
    set_cookie(&shared, "; Max-Age=0", "/")
}

/// Such a form could sign a visitor in as its author. Another host of the same domain counts.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site")
}

fn set_cookie(shared: &Shared, value: &str, next: &str) -> Response {
    let is_secure = shared.config.certificate_file.is_some()
        || shared.config.url.as_ref().is_some_and(|it| it.starts_with("https:"));
    let cookie = format!(
        "{COOKIE_NAME}={value}; Path=/; HttpOnly; SameSite=Strict{}",
        if is_secure { "; Secure" } else { "" }
    );
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
