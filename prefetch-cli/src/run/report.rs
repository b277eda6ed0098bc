//! What `prefetch run` prints. The field names are those of its JSON.

use std::fmt;

use prefetch_core::Bytes;
use prefetch_workloads::{Answer, Value};
use serde::Serialize;

use crate::meter::Pass;
use crate::table::{Cell, Table};

#[derive(Debug, Serialize)]
pub struct Report {
    pub device: String,
    pub modelled: bool,
    pub memory: String,
    pub policy: String,
    pub compression: String,
    pub rows: u64,
    pub data_bytes: usize,
    pub budget_bytes: usize,
    pub peak_device_bytes: u64,
    pub peak_host_bytes: u64,
    pub peak_disk_bytes: u64,
    pub compressed_bytes: u64,
    pub compressed_size_bytes: u64,
    pub spilled_compressed_bytes: u64,
    pub spilled_compressed_size_bytes: u64,
    pub pool_peak_used_bytes: Option<u64>,
    pub pool_peak_reserved_bytes: Option<u64>,
    pub total_to_device_bytes: u64,
    pub total_to_host_bytes: u64,
    pub gpu_decoded_bytes: u64,
    pub cpu_decoded_bytes: u64,
    pub passes: Vec<Pass>,
    pub result: Answer,
}

impl Report {
    fn result_table(&self) -> Table {
        let cell = |value: &Value| match value {
            Value::Text(text) => Cell::text(text),
            Value::Decimal(digits) => Cell::number(digits),
            Value::Integer(integer) => Cell::number(integer),
            Value::Count(count) => Cell::number(count),
            Value::Float(number) => Cell::number(format!("{number:?}")),
            _ => Cell::text("NULL"),
        };
        let mut table = Table::with_header(self.result.columns);
        let rows = self.result.with_leaves();
        for row in
            rows.flat_map(|(row, leaves)| [row].into_iter().chain(leaves.iter().map(Vec::as_slice)))
        {
            let blanks = (row.len()..self.result.columns.len()).map(|_| Cell::text(""));
            table.push(row.iter().map(cell).chain(blanks));
        }
        table
    }

    fn summary(&self) -> Table {
        let mut table = Table::default();
        table.push_pair("device", &self.device);
        table.push_pair("memory", format!("{}, with the {} policy", self.memory, self.policy));
        table.push_pair("data", format!("{} in {} rows", Bytes(self.data_bytes), self.rows));
        if self.gpu_decoded_bytes > 0 {
            let (gpu, cpu) = (bytes(self.gpu_decoded_bytes), bytes(self.cpu_decoded_bytes));
            table.push_pair("decoded", format!("{gpu} by the GPU, {cpu} by the CPU"));
        }
        let ratio = self.data_bytes as f64 / self.budget_bytes as f64;
        let budget = Bytes(self.budget_bytes);
        table.push_pair("budget", format!("{budget}; the data is {ratio:.2} times that"));
        let (device, host) = (bytes(self.peak_device_bytes), bytes(self.peak_host_bytes));
        let disk = if self.uses_disk() {
            format!(", {} on disk", bytes(self.peak_disk_bytes))
        } else {
            String::new()
        };
        table.push_pair("peak", format!("{device} on the device, {host} on the host{disk}"));
        for (place, from, to) in [
            ("on the device", self.compressed_bytes, self.compressed_size_bytes),
            ("off the device", self.spilled_compressed_bytes, self.spilled_compressed_size_bytes),
        ] {
            if to > 0 {
                let (ratio, saved) = (from as f64 / to as f64, bytes(from.saturating_sub(to)));
                let (from, to) = (bytes(from), bytes(to));
                let text = format!("{from} to {to} {place}: {ratio:.1} times, which saves {saved}");
                table.push_pair("compressed", text);
            }
        }
        if let Some((used, reserved)) = self.pool_peak_used_bytes.zip(self.pool_peak_reserved_bytes)
        {
            let (used, reserved) = (bytes(used), bytes(reserved));
            table.push_pair("pool peak", format!("{used} used, {reserved} reserved"));
        }
        table
    }

    fn passes_table(&self) -> Table {
        let time = if self.modelled { "modelled time" } else { "time" };
        let amount = |count| Cell::number(bytes(count));
        let header = [
            "pass",
            time,
            "to device",
            "to host",
            "faulted",
            "decompressed",
            "to disk",
            "from disk",
        ];
        let decompresses = self.passes.iter().any(|pass| pass.decompressed_bytes > 0);
        let is_shown = |column: usize| match header[column] {
            "decompressed" => decompresses,
            "to disk" | "from disk" => self.uses_disk(),
            _ => true,
        };
        let shown = (0..header.len()).filter(|&column| is_shown(column));
        let mut table = Table::with_header(&Vec::from_iter(shown.map(|column| header[column])));
        for (number, pass) in (1..).zip(&self.passes) {
            let cells = [
                Cell::number(number),
                Cell::number(format!("{:.3} ms", pass.seconds * 1e3)),
                amount(pass.to_device_bytes),
                amount(pass.to_host_bytes),
                pass.faulted_bytes.map_or(Cell::number("unknown"), amount),
                amount(pass.decompressed_bytes),
                amount(pass.to_disk_bytes),
                amount(pass.from_disk_bytes),
            ];
            table.push(
                (0..).zip(cells).filter_map(|(column, cell)| is_shown(column).then_some(cell)),
            );
        }
        table
    }

    fn uses_disk(&self) -> bool {
        self.peak_disk_bytes > 0
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}\n{}", self.result_table(), self.summary(), self.passes_table())
    }
}

fn bytes(counter: u64) -> Bytes {
    Bytes(counter.try_into().unwrap_or(usize::MAX))
}
