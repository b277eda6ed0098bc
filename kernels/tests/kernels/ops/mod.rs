//! The column operations give what plain host code gives, whatever fits.

mod filter;
mod gather;
mod group;
mod join;
mod rig;
