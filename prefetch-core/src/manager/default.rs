//! A manager for each device, for code that is handed a context or a stream and no more.

use std::sync::Arc;

use cudarc::driver::CudaContext;
use parking_lot::Mutex;

use super::Manager;
use crate::Result;

/// At most one for each context.
static DEFAULTS: Mutex<Vec<Manager>> = Mutex::new(Vec::new());

impl Manager {
    /// The default manager of the GPU of `context`. Unless one was [set](Self::set_default), the
    /// first call builds it from the environment's settings. It lives until it is replaced.
    ///
    /// # Errors
    /// Those of [`ManagerBuilder::build`](super::ManagerBuilder::build).
    pub fn default_for(context: &Arc<CudaContext>) -> Result<Self> {
        let mut defaults = DEFAULTS.lock();
        if let Some(manager) = defaults.iter().find(|manager| manager.context() == context) {
            return Ok(manager.clone());
        }
        let manager = Self::builder(context).build()?;
        defaults.push(manager.clone());
        Ok(manager)
    }

    /// Makes this the default manager of its GPU, and returns the one that was. Columns stay with
    /// the manager that made them.
    pub fn set_default(&self) -> Option<Self> {
        let mut defaults = DEFAULTS.lock();
        let former = defaults.iter().position(|manager| manager.context() == self.context());
        defaults.push(self.clone());
        former.map(|index| defaults.swap_remove(index))
    }
}
