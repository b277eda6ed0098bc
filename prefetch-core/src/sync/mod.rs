//! The locks and threads of the manager and its tiers.
//!
//! In this crate's own unit tests they are shuttle's, which lets those tests choose the order in
//! which threads run the very code that ships.

#[cfg(test)]
mod scheduled;

#[cfg(not(test))]
pub use std::thread;

#[cfg(not(test))]
pub use parking_lot::{Condvar, Mutex, MutexGuard};
#[cfg(test)]
pub use shuttle::thread;

#[cfg(test)]
pub use self::scheduled::{Condvar, Mutex, MutexGuard};
