//! Reads files that the tests write themselves.

mod arrow;
mod bad_input;
mod card;
mod decoders;
mod drift;
mod files;
mod folders;
mod ipc;
mod memory;
mod partitions;
mod patterns;
mod prune;
#[cfg(feature = "remote")]
mod remote;
mod samples;
mod scan;
mod sources;
mod table_formats;
mod types;
