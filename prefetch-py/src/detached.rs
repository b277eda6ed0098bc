//! Values whose destructors may wait.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::process;

use pyo3::Python;

/// It is dropped without the GIL. A forked child leaks it, since its threads are the parent's.
pub struct Detached<T: Send> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T: Send> Detached<T> {
    pub fn new(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }

    pub fn is_forked(&self) -> bool {
        self.process != process::id()
    }
}

impl<T: Send> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        if !self.is_forked() {
            // SAFETY: it is not used again.
            let value = unsafe { ManuallyDrop::take(&mut self.value) };
            Python::try_attach(|py| py.detach(|| drop(value)));
        }
    }
}
