//! Parquet decoded on the GPU, against arrow-rs. These run on the simulator, or with
//! `PREFETCH_TEST_DEVICE=gpu` on a GPU, where they leave out managed memory.

mod arrays;
mod budget;
mod card;
mod conversions;
mod cufile;
#[path = "../io/memory/cufile_stand_in.rs"]
mod cufile_stand_in;
mod damage;
mod datasets;
mod fallback;
mod files;
mod formats;
mod int96;
mod old_writers;
mod pages;
