//! Hints of what is needed next. None of them changes a result, but for `discard`.

use bytemuck::AnyBitPattern;

use crate::backend::Stall;
use crate::{Column, Element, Key, Manager, Operands, Result};

impl Manager {
    /// Starts to load columns or views on a copy stream, and does not wait for them to arrive. It may first
    /// wait for the kernels of a column that it evicts.
    ///
    /// It pins nothing. What would push out something that is pinned, kept, announced earlier or
    /// planned for the next launch is left where it is. What is on disk is only read into host memory.
    ///
    /// # Errors
    /// If a column belongs to another manager, or the driver fails.
    pub fn will_need(&self, columns: impl Operands) -> Result<()> {
        let uses = self.own_uses("will_need", columns)?;
        if !self.has_key(Key::Lookahead) {
            return Ok(());
        }
        self.try_lock()?.make_moves("will_need", Key::Lookahead, |planner, backend| {
            match planner.will_need(&uses, backend) {
                Err(Stall::Full(_)) => Ok(()),
                outcome => outcome,
            }
        })
    }

    /// Makes columns or views the first to be evicted, unless they are used before then. It also
    /// ends [`keep_resident`](Self::keep_resident).
    ///
    /// # Errors
    /// If a column belongs to another manager.
    pub fn wont_need(&self, columns: impl Operands) -> Result<()> {
        let uses = self.own_uses("wont_need", columns)?;
        self.try_lock()?.planner.wont_need(&uses);
        Ok(())
    }

    /// Loads columns or views, and evicts them only when a launch has no other way to fit.
    ///
    /// # Errors
    /// If a column belongs to another manager, or the driver fails.
    pub fn keep_resident(&self, columns: impl Operands) -> Result<()> {
        let uses = self.own_uses("keep_resident", columns)?;
        self.try_lock()?.make_moves("keep_resident", Key::Explicit, |planner, backend| {
            planner.keep(&uses, backend)
        })
    }

    /// Gives up a column's contents, which are then neither written back nor loaded. Its values are
    /// unspecified until they are written. For managed memory, that saving needs CUDA 13, and ends
    /// once `data`, `data_mut` or `expose` has given out the column's address. For some of its rows,
    /// there is [`View::discard`](crate::View::discard).
    ///
    /// # Errors
    /// If the column belongs to another manager.
    pub fn discard<T: Element + AnyBitPattern>(&self, column: &mut Column<T>) -> Result<()> {
        let uses = self.own_uses("discard", column)?;
        self.try_lock()?.discard(&uses)
    }
}
