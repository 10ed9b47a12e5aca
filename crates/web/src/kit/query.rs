//! The parameters in a page's address, and the links that change them.

use std::collections::BTreeMap;

use maud::{Markup, html};

#[derive(Clone, Default)]
pub struct Query(BTreeMap<String, String>);

/// What is wrong with a parameter, in words.
#[derive(Debug)]
pub struct BadQuery(pub String);

impl Query {
    pub fn parse(query: Option<&str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    /// Empty if it is not given.
    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", |value| value.trim())
    }

    pub fn number(&self, key: &str) -> Result<Option<usize>, BadQuery> {
        let given = Some(self.text(key)).filter(|value| !value.is_empty());
        let refusal = |_| BadQuery(format!("{key} must be a whole number"));
        given.map(str::parse).transpose().map_err(refusal)
    }

    /// A link to the same page with these parameters changed. An empty value removes one.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let mut all = BTreeMap::from_iter(self.0.iter().map(|(key, value)| (&**key, &**value)));
        all.extend(changes.iter().copied());
        all.retain(|_, value| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish())
    }

    /// A row of links that set `key`, each given as its value and its name. Choosing one goes back
    /// to the start of a list, and keeps the row on the screen.
    pub fn choices<V: AsRef<str>, N: AsRef<str>>(
        &self,
        key: &str,
        chosen: &str,
        choices: impl IntoIterator<Item = (V, N)>,
    ) -> Markup {
        html! { nav.choices id=(key) aria-label=(key) { @for (value, name) in choices {
            @let link = self.with(&[(key, value.as_ref()), ("from", ""), ("before", "")]);
            a href={ (link) "#" (key) } aria-current=[(value.as_ref() == chosen).then_some("true")] { (name.as_ref()) }
        } } }
    }
}

/// A link to another page, with one parameter whose value may be any text.
pub fn address(path: &str, key: &str, value: &str) -> String {
    format!("{path}{}", Query::default().with(&[(key, value)]))
}
