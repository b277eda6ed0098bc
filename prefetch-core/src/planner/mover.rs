//! What the planner asks of a back end.

use super::{BlockId, BufferId, Move, PerUse, Span};

/// A request to look at parts of an unpinned block.
pub struct Check {
    pub buffer: BufferId,
    pub block: BlockId,
    /// To compare with the saved copy. Each lies in one page.
    pub compared: PerUse<Span>,
    /// The pages whose compressed size is wanted.
    pub measured: PerUse<Span>,
    /// Changes whenever the block may have, which makes an earlier look worthless.
    pub version: u64,
}

impl Check {
    pub fn is_empty(&self) -> bool {
        self.compared.is_empty() && self.measured.is_empty()
    }
}

/// The answer to a [`Check`].
#[derive(Default)]
pub struct Findings {
    /// The compared spans in which the block no longer equals the saved copy.
    pub changed: PerUse<Span>,
    /// The size of each measured page.
    pub sizes: PerUse<usize>,
}

/// A request to compress a page of a block, which has been measured and not changed since.
#[derive(Clone, Copy, Debug)]
pub struct Compress {
    pub buffer: BufferId,
    pub block: BlockId,
    pub page: Span,
    pub size: usize,
    pub target: Target,
    /// Whether it differs from the saved copy that it replaces.
    pub is_changed: bool,
}

/// A page's first contents, where those can be had again without having been stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Original {
    Zeros,
    /// They are in a file of the user's.
    File,
}

/// Where a compressed page goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// To `bytes` of device memory, as for [`Action::Allocate`](super::Action::Allocate).
    Device {
        bytes: usize,
        free: usize,
    },
    Host,
}

/// Bytes that a pinned block still has, although another block has become their holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mirror {
    pub block: BlockId,
    pub span: Span,
}

/// Carries out moves. The planner notes a move only once it has succeeded, so a failure at any
/// point leaves every byte with a valid copy.
pub trait Mover<E> {
    /// An eviction or a release takes effect even when it returns an error.
    fn apply(&mut self, step: Move) -> Result<(), E>;

    /// A buffer is cut into *pages* at the multiples of this. No load or write-back may cross one.
    fn page_bytes(&self) -> usize {
        usize::MAX
    }

    /// What the page of a span still has of its first contents, if nothing has been written back to it.
    fn original(&self, _buffer: BufferId, _span: Span) -> Option<Original> {
        None
    }

    /// Notes that saved bytes are about to be loaded. Returns whether they can be without a stall.
    fn read_ahead(&mut self, _buffer: BufferId, _span: Span) -> bool {
        true
    }

    /// Notes that a block has just been made equal to the saved copy in `spans`, each in one page.
    fn note_equal(&mut self, _buffer: BufferId, _block: BlockId, _spans: &[Span]) {}

    fn check(&mut self, check: &Check) -> Result<Findings, E> {
        let sizes = check.measured.iter().map(|page| page.len()).collect();
        Ok(Findings { changed: PerUse::new(), sizes })
    }

    /// Starts on checks that will soon be asked for.
    fn start_checks(&mut self, _checks: &[Check]) {}

    /// Replaces a page's saved copy. Returns false, and changes nothing, if the target has no room.
    fn compress(&mut self, _step: Compress) -> Result<bool, E> {
        Ok(false)
    }

    /// The size of a page's saved copy, if that is compressed.
    fn compressed_size(&self, _buffer: BufferId, _page: Span) -> Option<usize> {
        None
    }

    /// Makes as many of these loads from compressed pages as it can at once, and keeps only those.
    fn decompress(&mut self, loads: &mut PerUse<Move>) -> Result<(), E> {
        loads.clear();
        Ok(())
    }

    /// What it would take to have compressed pages copied to the device, and decompressed from there.
    fn inbox_bytes(&self) -> Option<usize> {
        None
    }

    /// Takes that, beside which `free` bytes of the budget are left. Returns false if it cannot.
    fn open_inbox(&mut self, _free: usize) -> bool {
        false
    }

    fn close_inbox(&mut self) {}

    /// Moves a compressed page from the device to the host.
    fn spill_compressed(&mut self, _buffer: BufferId, _page: Span) -> Result<(), E> {
        Ok(())
    }

    /// Notes that nothing of a compressed page will be read again.
    fn drop_compressed(&mut self, _buffer: BufferId, _page: Span) {}

    /// Remembers the bytes that have just been gathered from a mirror into their holder.
    fn snapshot(&mut self, _mirror: Mirror, _holder: BlockId) -> Result<(), E> {
        Ok(())
    }

    /// Gives each of the two blocks the bytes that the other has changed since the snapshot.
    fn merge(&mut self, _mirror: Mirror, _holder: BlockId) -> Result<(), E> {
        Ok(())
    }

    /// Notes that a block mirrors nothing any more.
    fn drop_snapshots(&mut self, _block: BlockId) {}

    /// Whether the move can be made once the caller has waited for something.
    fn is_stall(&self, _error: &E) -> bool {
        false
    }

    /// Whether that is only a check, which cannot fail for lack of room.
    fn is_checking(&self, _error: &E) -> bool {
        false
    }

    /// Whether a write-back cannot be made however long the caller waits, though others can.
    fn is_stuck(&self, _error: &E) -> bool {
        false
    }

    /// Whether an allocation failed that evicting something would let succeed.
    fn is_full(&self, _error: &E) -> bool {
        false
    }
}
