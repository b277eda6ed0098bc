//! The dynamic loader.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Error;

/// A shared object. It is never closed, so its symbols last as long as the process.
pub(crate) struct Library(*mut c_void);

impl Library {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(std::io::Error::from)?;
        // SAFETY: the path is a C string, and names the driver or a library that this crate built.
        loaded(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) }).map(Self)
    }

    pub fn symbol(&self, name: &CStr) -> Result<*mut c_void, Error> {
        // SAFETY: the handle is open, and the name is a C string.
        loaded(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }
}

fn loaded(address: *mut c_void) -> Result<*mut c_void, Error> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: a loader call has just failed on this thread, so `dlerror` returns a C string.
    let reason = unsafe { CStr::from_ptr(libc::dlerror()) };
    Err(Error::Load(reason.to_string_lossy().into_owned()))
}
