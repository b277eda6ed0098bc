//! What every kind of memory must do. It runs over all three on the simulator, and with
//! `PREFETCH_TEST_DEVICE=gpu` over `spill` and `device` on a real GPU.

mod arrays;
mod audit;
mod budget;
mod chunks;
mod columns;
mod compression;
mod control;
mod graphs;
mod guards;
mod hints;
mod launch_sites;
mod model;
mod pointers;
#[path = "../rig/mod.rs"]
mod rig;
mod room;
mod sites;
mod stencils;
mod streams;
mod threads;
mod tiers;
mod undeclared_writes;
mod unwritten;
