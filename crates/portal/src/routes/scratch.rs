//! The routes for scratch space, which a job's own token may use too.

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use polder_jobs::{Entry, EntryList, ScratchInfo};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Content;
use crate::body::{Refused, Upload, streamed, wants_text};
use crate::caller::Caller;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Place {
    /// From the top of your space.
    path: String,
    /// Whether to take in all that is below a folder.
    recursive: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OneFile {
    /// From the top of your space.
    path: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Planned {
    path: String,
    bytes: u64,
}

/// Report your quota, and how much of it is used
#[utoipa::path(get, path = "/v1/scratch", responses((status = OK, body = ScratchInfo)))]
pub async fn info(caller: Caller) -> Result<Json<ScratchInfo>, Refused> {
    caller.asks(|service, user| service.scratch().info(user)).await.map(Json)
}

/// List a folder; with `Accept: text/plain`, as a path on each line
#[utoipa::path(get, path = "/v1/scratch/entries", params(Place), responses((status = OK, body = EntryList)))]
pub async fn entries(
    caller: Caller,
    headers: HeaderMap,
    Query(place): Query<Place>,
) -> Result<Response, Refused> {
    let entries = caller
        .asks(move |service, user| {
            service.scratch().entries(user, &place.path, place.recursive == Some(true))
        })
        .await?;
    let line =
        |entry: &Entry| format!("{}{}\n", entry.path, if entry.is_folder { "/" } else { "" });
    Ok(match wants_text(&headers) {
        true => entries.iter().map(line).collect::<String>().into_response(),
        false => Json(EntryList { entries }).into_response(),
    })
}

/// Test whether a file could be stored, before sending it
#[utoipa::path(get, path = "/v1/scratch/room", params(Planned), responses((status = NO_CONTENT)))]
pub async fn room(caller: Caller, Query(file): Query<Planned>) -> Result<StatusCode, Refused> {
    caller
        .asks(move |service, user| service.scratch().check_put(user, &file.path, file.bytes))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Get a file
#[utoipa::path(
    get, path = "/v1/scratch/file", params(OneFile),
    responses((status = OK, body = Content, content_type = "application/octet-stream"))
)]
pub async fn get(caller: Caller, Query(place): Query<OneFile>) -> Result<Response, Refused> {
    let (download, turn) =
        caller.keeps_asking(move |service, user| service.scratch().get(user, &place.path)).await?;
    Ok(streamed(download.content, Some(download.bytes), turn))
}

/// Store a file, whole or not at all
#[utoipa::path(
    put, path = "/v1/scratch/file", params(OneFile),
    request_body(content = Content, content_type = "application/octet-stream"),
    responses((status = NO_CONTENT))
)]
pub async fn put(
    caller: Caller,
    Query(place): Query<OneFile>,
    body: Body,
) -> Result<StatusCode, Refused> {
    let upload = Upload::new(body)?;
    let stored = caller.asks(move |service, user| {
        upload.read_by(|bytes, content| service.scratch().put(user, &place.path, bytes, content))
    });
    stored.await.map(|()| StatusCode::NO_CONTENT)
}

/// Remove a file or a folder
#[utoipa::path(delete, path = "/v1/scratch/file", params(Place), responses((status = NO_CONTENT)))]
pub async fn remove(caller: Caller, Query(place): Query<Place>) -> Result<StatusCode, Refused> {
    caller
        .asks(move |service, user| {
            service.scratch().remove(user, &place.path, place.recursive == Some(true))
        })
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
