//! polder's SQLite journal.
