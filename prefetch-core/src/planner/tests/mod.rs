//! The planner, driven as a manager drives it.

mod compression;
mod memory;
mod moves;
mod passes;
mod random;
mod rig;
mod stencil;
