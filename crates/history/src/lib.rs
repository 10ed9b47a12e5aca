//! Reads finished jobs from traces and batch logs.
