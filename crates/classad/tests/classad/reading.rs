//! The three forms of ads, as HTCondor prints them and as people save them.

use std::io::{BufReader, Read};

use polder_classad::{Ad, AdReader, ReadError, Value, read_ads};
use polder_lab::{Pool, live};
use proptest::prelude::*;

use crate::{NOW, ad, seeded};

const LONG: &str = r#"Cpus = 8
Path = "C:\dir \"x\" <é>\"
Start = Cpus > 1 && Owner =!= "bob"
Mixed = { 1.5,undefined,[ a = true ] }

Cpus = -1
"#;

const JSON: &str = r#"[
{
  "Cpus": 8,
  "Path": "C:\\dir \"x\" <é>\\",
  "Start": "\/Expr(Cpus > 1 && Owner isnt \"bob\")\/",
  "Mixed": [1.5, null, {"a": true}]
}
,
{ "Cpus": -1 }
]
"#;

const XML: &str = r#"<?xml version="1.0"?>
<!DOCTYPE classads SYSTEM "classads.dtd">
<classads>
<c>
    <a n="Cpus"><i>8</i></a>
    <a n="Path"><s>C:\\dir "x" &lt;\303\251&gt;\\</s></a>
    <a n="Start"><e>Cpus &gt; 1 &amp;&amp; Owner isnt "bob"</e></a>
    <a n="Mixed"><l><r>1.5E+00</r><un/><c><a n="a"><b v="t"/></a></c></l></a>
</c>
<c><a n="Cpus"><i>-1</i></a></c>
</classads>
"#;

fn expected() -> Vec<Ad> {
    let first = r#"Cpus = 8; Path = "C:\\dir \"x\" <é>\\"; Start = Cpus > 1 && Owner isnt "bob";
        Mixed = { 1.5, undefined, [ a = true ] }"#;
    vec![ad(first), ad("Cpus = -1")]
}

#[track_caller]
fn clean(bytes: impl AsRef<[u8]>) -> Vec<Ad> {
    let read = read_ads(bytes.as_ref()).expect("readable ads");
    assert_eq!(read.problems, []);
    read.ads
}

#[test]
fn every_form_gives_the_same_ads_however_it_was_saved() {
    for text in [LONG, JSON, XML] {
        let title = "\n\n-- Schedd: ap1 : <127.0.0.1:9618?... @ 12/25/26 10:00:00\n";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [text.into(), text.replace('\n', "\r\n"), format!("\u{feff}{text}")];
        for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(clean(bytes), expected());
        }
        assert_eq!(clean(format!("{title}{text}{title}{text}")), [expected(), expected()].concat());
    }
}

