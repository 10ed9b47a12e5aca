//! Regular expressions.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use fancy_regex::{Captures, Regex, RegexBuilder};
use foldhash::HashMap;

use super::pattern_size::Size;
use super::{Caller, Function, Returned, boolean, eager, exceptional, text_of, text_or};
use crate::eval::{BYTES_PER_STEP, Val};

pub(super) const FUNCTIONS: &[Function] = &[
    eager("regexp", 2..=3, regexp),
    eager("regexpMember", 2..=3, regexp_member),
    eager("regexps", 3..=4, |c, v| substitute(c, v, "")),
    eager("replace", 3..=4, |c, v| substitute(c, v, "f")),
    eager("replaceAll", 3..=4, |c, v| substitute(c, v, "fg")),
];

const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_BACKTRACKS: usize = 100_000;
/// The engine does not tell how often it backtracked. So a pattern is first tried with this limit,
/// and only one that needs more pays for the full one.
const FEW_BACKTRACKS: usize = 500;
const STEPS_FOR_MANY_BACKTRACKS: usize = 500_000;
const STEPS_TO_COMPILE: usize = 5_000;
/// A large pattern gets fewer backtracks, since each may go through all its parts.
const MAX_PARTS_TRIED: usize = 100_000_000;
/// The cache is emptied when the costs of its patterns add up to this.
const MAX_CACHED_COST: usize = 32 << 20;

fn regexp<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    exceptional(values).or_else(|| {
        boolean(any_match(c, text_of(values[0])?, text_or(values, 2, "")?, [text_of(values[1])?])?)
    })
}

fn regexp_member<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>]) -> Returned<'a> {
    if let Some(value) = exceptional(values) {
        return Some(value);
    }
    let (Val::Str(pattern), Val::List(list)) = (values[0], values[1]) else { return None };
    let regex = compile(c, pattern, text_or(values, 2, "")?);
    let mut otherwise = Val::Bool(false);
    for item in list.items {
        match c.eval(item) {
            Val::Undefined => otherwise = Val::Undefined,
            Val::Str(text) => {
                // HTCondor takes a faulty pattern for one that matches nothing, but only here.
                if regex.as_ref().and_then(|it| is_match(c, it, text)) == Some(true) {
                    return boolean(true);
                }
            }
            _ => return None,
        }
    }
    Some(otherwise)
}

pub(super) fn any_match<'t>(
    c: &mut Caller,
    pattern: &str,
    options: &str,
    texts: impl IntoIterator<Item = &'t str>,
) -> Option<bool> {
    let regex = compile(c, pattern, options)?;
    texts.into_iter().try_fold(false, |found, text| Some(found || is_match(c, &regex, text)?))
}

fn is_match(c: &mut Caller, pattern: &Pattern, text: &str) -> Option<bool> {
    c.afford(text.len().saturating_mul(pattern.work_per_byte))?;
    pattern.search(c, |regex| regex.is_match(text).ok())
}

/// The option `f` keeps the text around a match, and `g` goes on past the first match.
fn substitute<'a>(c: &mut Caller<'_, 'a>, values: &[Val<'a>], implied: &str) -> Returned<'a> {
    if let Some(value) = exceptional(values) {
        return Some(value);
    }
    let (text, template) = (text_of(values[1])?, text_of(values[2])?);
    let options = [text_or(values, 3, "")?, implied].concat();
    let pattern = compile(c, text_of(values[0])?, &options)?;
    c.afford(text.len().saturating_mul(pattern.work_per_byte))?;
    let (keeps_rest, repeats) = (options.contains('f'), options.contains('g'));
    let (mut result, mut copied, mut from) = (String::new(), 0, 0);
    while from <= text.len() {
        let found = pattern.search(c, |regex| regex.captures_from_pos(text, from).ok())?;
        let Some(groups) = found else { break };
        let whole = groups.get(0)?;
        c.afford(template.len() + text.len() - from)?;
        result += if keeps_rest { text.get(copied..whole.start())? } else { "" };
        expand(c, template, &groups, &mut result)?;
        copied = whole.end();
        let next = text[copied..].chars().next().map_or(1, char::len_utf8);
        from = copied + if whole.range().is_empty() { next } else { 0 };
        if !repeats {
            break;
        }
    }
    result += if keeps_rest { &text[copied..] } else { "" };
    c.string(&result)
}

