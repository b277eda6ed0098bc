//! Makes several buffers from host memory at once.
//!
//! One buffer takes the manager's lock six times. Where many threads make small ones, they queue for
//! it, and the sleeps and wake-ups cost several times the work. Here a whole group takes it twice.

use std::mem::MaybeUninit;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::contents::SITE;
use super::{Allocation, Contents, Manager};
use crate::Result;
use crate::planner::Span;
use crate::resource::HostMemory;
use crate::settings::Key;
use crate::tier::{self, Frame};

type Source<'a> = &'a [MaybeUninit<u8>];

impl Allocation {
    /// The same as [`new`](Self::new) for a copy of each source.
    pub fn copies(
        manager: &Manager,
        stream: &Arc<CudaStream>,
        sources: &[Source<'_>],
    ) -> Result<Vec<Self>> {
        manager.enter(SITE, stream)?;
        let Some(frames) = frames_for(manager, sources) else {
            let copy = |&source: &Source<'_>| {
                Self::new(manager, stream, source.len(), Contents::Copy(source))
            };
            return sources.iter().map(copy).collect();
        };
        for (source, frame) in sources.iter().zip(&frames) {
            // SAFETY: the frame has room for the source, and nothing else uses it.
            unsafe { tier::fill(frame.start(), source) };
        }

        // Dropping these takes the lock, so they are declared before it.
        let mut made = Vec::with_capacity(sources.len());
        let mut state = manager.0.state.lock();
        for (source, frame) in sources.iter().zip(frames) {
            let (new, whole) =
                (Self::register(manager, &mut state, source.len()), Span::from(0..source.len()));
            new.save_page(&mut state, whole, frame);
            new.settle_on_host(&mut state, true);
            made.push(new);
        }
        manager.suggest(state, SITE, Key::Allocate, |planner, store| {
            made.iter().try_for_each(|new| planner.populate(new.id, store))
        })?;
        made.iter().for_each(|new| new.trace_start(true));
        Ok(made)
    }
}

/// A frame for each source, if each is one page and the host tier has them all to spare now.
fn frames_for(manager: &Manager, sources: &[Source<'_>]) -> Option<Vec<Arc<Frame>>> {
    let mut state = manager.0.state.lock();
    let tier = state.store.tier()?;
    let lens = sources.iter().map(|source| source.len());
    let are_pages = lens.clone().all(|len| (1..=tier.page_bytes()).contains(&len));
    if !are_pages || lens.clone().sum::<usize>() > tier.limit() / 32 {
        return None;
    }
    lens.map(|len| tier.lend(len).ok()).collect()
}
