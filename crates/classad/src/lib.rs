//! Parses, evaluates and matches HTCondor ClassAds.
//!
//! Nothing here reads a clock: `now`, in seconds since 1970, is an argument.
//!
//! ```
//! use polder_classad::{matches, read_ads};
//!
//! let text = "RequestCpus = 8\nRequirements = TARGET.Cpus >= RequestCpus\n\n\
//!             Cpus = 16\nRequirements = time() < 2000\n";
//! let ads = read_ads(text.as_bytes())?.ads;
//! assert!(matches(&ads[0], &ads[1], 1999));
//! assert!(!matches(&ads[0], &ads[1], 2000));
//! # Ok::<(), polder_classad::ReadError>(())
//! ```

mod ad;
mod budget;
mod eval;
mod expr;
mod functions;
mod matching;
mod name;
mod read;
mod syntax;
mod time;
mod value;

pub use ad::Ad;
pub use budget::Budget;
pub use expr::{Expr, Reference, Scope};
pub use matching::{FailedClause, MatchTable, Side, matches, refusals};
pub use read::{AdReader, Ads, Problem, ReadError, read_ads};
pub use syntax::{MAX_EXPRESSION_BYTES, MAX_NESTING, ParseError, quote};
pub use value::Value;
