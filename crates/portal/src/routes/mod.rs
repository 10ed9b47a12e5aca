//! The API. Its OpenAPI description is made from the same code as its routes.

mod jobs;
mod scratch;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Json, Router, middleware};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, ContentBuilder, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use self::jobs::{Fetched, Kill};
use crate::body::word_refusals;
use crate::caller::reply_to_ticket;
use crate::json;
pub use crate::json::MAX_SPEC_BYTES;
use crate::serve::Shared;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "polder portal",
        description = "Sectioned jobs and scratch space. To submit: choose a key, POST /v1/checks, \
            PUT /v1/packages/{key}, then POST /v1/jobs. Each of these may be repeated. A job's \
            request may have 64 MiB of JSON, and any other 4 MiB, with at most a million items in \
            a list. Each user may make 200 requests \
            a second, and 64 at once."
    ),
    components(schemas(polder_jobs::Error)),
    security(("token" = []), ("kerberos" = []))
)]
struct Api;

/// Stands for a body of raw bytes in the description.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Content(#[expect(dead_code)] Vec<u8>);

fn parts() -> (Router<Arc<Shared>>, openapi::OpenApi) {
    let (router, mut description) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(jobs::check))
        .routes(routes!(jobs::submit, jobs::list))
        .routes(routes!(jobs::send_package))
        .routes(routes!(jobs::status, jobs::remove))
        .routes(routes!(jobs::note_fetched))
        .routes(routes!(jobs::kill))
        .routes(routes!(jobs::retry))
        .routes(routes!(jobs::output))
        .routes(routes!(jobs::peek))
        .routes(routes!(scratch::info))
        .routes(routes!(scratch::entries))
        .routes(routes!(scratch::room))
        .routes(routes!(scratch::get, scratch::put, scratch::remove))
        .split_for_parts();
    let components = description.components.get_or_insert_default();
    for (name, scheme) in
        [("token", HttpAuthScheme::Bearer), ("kerberos", HttpAuthScheme::Negotiate)]
    {
        components.add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
    }
    let error = ContentBuilder::new().schema(Some(Ref::from_schema_name("Error"))).build();
    let refusal =
        ResponseBuilder::new().description("A refusal").content("application/json", error).build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    description.info.license = None;
    (router, description)
}

/// The OpenAPI document.
pub fn description() -> serde_json::Value {
    serde_json::to_value(parts().1).unwrap_or_default()
}

pub fn router(shared: Arc<Shared>) -> Router {
    let description = Json(description());
    parts()
        .0
        .route_layer(DefaultBodyLimit::max(MAX_SPEC_BYTES))
        .route_layer(middleware::from_fn_with_state(shared.clone(), json::bound))
        .route("/openapi.json", get(|| async { description }))
        .fallback(|| async { axum::http::StatusCode::NOT_FOUND })
        .layer(middleware::from_fn(word_refusals))
        .merge(crate::pages::router())
        .layer(middleware::from_fn(crate::pages::refusals_as_pages))
        .layer(middleware::from_fn(reply_to_ticket))
        .with_state(shared)
}
