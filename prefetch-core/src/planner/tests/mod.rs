//! The planner, driven as a manager drives it.

mod memory;
mod moves;
mod passes;
mod random;
mod rig;
