//! Follows every relative link to its file and heading.

use std::collections::BTreeMap;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::pages::{Page, assert_none, pages, root};

#[test]
fn every_relative_link_resolves() {
    let (mut faults, mut known) = (Vec::new(), BTreeMap::new());
    for page in pages() {
        for (line, event) in page.events() {
            let Event::Start(
                Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
            ) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            if file.contains(':') || link_type == LinkType::Email {
                continue;
            }
            let path =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_anchors = path.extension().is_some_and(|it| it == "md");
            if !root().join(&path).exists() {
                faults.push(format!("{}: {dest_url}: there is no such file", page.place(line)));
            } else if has_anchors && !anchor.is_empty() {
                let anchors =
                    known.entry(path.clone()).or_insert_with(|| anchors(&Page::read(path)));
                if !anchors.iter().any(|it| it == anchor) {
                    faults.push(format!("{}: {dest_url}: no such heading", page.place(line)));
                }
            }
        }
    }
    assert!(!known.is_empty(), "no link was followed");
    assert_none(faults);
}

/// As GitHub makes them from the headings, with a number after each repeat.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut repeats, mut heading) = (Vec::new(), BTreeMap::new(), String::new());
    for (_, event) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                let count = repeats.entry(anchor.clone()).and_modify(|it| *it += 1).or_insert(0);
                anchors.push(if *count == 0 { anchor } else { format!("{anchor}-{count}") });
            }
            _ => {}
        }
    }
    anchors
}
