//! The routes for jobs. Their doc comments are in the API's description.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use polder_jobs::{Accepted, Changed, JobList, JobReport, JobSpec, Numbers, Peek, Retry, Terms};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Content;
use crate::body::{Refused, Upload, streamed};
use crate::caller::{Caller, Person};
use crate::serve::Shared;

type Answer<T> = Result<Json<T>, Refused>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// How many of the newest. By default, all.
    count: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Detail {
    /// Whether to report each section too.
    sections: Option<bool>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    /// By default, all.
    pub sections: Option<Numbers>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetched {
    pub sections: Numbers,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Removal {
    /// Whether results that were never fetched may go too.
    force: Option<bool>,
}

/// Test a request without queueing anything
#[utoipa::path(post, path = "/v1/checks", request_body = JobSpec, responses((status = OK, body = Terms)))]
pub async fn check(Person(caller): Person, Json(spec): Json<JobSpec>) -> Answer<Terms> {
    caller.asks(move |service, user| service.check(user, &spec)).await.map(Json)
}

/// Send the directory of the job or retry that will have this key, as a .tar.gz
#[utoipa::path(
    put, path = "/v1/packages/{key}", params(("key" = String, Path)),
    request_body(content = Content, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT))
)]
pub async fn send_package(
    Person(caller): Person,
    Path(key): Path<String>,
    body: Body,
) -> Result<StatusCode, Refused> {
    let upload = Upload::new(body)?;
    let stored = caller.asks(move |service, user| {
        upload.read_by(|bytes, content| service.receive_package(user, &key, bytes, content))
    });
    stored.await.map(|()| StatusCode::NO_CONTENT)
}

/// Make a job of a package that was sent
#[utoipa::path(post, path = "/v1/jobs", request_body = JobSpec, responses((status = OK, body = Accepted)))]
pub async fn submit(
    State(shared): State<Arc<Shared>>,
    Person(caller): Person,
    Json(spec): Json<JobSpec>,
) -> Answer<Accepted> {
    let own_turn = caller.line.clone().acquire_owned().await;
    let is_crowded = shared.submissions.available_permits() == 0;
    let place_in_line = (own_turn, shared.submissions.clone().acquire_owned().await);
    let accepted = caller.asks(move |service, user| {
        let _place = place_in_line;
        service.accept(user, &spec, is_crowded).inspect(|job| {
            tracing::info!("job {} of {user}: {}", job.id, job.sections.in_words());
        })
    });
    accepted.await.map(Json)
}

/// List your jobs, oldest first
#[utoipa::path(get, path = "/v1/jobs", params(Listing), responses((status = OK, body = JobList)))]
pub async fn list(Person(caller): Person, Query(listing): Query<Listing>) -> Answer<JobList> {
    caller
        .asks(move |service, user| service.list(user, listing.count.unwrap_or(usize::MAX)))
        .await
        .map(|jobs| Json(JobList { jobs }))
}

/// Report on a job
#[utoipa::path(get, path = "/v1/jobs/{job}", params(("job" = u64, Path), Detail), responses((status = OK, body = JobReport)))]
pub async fn status(
    Person(caller): Person,
    Path(job): Path<u64>,
    Query(detail): Query<Detail>,
) -> Answer<JobReport> {
    caller
        .asks(move |service, user| service.status(user, job, detail.sections == Some(true)))
        .await
        .map(Json)
}

/// End a job's sections
#[utoipa::path(post, path = "/v1/jobs/{job}/kill", params(("job" = u64, Path)), request_body = Kill, responses((status = OK, body = Changed)))]
pub async fn kill(
    Person(caller): Person,
    Path(job): Path<u64>,
    Json(kill): Json<Kill>,
) -> Answer<Changed> {
    caller
        .asks(move |service, user| service.kill(user, job, kill.sections.as_ref()))
        .await
        .map(Json)
}

/// Run failed, killed and missing sections again
#[utoipa::path(post, path = "/v1/jobs/{job}/retry", params(("job" = u64, Path)), request_body = Retry, responses((status = OK, body = Changed)))]
pub async fn retry(
    Person(caller): Person,
    Path(job): Path<u64>,
    Json(retry): Json<Retry>,
) -> Answer<Changed> {
    caller.asks(move |service, user| service.retry(user, job, &retry)).await.map(Json)
}

/// Say that you have these archives; those of a job with `download_to` then leave scratch space
#[utoipa::path(post, path = "/v1/jobs/{job}/fetched", params(("job" = u64, Path)), request_body = Fetched, responses((status = NO_CONTENT)))]
pub async fn note_fetched(
    Person(caller): Person,
    Path(job): Path<u64>,
    Json(fetched): Json<Fetched>,
) -> Result<StatusCode, Refused> {
    let noted =
        caller.asks(move |service, user| service.note_fetched(user, job, &fetched.sections));
    noted.await.map(|()| StatusCode::NO_CONTENT)
}

/// Forget a job that has ended, and remove its archives from `scratch:jobs/JOB`
#[utoipa::path(delete, path = "/v1/jobs/{job}", params(("job" = u64, Path), Removal), responses((status = NO_CONTENT)))]
pub async fn remove(
    Person(caller): Person,
    Path(job): Path<u64>,
    Query(removal): Query<Removal>,
) -> Result<StatusCode, Refused> {
    let removed =
        caller.asks(move |service, user| service.remove(user, job, removal.force == Some(true)));
    removed.await.map(|()| StatusCode::NO_CONTENT)
}

/// Get a section's .tar.gz; the job's own token may too
#[utoipa::path(
    get, path = "/v1/jobs/{job}/sections/{section}/output", params(("job" = u64, Path), ("section" = u32, Path)),
    responses((status = OK, body = Content, content_type = "application/octet-stream"))
)]
pub async fn output(
    caller: Caller,
    Path((job, section)): Path<(u64, u32)>,
) -> Result<Response, Refused> {
    caller.check_reach(Some(job))?;
    let (download, turn) =
        caller.keeps_asking(move |service, user| service.output(user, job, section)).await?;
    Ok(streamed(download.content, Some(download.bytes), turn))
}

/// Run ls, tail, top or gdb on a section, and get what it prints as it comes
#[utoipa::path(
    post, path = "/v1/jobs/{job}/sections/{section}/peek", params(("job" = u64, Path), ("section" = u32, Path)),
    request_body = Peek, responses((status = OK, body = Content, content_type = "application/octet-stream"))
)]
pub async fn peek(
    Person(caller): Person,
    Path((job, section)): Path<(u64, u32)>,
    Json(peek): Json<Peek>,
) -> Result<Response, Refused> {
    let (stream, turn) =
        caller.keeps_asking(move |service, user| service.peek(user, job, section, &peek)).await?;
    Ok(streamed(stream.content, None, (stream.ender, turn)))
}
