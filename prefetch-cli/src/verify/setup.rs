//! The memory, hints and sizes that a check runs with. The environment chooses none of them.

use std::fmt;

use prefetch_core::__private::free_host_bytes;
use prefetch_core::{Bytes, Manager, Memory, Switch};

use crate::Result;
use crate::device::Target;

const GPU_DATA_BYTES: usize = 512 << 20;
const SIMULATED_DATA_BYTES: usize = 24 << 20;
const LEAST_BUDGET: usize = 1 << 20;
const DEFAULT_RATIO: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub target: &'a Target,
    pub memory: Memory,
    pub prefetching: bool,
}

#[derive(Clone, Copy)]
pub struct Sizes {
    pub label: &'static str,
    pub data: usize,
    pub budget: usize,
    /// The memory that the simulated card has meanwhile.
    pub card: usize,
}

impl Setup<'_> {
    pub fn manager(self, budget: usize) -> Result<Manager> {
        let switch = if self.prefetching { Switch::default() } else { Switch::OFF };
        let builder = Manager::builder(&self.target.context);
        Ok(builder.memory(self.memory).switch(switch).budget(budget).build()?)
    }

    pub fn fitting(self) -> Sizes {
        let device = &self.target.device;
        let most = if device.simulated { SIMULATED_DATA_BYTES } else { GPU_DATA_BYTES };
        let data = most.min(device.default_budget() / 2);
        Sizes { label: "fitting", data, budget: 2 * data, card: device.total_bytes }
    }

    /// Only managed memory with a `ratio` that the user gave outgrows the card itself.
    pub fn oversubscribed(self, ratio: Option<f64>) -> Result<Sizes> {
        let (device, fitting) = (&self.target.device, self.fitting());
        let share = (fitting.data as f64 / ratio.unwrap_or(DEFAULT_RATIO)) as usize;
        let budget = share.max(LEAST_BUDGET).min(device.default_budget());
        let sizes = Sizes { label: "oversubscribed", budget, ..fitting };

        let Some(ratio) = ratio.filter(|_| self.memory == Memory::Managed) else {
            return Ok(sizes);
        };
        if device.simulated {
            return Ok(Sizes { card: budget, ..sizes });
        }
        let data = (device.free_bytes as f64 * ratio) as usize;
        // Managed memory is populated late, so its allocation succeeds even where the host has no room.
        let available = free_host_bytes();
        if data > available {
            let (data, available) = (Bytes(data), Bytes(available));
            return Err(format!(
                "the data would be {data}, but the host has {available} available; lower \
                 --oversubscribe"
            )
            .into());
        }
        Ok(Sizes { data: data.max(LEAST_BUDGET), budget: device.default_budget(), ..sizes })
    }
}

impl fmt::Display for Setup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, prefetching {}", self.memory, if self.prefetching { "on" } else { "off" })
    }
}
