//! The parts that every page is made of, on the dashboard, in the portal and in reports.
//!
//! All text is escaped by the templates, so a name can never become markup.

mod chart;
mod query;
mod sheet;
mod table;
mod timeline;
mod units;

use axum::http::HeaderName;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::chart::{Chart, ChartKind, Series};
pub use self::query::{BadQuery, Query, address};
pub use self::sheet::{Cell, Figure, Section, Sheet, Table, figures};
pub use self::table::{Pager, table};
pub(crate) use self::timeline::{Lane, timeline};
pub use self::units::{Unit, moment};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("page.js");
/// Further details of a warning are folded away.
const DETAILS_IN_VIEW: usize = 5;

pub const SAFETY_HEADERS: [(HeaderName, &str); 3] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; \
         base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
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
    /// Where [`script_response`] is served. Without it, the page needs no other file.
    pub script: Option<&'a str>,
    /// After how many seconds the script brings the page up to date.
    pub update_s: Option<i64>,
}

impl Frame<'_> {
    pub fn around(self, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · polder" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                    @if let Some(script) = self.script { script type="module" src=(script) {} }
                }
                body {
                    @if !self.links.is_empty() { a.skip href="#content" { "Skip to the content" } }
                    header {
                        strong { "polder" }
                        nav aria-label="Pages" {
                            @for (address, name) in self.links {
                                a href=(address) aria-current=[(*name == self.title).then_some("page")] { (name) }
                            }
                        }
                        div.corner { @if let Some(corner) = self.corner { (corner) } }
                        @if self.update_s.is_some() { noscript.soft { "Reload the page to update it." } }
                    }
                    main #content tabindex="-1" data-update-s=[self.update_s] { (content) }
                }
            }
        }
    }
}

pub fn html_response(page: Markup) -> Response {
    Html(page.into_string()).into_response()
}

pub fn script_response() -> Response {
    ([(CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT).into_response()
}

/// A message that was written for a terminal, where a command stands between backticks.
pub fn prose(text: &str) -> Markup {
    let parts = Vec::from_iter(text.split('`'));
    html! { @for (position, part) in parts.iter().enumerate() {
        @if position % 2 == 0 { (part) }
        @else if position + 1 < parts.len() { code { (part) } }
        @else { "`" (part) }
    } }
}

pub fn warning(headline: &str, details: &[String]) -> Markup {
    let (first, rest) = details.split_at(details.len().min(DETAILS_IN_VIEW));
    let list =
        |details: &[String]| html! { ul { @for detail in details { li { (prose(detail)) } } } };
    html! {
        div.warning {
            strong { "⚠ " (headline) }
            @if !first.is_empty() { " " (list(first)) }
            @if !rest.is_empty() { details { summary { (rest.len()) " more" } (list(rest)) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_set_as_code_and_stays_text() {
        assert_eq!(prose("run `a <b>` or `c").into_string(), "run <code>a &lt;b&gt;</code> or `c");
    }

    #[test]
    fn a_warning_keeps_every_detail() {
        let details = Vec::from_iter((1..=12).map(|number| format!("fault {number}")));
        let shown = warning("Faults", &details).into_string();
        assert!(shown.contains("7 more") && shown.contains("fault 12"), "{shown}");
    }
}
