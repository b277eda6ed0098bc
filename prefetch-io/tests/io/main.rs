//! Reads files that the tests write themselves.

mod bad_input;
mod files;
mod folders;
#[cfg(feature = "remote")]
mod remote;
mod sources;
mod types;
