//! polder's loop, and the traits through which it sees and acts.

mod batch;

pub use batch::{Batch, BatchError, BatchErrorKind};
