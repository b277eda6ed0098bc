//! Kernels: how they are given, and how a launch runs under watch.

mod closure;
mod compiled;
mod launch;
mod scan;
mod source;
mod trap;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;

pub use closure::Params;
pub use compiled::CompiledKernel;
pub use launch::Grid;
pub(crate) use launch::{Launch, ReadOnly};
pub(crate) use source::compile;
pub(crate) use trap::is_in_kernel;

/// The bytes of one argument.
type Argument = Box<[u8]>;
type Closure = dyn Fn(Grid, &[Argument]) + Send + Sync;

pub(crate) struct Kernel {
    pub name: Arc<str>,
    param_sizes: &'static [usize],
    body: Body,
}

enum Body {
    Closure(Box<Closure>),
    Compiled(&'static CompiledKernel),
}

/// A device's kernels. A name keeps its index, so a loaded function follows a later registration.
#[derive(Default)]
pub(crate) struct Kernels {
    indices: HashMap<Arc<str>, usize>,
    kernels: Vec<Arc<Kernel>>,
}

impl Kernels {
    /// Returns the kernel that had this name.
    pub fn register(&mut self, kernel: Kernel) -> Option<Arc<Kernel>> {
        let index = *self.indices.entry(kernel.name.clone()).or_insert(self.kernels.len());
        self.kernels.push(Arc::new(kernel));
        (index + 1 < self.kernels.len()).then(|| self.kernels.swap_remove(index))
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    pub fn get(&self, index: usize) -> Option<Arc<Kernel>> {
        self.kernels.get(index).cloned()
    }
}
