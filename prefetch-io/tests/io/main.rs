//! Reads files that the tests write themselves.

mod bad_input;
mod files;
mod folders;
mod types;
