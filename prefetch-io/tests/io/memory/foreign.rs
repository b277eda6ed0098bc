//! A kind of memory of the user's.

use parking_lot::Mutex;
use prefetch_core::Result;
use prefetch_io::device::ForeignMemory;

/// Its addresses are no pointers, and it stores each byte inverted, so nothing can bypass it.
#[derive(Debug, Default)]
pub struct Scrambled(Mutex<Vec<Option<Vec<u8>>>>);

impl Scrambled {
    fn with<R>(&self, address: u64, work: impl FnOnce(&mut [u8]) -> R) -> R {
        let mut allocations = self.0.lock();
        let allocation = allocations[(address >> 32) as usize].as_mut().expect("it was freed");
        work(&mut allocation[address as u32 as usize..])
    }
}

// SAFETY: each allocation is a vector of its own.
unsafe impl ForeignMemory for Scrambled {
    fn allocate(&self, len: usize) -> Result<u64> {
        let mut allocations = self.0.lock();
        allocations.push(Some(vec![0; len]));
        Ok((allocations.len() as u64 - 1) << 32)
    }

    unsafe fn free(&self, address: u64, len: usize) {
        assert_eq!(self.0.lock()[(address >> 32) as usize].take().unwrap().len(), len);
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.with(address, |stored| {
            bytes.iter_mut().zip(stored).for_each(|(to, from)| *to = !*from)
        });
        Ok(())
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.with(address, |stored| {
            stored.iter_mut().zip(bytes).for_each(|(to, from)| *to = !from)
        });
        Ok(())
    }
}

impl Drop for Scrambled {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.0.get_mut().iter().all(Option::is_none));
    }
}
