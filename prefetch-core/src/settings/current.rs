//! The switch that is in force: a manager's own, or else this thread's scoped one, or else the
//! process's. Reading it takes no lock.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Key, Settings, Switch};

/// No switch has these bits.
const UNREAD: u64 = u64::MAX;

static GLOBAL: AtomicU64 = AtomicU64::new(UNREAD);

thread_local! {
    static SCOPED: Cell<Option<Switch>> = const { Cell::new(None) };
}

impl Switch {
    /// The switch for this thread. The process's starts as `CUDF_PREFETCH` has it.
    pub fn current() -> Self {
        SCOPED.get().unwrap_or_else(|| Self::or_from_env(GLOBAL.load(Relaxed)))
    }

    /// Changes the process's switch in one step, as in `Switch::update(|s| s.with(Key::Debug))`.
    /// Managers that were built with a switch of their own keep that.
    pub fn update(change: impl Fn(Self) -> Self) {
        GLOBAL.update(Relaxed, Relaxed, |bits| change(Self::or_from_env(bits)).0);
    }

    /// Runs `body` with this in place of the process's switch, on this thread only, so that
    /// parallel tests do not disturb each other.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Option<Switch>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _restore = Restore(SCOPED.replace(Some(self)));
        body()
    }

    fn or_from_env(bits: u64) -> Self {
        if bits != UNREAD {
            return Self(bits);
        }
        // A bad setting is reported by whatever builds a manager.
        let switch = Settings::from_env().map_or_else(|_| Self::default(), Settings::switch);
        let _ = GLOBAL.compare_exchange(UNREAD, switch.0, Relaxed, Relaxed);
        switch
    }
}

/// A manager's own switch, if it was given one.
pub(crate) struct OwnSwitch(pub Option<Switch>);

impl OwnSwitch {
    pub fn has(&self, key: Key) -> bool {
        self.0.unwrap_or_else(Switch::current).has(key)
    }
}
