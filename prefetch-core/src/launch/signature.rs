//! Checks a launch's arguments against its kernel's parameters, which the driver takes on trust.

use std::panic::Location;

use cudarc::driver::sys::CUdeviceptr;

use super::Launch;
use super::arg::Arg;
use crate::driver::{self, simulator};
use crate::{Error, Result};

impl Launch<'_> {
    /// The simulator always knows the parameters, and the audit asks a driver that can tell.
    #[track_caller]
    pub(super) fn check_arguments(&self, is_audited: bool) -> Result<()> {
        let context = self.stream.get().context();
        let from_driver =
            is_audited.then(|| driver::parameter_sizes(context, self.function)).flatten();
        let mismatch = match from_driver {
            Some(sizes) => self.mismatch(&sizes).map(|what| format!("its kernel {what}")),
            None => simulator::signature(self.function, |name, sizes| {
                self.mismatch(sizes).map(|what| format!("kernel `{name}` {what}"))
            })
            .flatten(),
        };
        let Some(mismatch) = mismatch else { return Ok(()) };
        let (location, site) = (Location::caller(), self.site);
        Err(Error::InvalidArgument(format!("{location}: in `{site}`, {mismatch}")))
    }

    fn mismatch(&self, parameters: &[usize]) -> Option<String> {
        let given = self.slots.iter().map(|slot| match slot.arg {
            Arg::Value(_, size) => size,
            Arg::Table(pointers) => pointers.parameter_bytes(),
            _ => size_of::<CUdeviceptr>(),
        });
        if given.len() != parameters.len() {
            let (count, given) = (parameters.len(), given.collect::<Vec<_>>());
            return Some(format!(
                "has {count} parameters, of {parameters:?} bytes, but the launch passes {} arguments, \
                 of {given:?}; pass one for each",
                given.len()
            ));
        }
        let (index, (given, size)) =
            given.zip(parameters).enumerate().find(|(_, (a, b))| a != *b)?;
        Some(format!(
            "takes {size} bytes for argument {index} (counting from 0), but the launch passes {given}; \
             give the argument the parameter's type"
        ))
    }
}
