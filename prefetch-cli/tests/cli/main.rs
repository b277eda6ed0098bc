//! The `prefetch` binary, run as a user runs it, on the simulator.

mod bad_input;
mod budgets;
mod cholesky;
mod command;
mod datasets;
mod gpu_decoding;
mod managed;
mod old_driver;
mod output;
mod parquet_input;
mod published;
mod q3;
mod replay;
mod report;
mod rows;
mod stats;
mod urls;
mod verify;
