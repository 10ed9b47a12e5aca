//! The parts that every page is made of, on the dashboard, in the portal and in reports.
//!
//! All text is escaped by the templates, so a name can never become markup.

mod chart;
mod sheet;
mod units;

use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::chart::{Chart, Series};
pub use self::sheet::{Cell, Figure, Section, Sheet, Table, figures};
pub use self::units::{Unit, moment};

const STYLE: &str = include_str!("style.css");

pub const SAFETY_HEADERS: [(HeaderName, &str); 3] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'",
    ),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (CACHE_CONTROL, "no-store"),
];

/// What surrounds a page's content.
#[derive(Default)]
pub struct Frame<'a> {
    pub title: &'a str,
    /// Each one's address and name. The one named like the page is marked.
    pub links: &'a [(&'a str, &'a str)],
    /// At the right of the top bar.
    pub corner: Option<Markup>,
    /// After how many seconds the browser loads it again.
    pub refresh_s: Option<i64>,
}

impl Frame<'_> {
    /// A whole document that needs no other file.
    pub fn around(self, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if let Some(seconds) = self.refresh_s { meta http-equiv="refresh" content=(seconds); }
                    title { (self.title) " · polder" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        strong { "polder" }
                        nav {
                            @for (address, name) in self.links {
                                a href=(address) aria-current=[(*name == self.title).then_some("page")] { (name) }
                            }
                        }
                        div.corner { @if let Some(corner) = self.corner { (corner) } }
                    }
                    main { (content) }
                }
            }
        }
    }
}

pub fn html_response(page: Markup) -> Response {
    Html(page.into_string()).into_response()
}

/// A link with one parameter, whose value may be any text.
pub fn address(path: &str, key: &str, value: &str) -> String {
    format!(
        "{path}?{key}={}",
        form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>()
    )
}

/// Wide content scrolls by itself, so that a phone's page does not.
pub fn table(header: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" {
            table {
                thead { tr { @for name in header {
                    @if let Some(name) = name.strip_prefix('#') { th.number { (name) } } @else { th { (name) } }
                } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn warning(headline: &str, details: &[String]) -> Markup {
    html! {
        div.warning role="alert" {
            strong { "⚠ " (headline) }
            @if !details.is_empty() { ul { @for detail in details.iter().take(10) { li { (detail) } } } }
        }
    }
}