/// Appends the template with `\0` to `\9` replaced. A group past the last that matched is an error.
fn expand(c: &mut Caller, template: &str, groups: &Captures, out: &mut String) -> Option<()> {
    let last = (0..groups.len()).rfind(|it| groups.get(*it).is_some())?;
    let mut pieces = template.split('\\');
    out.extend(pieces.next());
    for piece in pieces {
        match piece.chars().next().and_then(|it| it.to_digit(10)).map(|it| it as usize) {
            Some(index) if index > last => return None,
            Some(index) => {
                let group = groups.get(index).map_or("", |it| it.as_str());
                c.afford(group.len())?;
                out.extend([group, &piece[1..]]);
            }
            None => out.extend(["\\", piece]),
        }
    }
    Some(())
}

fn compile(c: &mut Caller, pattern: &str, options: &str) -> Option<Rc<Pattern>> {
    thread_local! {
        static CACHE: RefCell<Cache> = RefCell::default();
    }
    let flags: String = "imsx".chars().filter(|c| options.contains(*c)).collect();
    let source = if flags.is_empty() { pattern.into() } else { format!("(?{flags}){pattern}") };
    // Counted even when cached, so that a result never depends on what was evaluated before.
    let cost = cost(pattern);
    c.afford(cost)?;
    CACHE.with_borrow_mut(|cache| {
        if let Some((bytes, known)) = cache.patterns.get(&source) {
            c.afford(*bytes)?;
            c.evaluator.waive((cost + bytes - source.len()) / BYTES_PER_STEP);
            return known.clone();
        }
        c.evaluator.surcharge(STEPS_TO_COMPILE).then_some(())?;
        let size = Size::of(&source);
        let bytes = size.map_or(0, |it| it.bytes.saturating_sub(cost));
        c.afford(bytes)?;
        if cache.cost > MAX_CACHED_COST {
            *cache = Cache::default();
        }
        let compiled = size.and_then(|size| Pattern::new(&source, size)).map(Rc::new);
        cache.cost += cost + bytes;
        cache.patterns.insert(source, (bytes, compiled.clone()));
        compiled
    })
}

struct Pattern {
    with_few_backtracks: Regex,
    with_many: OnceCell<Option<Regex>>,
    max_backtracks: usize,
    work_per_byte: usize,
}

impl Pattern {
    fn new(source: &str, size: Size) -> Option<Self> {
        let max_backtracks = MAX_BACKTRACKS.min(MAX_PARTS_TRIED / size.parts);
        Some(Self {
            with_few_backtracks: build(source, FEW_BACKTRACKS.min(max_backtracks))?,
            with_many: OnceCell::new(),
            max_backtracks,
            work_per_byte: if size.backtracks { size.parts } else { 1 },
        })
    }

    /// `search` gives `None` if the engine reached its limit.
    fn search<T>(&self, c: &mut Caller, search: impl Fn(&Regex) -> Option<T>) -> Option<T> {
        let found = search(&self.with_few_backtracks).or_else(|| {
            c.evaluator.surcharge(STEPS_FOR_MANY_BACKTRACKS).then_some(())?;
            let source = self.with_few_backtracks.as_str();
            search(self.with_many.get_or_init(|| build(source, self.max_backtracks)).as_ref()?)
        });
        if found.is_none() {
            c.evaluator.give_up();
        }
        found
    }
}

fn build(source: &str, max_backtracks: usize) -> Option<Regex> {
    let mut builder = RegexBuilder::new(source);
    builder.backtrack_limit(max_backtracks).delegate_size_limit(MAX_COMPILED_BYTES).build().ok()
}

#[derive(Default)]
struct Cache {
    /// Each with what its size adds to its cost.
    patterns: HashMap<String, (usize, Option<Rc<Pattern>>)>,
    cost: usize,
}

/// The least that one use of a pattern counts as, in bytes of work. It pays for parsing it.
fn cost(pattern: &str) -> usize {
    let refers_back =
        pattern.split('\\').skip(1).any(|it| it.starts_with(|it| "123456789kg".contains(it)));
    let is_costly = pattern.contains('{') || pattern.contains("(?") || refers_back;
    pattern.len() * 64 + if is_costly { 1 << 16 } else { 1 << 11 }
}
