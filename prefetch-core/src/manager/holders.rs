//! Who has pins, and who is waiting for room, in what order. No CUDA, and no lock of its own.
//!
//! A launch pins all that it needs or nothing, and unpins by itself, so launches cannot deadlock.
//! Guards can: two threads may each hold one and wait for the other's room.

use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slotmap::SlotMap;

use crate::Bytes;
use crate::label::Label;
use crate::sync::thread::{self, Thread, ThreadId};

/// How long later callers stay behind a waiter while no hold older than its wait ends. After that it
/// is evidently waiting for one that lasts, whose thread may in turn be waiting for them.
const GRACE: Duration = Duration::from_secs(1);
/// The most columns that a message names for one kind of hold of one thread.
const NAMED: usize = 3;

slotmap::new_key_type! {
    pub struct HolderId;
}

/// Room that is held between calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Guard,
    SpillLock,
    Reservation,
    Graph,
    Exposure(&'static Location<'static>),
}

pub struct Holder {
    pub purpose: Purpose,
    pub label: Option<Arc<Label>>,
    pub bytes: usize,
    thread: Thread,
    since: u64,
}

impl Holder {
    pub fn is_on(&self, label: &Arc<Label>) -> bool {
        self.label.as_ref().is_some_and(|own| Arc::ptr_eq(own, label))
    }

    /// The thread that is expected to end it. Nobody waits for a graph or an exposed column.
    fn thread(&self) -> Option<ThreadId> {
        let lasts = matches!(self.purpose, Purpose::Graph | Purpose::Exposure(_));
        (!lasts).then(|| self.thread.id())
    }

    fn noun(&self) -> &'static str {
        match self.purpose {
            Purpose::Guard => "guard",
            Purpose::SpillLock => "spill lock",
            Purpose::Reservation => "reservation",
            Purpose::Graph => "captured column",
            Purpose::Exposure(_) => "exposed column",
        }
    }
}

struct Waiter {
    thread: ThreadId,
    since: u64,
    grace: Instant,
    is_asleep: bool,
}

#[derive(Default)]
pub(super) struct Holders {
    /// The calls in progress, which unpin before they return.
    pub calls: usize,
    pub held: SlotMap<HolderId, Holder>,
    /// Oldest first.
    line: Vec<Waiter>,
    events: u64,
}

impl Holders {
    pub fn add(&mut self, purpose: Purpose, label: Option<Arc<Label>>, bytes: usize) -> HolderId {
        self.events += 1;
        let (thread, since) = (thread::current(), self.events);
        self.held.insert(Holder { purpose, label, bytes, thread, since })
    }

    pub fn remove(&mut self, id: HolderId) -> Option<Holder> {
        let holder = self.held.remove(id)?;
        for waiter in self.line.iter_mut().filter(|waiter| waiter.since > holder.since) {
            waiter.grace = Instant::now() + GRACE;
        }
        Some(holder)
    }

    /// Drops the holds on a buffer that is being freed.
    pub fn forget(&mut self, label: &Arc<Label>) {
        self.held.retain(|_, holder| !holder.is_on(label));
    }

    /// Takes up to `bytes` out of this thread's reservations, and returns how many it got.
    pub fn draw(&mut self, bytes: usize) -> usize {
        let is_mine = |holder: &&mut Holder| {
            holder.purpose == Purpose::Reservation && holder.thread.id() == thread::current().id()
        };
        self.held.values_mut().filter(is_mine).fold(0, |drawn, reservation| {
            let share = reservation.bytes.min(bytes - drawn);
            reservation.bytes -= share;
            drawn + share
        })
    }

    /// Until when this thread must let others go first. One that holds room goes at once, since they
    /// may be waiting for it to finish.
    #[inline]
    pub fn behind_until(&self) -> Option<Instant> {
        self.line.first()?;
        let me = thread::current().id();
        let ahead = self.line.iter().take_while(|waiter| waiter.thread != me);
        let until = ahead.map(|waiter| waiter.grace).max()?;
        let holds = self.held.values().any(|holder| holder.thread() == Some(me));
        (!holds && until > Instant::now()).then_some(until)
    }

    /// Notes that this thread is about to sleep. It keeps any place that it has in the line.
    pub fn fall_asleep(&mut self) {
        let thread = thread::current().id();
        match self.line.iter_mut().find(|waiter| waiter.thread == thread) {
            Some(waiter) => waiter.is_asleep = true,
            None => {
                self.events += 1;
                let (since, grace) = (self.events, Instant::now() + GRACE);
                self.line.push(Waiter { thread, since, grace, is_asleep: true });
            }
        }
    }

    /// Notes that the waiters are about to be signalled, after which they count as running.
    pub fn wake(&mut self) {
        self.line.iter_mut().for_each(|waiter| waiter.is_asleep = false);
    }

    pub fn waiting(&self) -> usize {
        self.line.len()
    }

    pub fn leave_line(&mut self) {
        self.line.retain(|waiter| waiter.thread != thread::current().id());
    }

    /// Whether another thread that holds room is running, and so may give it up.
    pub fn has_running_holder(&self) -> bool {
        let is_asleep = |id| self.line.iter().any(|waiter| waiter.thread == id && waiter.is_asleep);
        let runs = |id| id != thread::current().id() && !is_asleep(id);
        self.held.values().filter_map(Holder::thread).any(runs)
    }

    pub fn describe(&self) -> String {
        let mut groups: Vec<Vec<&Holder>> = Vec::new();
        for holder in self.held.values() {
            let key = |holder: &Holder| (holder.thread(), holder.noun());
            match groups.iter_mut().find(|group| key(group[0]) == key(holder)) {
                Some(group) => group.push(holder),
                None => groups.push(vec![holder]),
            }
        }
        groups.iter().map(|group| describe(group)).collect::<Vec<_>>().join(", ")
    }
}

fn describe(group: &[&Holder]) -> String {
    let (first, count) = (group[0], group.len());
    let whose = match (first.thread(), first.thread.name()) {
        (None, _) => String::new(),
        (Some(id), _) if id == thread::current().id() => " of this thread".into(),
        (_, Some(name)) => format!(" of the thread {name:?}"),
        (Some(id), None) => format!(" of {id:?}"),
    };
    let named = group
        .iter()
        .filter_map(|holder| holder.label.as_ref().filter(|label| label.name().is_some()));
    let names: String = named.take(NAMED).map(|label| format!("{label}, ")).collect();
    let bytes = Bytes(group.iter().map(|holder| holder.bytes).sum());
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {}{plural}{whose} ({names}{bytes})", first.noun())
}
