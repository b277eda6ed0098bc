//! The process's devices, by ordinal.
//!
//! An ordinal is never reused, so a stale handle cannot reach another test's device. The registry
//! does not own a device: its `Simulator` and its retained contexts do.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::{Gpu, Options};

type Shared = Arc<Mutex<Gpu>>;

static DEVICES: RwLock<BTreeMap<usize, Weak<Mutex<Gpu>>>> = RwLock::new(BTreeMap::new());
static COUNT: AtomicUsize = AtomicUsize::new(1);

pub(crate) fn count() -> usize {
    COUNT.load(Ordering::Relaxed)
}

pub(crate) fn add(options: Options) -> io::Result<Shared> {
    let ordinal = COUNT.fetch_add(1, Ordering::Relaxed);
    let gpu = Arc::new(Mutex::new(Gpu::new(ordinal, &options)?));
    let mut devices = DEVICES.write();
    devices.retain(|_, device| device.strong_count() > 0);
    devices.insert(ordinal, Arc::downgrade(&gpu));
    Ok(gpu)
}

/// Device 0 is made on first use, and lasts as long as the process.
pub(crate) fn zero() -> io::Result<Shared> {
    static ZERO: Mutex<Option<Shared>> = Mutex::new(None);
    match &mut *ZERO.lock() {
        Some(gpu) => Ok(gpu.clone()),
        slot => Ok(slot.insert(Arc::new(Mutex::new(Gpu::new(0, &Options::default())?))).clone()),
    }
}

pub(crate) fn get(ordinal: usize) -> Option<Shared> {
    match ordinal {
        0 => zero().ok(),
        _ => DEVICES.read().get(&ordinal)?.upgrade(),
    }
}
