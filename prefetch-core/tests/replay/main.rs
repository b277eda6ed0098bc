//! Traces through the public API: reading them, and what each policy loads when they are replayed.

mod loops;
mod patterns;
mod program;
mod ratios;
mod reading;
mod reference;
mod replaying;
