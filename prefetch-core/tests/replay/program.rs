//! Programs over buffers of equal size, and their traces.

use std::collections::HashSet;
use std::fmt::Write;

use prefetch_core::Policy;
use prefetch_core::trace::Trace;

pub const BUFFER_BYTES: usize = 1 << 20;

pub enum Op {
    Alloc { id: usize, on_host: bool },
    Launch { read: Vec<usize>, overwrite: Vec<usize> },
    Free(usize),
}

/// A buffer that is used with no `alloc` starts on the host, just before that use.
#[derive(Default)]
pub struct Program {
    pub ops: Vec<Op>,
    known: HashSet<usize>,
}

impl Program {
    /// A launch for each id.
    pub fn each(&mut self, ids: impl IntoIterator<Item = usize>) {
        ids.into_iter().for_each(|id| self.read([id]));
    }

    pub fn read(&mut self, ids: impl IntoIterator<Item = usize>) {
        self.launch(ids, []);
    }

    pub fn launch(
        &mut self,
        read: impl IntoIterator<Item = usize>,
        overwrite: impl IntoIterator<Item = usize>,
    ) {
        let (read, overwrite): (Vec<_>, Vec<_>) = (Vec::from_iter(read), Vec::from_iter(overwrite));
        let new = read.iter().chain(&overwrite).filter(|&&id| self.known.insert(id));
        self.ops.extend(new.map(|&id| Op::Alloc { id, on_host: true }));
        self.ops.push(Op::Launch { read, overwrite });
    }

    pub fn alloc_on_device(&mut self, id: usize) {
        self.known.insert(id);
        self.ops.push(Op::Alloc { id, on_host: false });
    }

    pub fn free(&mut self, id: usize) {
        self.ops.push(Op::Free(id));
    }

    /// Moves the allocations on the host to the beginning.
    pub fn allocate_first(&mut self) {
        self.ops.sort_by_key(|op| !matches!(op, Op::Alloc { on_host: true, .. }));
    }

    pub fn trace(&self) -> Trace {
        let mut text = String::new();
        for op in &self.ops {
            match op {
                Op::Alloc { id, on_host } => {
                    let on = if *on_host { r#","on":"host""# } else { "" };
                    writeln!(text, r#"{{"op":"alloc","id":{id},"bytes":{BUFFER_BYTES}{on}}}"#)
                }
                Op::Launch { read, overwrite } => {
                    writeln!(text, r#"{{"op":"launch","read":{read:?},"overwrite":{overwrite:?}}}"#)
                }
                Op::Free(id) => writeln!(text, r#"{{"op":"free","id":{id}}}"#),
            }
            .unwrap();
        }
        Trace::read(text.as_bytes()).unwrap()
    }
}

/// The buffers that `policy` loads with room for `capacity` of them.
pub fn loads(trace: &Trace, capacity: usize, policy: Policy) -> usize {
    let replay = trace.replay(capacity * BUFFER_BYTES, policy).unwrap();
    assert!(replay.peak_device_bytes <= replay.budget_bytes);
    replay.to_device_bytes as usize / BUFFER_BYTES
}
