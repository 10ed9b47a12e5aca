//! What is served where. Every route only reads.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use polder_journal::{ActionFilter, History};
use polder_model::Seconds;
use serde::Serialize;
use serde_json::json;

use crate::access::Connection;
use crate::board::{Actions, Shown};
use crate::kit::{BadQuery, Query, SAFETY_HEADERS, html_response, script_response};
use crate::subject::Subject;
use crate::{Board, Status, history_csv, metrics, pages, report};

const MAX_ACTIONS: usize = 1000;
/// These give only sums over the whole farm, and name no user, job or node.
const FOR_ANYONE: [&str; 5] = ["/metrics", "/healthz", "/report", "/history.csv", "/v1/history"];

pub(crate) struct HttpError(pub StatusCode, pub String);

impl From<String> for HttpError {
    fn from(cause: String) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }
}

impl From<BadQuery> for HttpError {
    fn from(BadQuery(cause): BadQuery) -> Self {
        Self(StatusCode::BAD_REQUEST, cause)
    }
}

/// One request, with all that it may look at.
pub(crate) struct PageRequest<'a> {
    pub board: &'a Board,
    pub shown: &'a Shown,
    pub query: Query,
    connection: Connection,
}

impl PageRequest<'_> {
    fn may_see_jobs(&self) -> bool {
        self.board.audience().includes(self.connection)
    }

    pub fn actions(&self, names: &[&str], most: u32) -> Result<Actions, HttpError> {
        let before = self.query.number("before")?.map(|id| id.try_into().unwrap_or(i64::MAX));
        let only_failed = match self.query.text("outcome") {
            "" => false,
            "failed" => true,
            _ => return Err(BadQuery("outcome can only be `failed`".into()).into()),
        };
        Ok(self.board.actions(ActionFilter { names, before, only_failed }, most)?)
    }

    pub fn span(&self) -> Result<Seconds, HttpError> {
        let span = Some(self.query.text("span")).filter(|it| !it.is_empty()).unwrap_or("1d");
        History::parse_span(span)
            .map_err(|it| HttpError(StatusCode::BAD_REQUEST, format!("span {it}")))
    }

    /// The batch system's word on a job.
    pub fn explain(&self, job: &str) -> Result<String, String> {
        let explain = self.board.explain.as_ref();
        let explain = explain.ok_or("the simulated farm has no single jobs to ask about")?;
        explain.try_lock().map_err(|_| "another job is being looked up; try again shortly")?(job)
    }
}

pub(crate) fn router(board: Arc<Board>, is_loopback: bool, connection: Connection) -> Router {
    Router::new().fallback(move |request: Request| async move {
        let request = request.map(drop);
        let answer =
            tokio::task::spawn_blocking(move || respond(&board, &request, is_loopback, connection));
        (
            SAFETY_HEADERS,
            answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()),
        )
    })
}

fn respond(
    board: &Board,
    request: &Request<()>,
    is_loopback: bool,
    connection: Connection,
) -> Response {
    let (path, shown) = (request.uri().path(), board.latest());
    let refuse = |status, cause: &str| Err(HttpError(status, cause.into()));
    let answer = match &shown {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "the dashboard only reads; use the polder command to change anything",
        ),
        _ if is_loopback && !names_this_host(request) => refuse(
            StatusCode::FORBIDDEN,
            "this dashboard answers only as localhost; have your proxy send that as the Host",
        ),
        _ if path == "/page.js" => Ok(script_response()),
        None => refuse(
            StatusCode::SERVICE_UNAVAILABLE,
            "polder's first cycle has not ended yet; try again shortly",
        ),
        _ if !FOR_ANYONE.contains(&path) && !board.audience().includes(connection) => refuse(
            StatusCode::FORBIDDEN,
            "the batch system does not show everyone all jobs, so neither does polder; connect from \
             polder's host as root, as polder's user, or as one of dashboard.readers in the config",
        ),
        Some(shown) => {
            let query = Query::parse(request.uri().query());
            route(path, &PageRequest { board, shown, query, connection })
        }
    };
    answer.unwrap_or_else(|HttpError(status, cause)| match path {
        _ if path.starts_with("/v1/") => {
            (status, as_json(&json!({ "error": cause }))).into_response()
        }
        "/metrics" | "/healthz" | "/history.csv" => (status, cause + "\n").into_response(),
        _ => (status, html_response(pages::refusal(&cause, path))).into_response(),
    })
}

/// Any web site can make its own name point at loopback, and then read what a browser finds there.
fn names_this_host(request: &Request<()>) -> bool {
    let Some(host) = request.headers().get(HOST) else { return true };
    let authority = host.to_str().ok().and_then(|it| it.parse::<axum::http::uri::Authority>().ok());
    authority.is_some_and(|it| {
        it.host().eq_ignore_ascii_case("localhost")
            || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn route(path: &str, visit: &PageRequest) -> Result<Response, HttpError> {
    let (board, shown) = (visit.board, visit.shown);
    let history = || Ok::<_, HttpError>(board.history(visit.span()?, shown)?);
    Ok(match path {
        "/" => html_response(pages::farm(visit)?),
        "/nodes" => html_response(pages::nodes(visit)?),
        "/node" => html_response(pages::node(visit)?),
        "/queue" => html_response(pages::queue(visit)?),
        "/shares" => html_response(pages::shares(visit)?),
        "/decisions" => html_response(pages::decisions(visit)?),
        "/history" => html_response(pages::history(visit)?),
        "/report" => {
            html_response(report(&history()?, &shown.policy.power, &shown.policy.cloud).page())
        }
        "/history.csv" => {
            ([(CONTENT_TYPE, "text/csv; charset=utf-8")], history_csv(&history()?)).into_response()
        }
        "/metrics" => ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::of(shown)).into_response(),
        "/healthz" => match shown.doubts() {
            doubts if doubts.is_empty() => "ok\n".into_response(),
            // A tool's complaint may quote a job.
            _ if !visit.may_see_jobs() => {
                return Err(HttpError(StatusCode::SERVICE_UNAVAILABLE, "the data is stale".into()));
            }
            doubts => return Err(HttpError(StatusCode::SERVICE_UNAVAILABLE, doubts.join("\n"))),
        },
        "/v1/status" => {
            let status =
                Status::new(shown.report.clone(), true, Some(&board.journal()?), shown.now());
            as_json(&status.map_err(|error| error.to_string())?)
        }
        "/v1/nodes" => as_json(
            &json!({ "nodes": shown.nodes, "stale": !shown.doubts().is_empty(), "seen_at": shown.report.seen_at }),
        ),
        "/v1/history" => as_json(&history()?),
        "/v1/actions" => {
            let most = visit.query.number("count")?.unwrap_or(100).min(MAX_ACTIONS) as u32;
            let names = match visit.query.text("node") {
                "" => Vec::new(),
                name => Subject::find(shown, name).names(),
            };
            as_json(&visit.actions(&names, most)?)
        }
        _ => {
            let known = "there is no such page; the API has /v1/status, /v1/nodes, /v1/actions and /v1/history";
            return Err(HttpError(StatusCode::NOT_FOUND, known.into()));
        }
    })
}

fn as_json(value: &impl Serialize) -> Response {
    axum::Json(value).into_response()
}
