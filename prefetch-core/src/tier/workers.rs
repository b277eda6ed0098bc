//! The threads that do the tiers' slow work. They never take the manager's lock: what they have
//! done lies here until someone who holds it comes by.

use std::collections::VecDeque;
use std::sync::Arc;

use super::disk::{Disk, Extent, Scratch};
use super::page::PageId;
use super::pool::{Frame, Growth};
use super::progress::Progress;
use crate::label::Label;
use crate::order::Waits;
use crate::planner::Span;
use crate::resource::HostMemory;
use crate::sync::{Condvar, Mutex, thread};
use crate::{Error, Result, driver, telemetry};

/// Enough to keep a disk's queue full while some of them copy and check.
const THREADS: usize = 4;

pub enum Job {
    Grow(Growth),
    Write { transfer: Transfer, after: Waits },
    Read { transfer: Transfer, extent: Arc<Extent> },
}

/// A page on its way between its frame and the disk. No copy to the frame may be queued meanwhile.
pub struct Transfer {
    pub page: PageId,
    pub label: Arc<Label>,
    pub frame: Arc<Frame>,
    pub bytes: usize,
}

pub enum Done {
    Written(PageId, Result<Extent>),
    Read(PageId, Result<()>),
}

pub struct Workers {
    shared: Arc<Shared>,
    threads: Vec<thread::JoinHandle<()>>,
}

struct Shared {
    disk: Arc<Disk>,
    progress: Arc<Progress>,
    desk: Mutex<Desk>,
    has_work: Condvar,
}

#[derive(Default)]
struct Desk {
    jobs: VecDeque<Job>,
    done: Vec<Done>,
    idle_threads: usize,
    is_closed: bool,
}

impl Workers {
    /// No thread starts until there is work for it.
    pub fn new(disk: Arc<Disk>, progress: Arc<Progress>) -> Self {
        let (desk, has_work) = Default::default();
        Self { shared: Arc::new(Shared { disk, progress, desk, has_work }), threads: Vec::new() }
    }

    pub fn submit(&mut self, job: Job) -> Result<()> {
        let desk = self.shared.desk.lock();
        let needs_thread = desk.idle_threads <= desk.jobs.len() && self.threads.len() < THREADS;
        drop(desk);
        if needs_thread {
            let (name, shared) =
                (format!("prefetch-io-{}", self.threads.len()), self.shared.clone());
            match thread::Builder::new().name(name).spawn(move || shared.work()) {
                Ok(thread) => self.threads.push(thread),
                Err(_) if !self.threads.is_empty() => {}
                Err(cause) => {
                    return Err(Error::Unsupported(format!("no thread can be started: {cause}")));
                }
            }
        }
        self.shared.desk.lock().jobs.push_back(job);
        self.shared.has_work.notify_one();
        Ok(())
    }

    pub fn take_done(&self) -> Vec<Done> {
        std::mem::take(&mut self.shared.desk.lock().done)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.desk.lock().is_closed = true;
        self.shared.has_work.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn work(&self) {
        driver::ignore_captures();
        telemetry::name_thread();
        let mut scratch = Scratch::default();
        while let Some(job) = self.next_job() {
            let done = self.run(job, &mut scratch);
            self.desk.lock().done.extend(done);
            self.progress.announce();
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut desk = self.desk.lock();
        desk.idle_threads += 1;
        while desk.jobs.is_empty() && !desk.is_closed {
            self.has_work.wait(&mut desk);
        }
        desk.idle_threads -= 1;
        if desk.is_closed { None } else { desk.jobs.pop_front() }
    }

    fn run(&self, job: Job, scratch: &mut Scratch) -> Option<Done> {
        match job {
            Job::Grow(growth) => {
                // Whoever needs the memory tries again, and is told why not.
                let _ = growth.run();
                None
            }
            Job::Write { transfer: Transfer { page, label, frame, bytes }, after } => {
                let written = after.block().map_err(Error::from).and_then(|()| {
                    // SAFETY: the frame has the bytes, and the copies to it have ended.
                    unsafe { self.disk.write(&label, frame.start(), bytes, scratch) }
                });
                Some(Done::Written(page, written))
            }
            Job::Read { transfer: Transfer { page, label, frame, bytes }, extent } => {
                // SAFETY: the frame has room, and nothing uses it until this is done.
                let read =
                    unsafe { extent.read(&label, Span::from(0..bytes), frame.start(), scratch) };
                Some(Done::Read(page, read))
            }
        }
    }
}