#[test]
fn long_lines_that_end_in_cr_alone_are_refused() {
    let path_first = "Path = \"C:\\\"\nCpus = 1\n";
    for text in [LONG, path_first, &format!("-- Schedd: a\n{JSON}"), &format!("# a\n{LONG}")] {
        let message = read_ads(text.replace('\n', "\r").as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with("line 1: the lines end in CR alone"), "{message}");
    }
    let mixed = read_ads(b"A = 1\nB = \"b\"\rC = 3\n").unwrap_err().to_string();
    assert!(mixed.starts_with("line 2: the lines end in CR alone"), "{mixed}");
    assert_eq!(clean("A = \"a\\\"\rB = 2\"\n"), [ad(r#"A = "a\"\rB = 2""#)]);
    assert_eq!(clean(JSON.replace('\n', "\r")), expected());
    assert_eq!(clean(XML.replace('\n', "\r")), expected());
}

#[test]
fn history_banners_and_json_lines_separate_ads() {
    let both = [ad("A = 1"), ad("A = 2")];
    assert_eq!(clean("A = 1\n*** Offset = 0 ClusterId = 1\nA = 2\n*** Offset = 9\n"), both);
    assert_eq!(clean("{\"A\": 1}\n{\"A\": 2}\n"), both);
}

#[test]
fn an_empty_answer_has_no_ads() {
    for text in [
        "",
        "\n",
        "[ ]",
        "[\n]\n[]",
        "<classads></classads>",
        "<classads/>",
        "-- Schedd: a",
        "All queues are empty\n",
    ] {
        assert_eq!(clean(text), [], "{text}");
    }
}

#[test]
fn cut_json_and_xml_are_never_a_shorter_list() {
    for text in [JSON, XML] {
        for length in 1..text.trim_end().len() {
            let result = read_ads(&text.as_bytes()[..length]);
            assert!(matches!(result, Err(ReadError::Truncated { .. })), "{length}: {result:?}");
        }
    }
}

#[test]
fn errors_name_the_line() {
    for (text, start) in [
        ("A = 1\n\nFailed to fetch ads\n", "line 3: \"Failed to fetch ads\" is not of the form"),
        ("-- Failed to fetch ads from: <127.0.0.1:9618>\n", "line 1: \"-- Failed to fetch"),
        ("[\n{\"A\": 1},\n{\n\"A\": 1 2}]", "line 4: invalid JSON"),
        ("[\n1]", "line 2: found `1` in place of a JSON object"),
        ("<classads>\n<c>\n<a n=\"A\"><i>1</s></a></c></classads>", "line 3: XML that is out of"),
        ("<html>\n", "line 1: unknown XML element <html>"),
    ] {
        let message = read_ads(text.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_faulty_attribute_is_an_error_in_an_otherwise_readable_ad() {
    for (text, line) in [(LONG, 3), (JSON, 5), (XML, 7)] {
        let read = read_ads(text.replace(" Owner ", " ) ").as_bytes()).unwrap();
        let mut ads = expected();
        ads[0].insert_value("Start", Value::Error);
        assert_eq!(read.ads, ads);
        let [problem] = &read.problems[..] else { panic!("{:?}", read.problems) };
        assert_eq!((problem.line, problem.attribute.as_str()), (line, "Start"));
    }
}

#[test]
fn a_string_that_looks_like_an_expression_stays_text() {
    let read = read_ads(br#"[{"Name": "/Expr(1)/"}]"#).unwrap();
    assert_eq!(read.ads, [ad(r#"Name = "/Expr(1)/""#)]);
    assert!(read.problems[0].cause.contains("read as text"));
}

#[test]
fn a_stream_keeps_only_the_named_attributes() {
    for (text, lines) in [(LONG, [1, 6]), (JSON, [2, 9]), (XML, [4, 10])] {
        let text = text.replace(" Owner ", " ) ");
        let mut reader =
            AdReader::new(BufReader::with_capacity(1, text.as_bytes())).keeping(["CPUS"]);
        for (kept, line) in ["Cpus = 8", "Cpus = -1"].into_iter().zip(lines) {
            assert_eq!((reader.next().unwrap().unwrap(), reader.line()), (ad(kept), line));
        }
        assert!(reader.next().is_none() && reader.take_problems().is_empty());
    }
}

#[test]
fn an_endless_ad_is_refused() {
    let mut reader = AdReader::new(BufReader::new(b"A = ".chain(std::io::repeat(b'x'))));
    assert!(matches!(reader.next(), Some(Err(ReadError::TooLarge { line: 1 }))));
    assert!(reader.next().is_none());
}

#[test]
fn equal_texts_share_one_expression() {
    let ads = clean("A = \"text\"\n\nB = \"text\"\n");
    let [a, b] =
        [(0, "A"), (1, "B")].map(|(at, name)| ads[at].get(name).unwrap().as_literal().unwrap());
    assert!(std::ptr::eq(a, b));
}

/// Gives one byte at a time.
struct Drips<'a>(&'a [u8]);

impl Read for Drips<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Only an object that arrives whole is read in place.
    #[test]
    fn json_reads_alike_whole_and_in_drips(damage in prop::option::of(any::<(usize, u8)>())) {
        let mut bytes = JSON.replace("null", "null], \"L\": [1, \"é\"], \"M\": [2").into_bytes();
        if let Some((place, byte)) = damage {
            let place = place % bytes.len();
            bytes[place] = byte;
        }
        let outcome = |input: &mut dyn Read| {
            let mut reader = AdReader::new(BufReader::new(input));
            format!("{:?} {:?}", reader.by_ref().collect::<Vec<_>>(), reader.take_problems())
        };
        prop_assert_eq!(outcome(&mut &bytes[..]), outcome(&mut Drips(&bytes)));
    }

    #[test]
    fn one_damaged_byte_loses_no_ad_silently(form in 0..2_usize, place: usize, byte: u8) {
        let mut bytes = [JSON, XML][form].as_bytes().to_vec();
        let place = place % bytes.len();
        bytes[place] = byte;
        if let Ok(read) = read_ads(&bytes) {
            prop_assert_eq!(read.ads.len(), 2);
        }
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_condor_q_gives_the_same_job_in_every_form() {
    live(|| {
        let pool = Pool::start("");
        pool.submit(
            "alice",
            r#"executable = /bin/true
            +Path = "C:\dir \"x\" <é> & /Expr(1)/ 'q'"
            +Lookalike = "/Expr(1)/"
            +Mixed = { 1.5, -2, 1e100, undefined, error, "a\b", [ a = true; b = a && !c ], {} }
            +Test = regexp("\d+<", Path) ? Mixed[0] : -Nothing
            +When = absTime("2020-01-02T03:04:05+01:00")
            queue 2"#,
        );
        let read =
            |form| read_ads(pool.run(&["condor_q", "-allusers", form]).as_bytes()).unwrap().ads;
        let long = read("-long");
        assert_eq!(
            long[0].eval("Path", None, NOW).as_str(),
            Some(r#"C:\dir "x" <é> & /Expr(1)/ 'q'"#)
        );
        for form in ["-json", "-xml"] {
            let ads = read(form);
            assert_eq!((ads.len(), ads[1].len()), (2, long[1].len()), "{form}");
            for (name, expr) in long[1].iter().filter(|it| it.0 != "ServerTime") {
                assert_eq!(ads[1].get(name), Some(expr), "{form} {name}");
            }
        }
    });
}
