//! Tables, and the links that page through a long one.

use std::ops::Range;

use maud::{Markup, html};
use polder_model::with_thousands;

use super::{BadQuery, Query};

/// A `#` before a name marks a column of numbers. On a phone each row becomes a card, in which the
/// style sheet labels the cells. A row with a `data-key` keeps its identity when the page updates.
pub fn table(header: &[&'static str], rows: Markup) -> Markup {
    let label = |(column, name): (usize, &&str)| match name.trim_start_matches('#') {
        "" => String::new(),
        name => format!("--label{column}:\"{name} \";"),
    };
    let labels: String = header.iter().enumerate().map(label).collect();
    html! { div.scroll.cards data-key=(header.concat()) style=(labels) { (grid(header, rows)) } }
}

pub(super) fn grid(header: &[&str], rows: Markup) -> Markup {
    html! { table {
        thead { tr { @for name in header {
            @if let Some(name) = name.strip_prefix('#') { th.number { (name) } } @else { th { (name) } }
        } } }
        tbody { (rows) }
    } }
}

/// The part of a long list that one page shows.
pub struct Pager<'a> {
    query: &'a Query,
    /// The parameter that says where the part begins.
    key: &'static str,
    total: usize,
    most: usize,
    pub range: Range<usize>,
}

impl<'a> Pager<'a> {
    /// A list may shrink while its page is open, so a place past the end stands for the last part.
    pub fn new(
        query: &'a Query,
        key: &'static str,
        total: usize,
        most: usize,
    ) -> Result<Self, BadQuery> {
        let from = query.number(key)?.unwrap_or(0);
        let from = if from < total { from } else { total.saturating_sub(1) / most * most };
        Ok(Self { query, key, total, most, range: from..total.min(from + most) })
    }

    /// Puts the links above and below a list that does not fit on one page.
    pub fn around(&self, list: Markup) -> Markup {
        let Self { key, total, most, range: Range { start, end }, .. } = *self;
        let number = |number: usize| with_thousands(&number.to_string());
        let link = |from: usize| format!("{}#{key}", self.query.with(&[(key, &from.to_string())]));
        let links = |id: Option<&str>| {
            html! { @if end - start < total { p.pager id=[id] {
                span { (number(start + 1)) " to " (number(end)) " of " (number(total)) }
                @if start > 0 { a rel="prev" href=(link(start.saturating_sub(most))) { "Previous" } }
                @if end < total { a rel="next" href=(link(end)) { "Next" } }
            } } }
        };
        html! { (links(Some(key))) (list) (links(None)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_says_what_it_shows_and_links_to_the_rest() {
        let shown = |query, total| {
            let query = Query::parse(Some(query));
            let pager = Pager::new(&query, "from", total, 200).unwrap();
            (pager.range.clone(), pager.around(html! {}).into_string())
        };
        assert_eq!(shown("", 200), (0..200, String::new()));
        assert_eq!(shown("from=7", 0), (0..0, String::new()));
        assert_eq!(shown("from=18446744073709551615", 401).0, 400..401);
        let (range, links) = shown("q=a%26b&from=200", 1001);
        assert_eq!(range, 200..400);
        for part in ["201 to 400 of 1,001", "?from=0&amp;q=a%26b", "?from=400&amp;q=a%26b"] {
            assert!(links.contains(part), "{links}");
        }
    }
}
