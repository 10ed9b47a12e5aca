//! What a pattern will cost, judged before it is compiled. The engine's own limits leave out the
//! parts of a pattern that backtracks, and all the work between one backtrack and the next.

use fancy_regex::{Assertion, Expr};

/// Bytes of work to compile a character, a small class, and a class that spans Unicode's letters.
const CHARACTER: usize = 64;
const CLASS: usize = 512;
const WIDE_CLASS: usize = 48 << 10;

/// Counted repetition is taken as written out.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub parts: usize,
    pub bytes: usize,
    pub backtracks: bool,
}

impl Size {
    /// `None` if the pattern is faulty, or has a back-reference inside the group that it names.
    /// On such a reference the engine may panic.
    pub fn of(pattern: &str) -> Option<Self> {
        let mut walk = Walk::default();
        walk.add(&Expr::parse_tree(pattern).ok()?.expr, 1)?;
        Some(walk.size)
    }
}

#[derive(Default)]
struct Walk {
    size: Size,
    groups: usize,
    open_groups: Vec<usize>,
}

impl Walk {
    /// The engine's parser limits the depth.
    fn add(&mut self, expr: &Expr, times: usize) -> Option<()> {
        let (bytes, backtracks) = weigh(expr);
        self.size.parts = self.size.parts.saturating_add(times);
        self.size.bytes = self.size.bytes.saturating_add(times.saturating_mul(bytes));
        self.size.backtracks |= backtracks;
        match expr {
            Expr::Concat(parts) | Expr::Alt(parts) => {
                parts.iter().try_for_each(|part| self.add(part, times))
            }
            Expr::Group(inner) => {
                self.groups += 1;
                self.open_groups.push(self.groups);
                self.add(inner, times)?;
                self.open_groups.pop().map(drop)
            }
            Expr::LookAround(inner, _) | Expr::AtomicGroup(inner) => self.add(inner, times),
            Expr::Repeat { child, lo, hi, .. } => {
                let count = if *hi == usize::MAX { *lo } else { *lo.max(hi) };
                self.add(child, times.saturating_mul(count.max(1)))
            }
            Expr::Conditional { condition, true_branch, false_branch } => {
                [condition, true_branch, false_branch].iter().try_for_each(|it| self.add(it, times))
            }
            // To ignore case, the engine goes once through every character of a range.
            Expr::Delegate { inner, casei: true, .. }
                if !inner.is_ascii() || inner.contains('\\') =>
            {
                self.size.bytes = self.size.bytes.saturating_add(WIDE_CLASS);
                Some(())
            }
            Expr::Backref { group, .. } if self.open_groups.contains(group) => None,
            _ => Some(()),
        }
    }
}

/// The bytes for this part alone, and whether it needs the backtracking engine. That compiles what
/// lies between two such parts as a pattern of its own.
fn weigh(expr: &Expr) -> (usize, bool) {
    use Assertion::{EndLine, EndText, StartLine, StartText};
    match expr {
        Expr::Delegate { inner, .. } => {
            let is_wide = |escape: &&str| escape.starts_with(['w', 'W', 'p', 'P']);
            let wide = inner.split('\\').skip(1).filter(is_wide).count();
            (CLASS + WIDE_CLASS * wide, false)
        }
        Expr::Any { .. } => (CLASS, false),
        Expr::Assertion(StartText | EndText | StartLine { .. } | EndLine { .. })
        | Expr::Literal { .. } => (CHARACTER, false),
        Expr::Empty | Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) | Expr::Repeat { .. } => {
            (1, false)
        }
        _ => (CLASS * 8, true),
    }
}
