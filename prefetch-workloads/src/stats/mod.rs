//! Summarises every column of Parquet or Arrow IPC input, streaming it through the device.

mod elements;
mod figures;
mod leaves;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use cudarc::driver::CudaStream;
use prefetch_core::Manager;
use prefetch_io::{DecodedArray, DecodedBatch, DeviceArray, Loader, Scan};
use prefetch_kernels::stats::Summaries;

use self::figures::number_of;
use self::leaves::{Buffers, Leaf};
use crate::{Answer, Result, Value};

/// Padding makes even one row of a wide table outgrow a small budget. So only as many columns are
/// loaded ahead as the budget has this much for, and each of the others when its turn comes.
const BUDGET_PER_COLUMN_AHEAD: usize = 16 << 10;

/// What a pass over the input found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Summarised {
    /// A row for each column: its `count` and `nulls`, for numbers `min`, `max` and `sum`, and for dates
    /// and times `min` and `max`. Its [`leaves`](Answer::leaves) have the same for those of structs and maps.
    pub answer: Answer,
    /// The rows of the input.
    pub rows: u64,
    /// The bytes of its numbers, dates and times, and their validity.
    pub data_bytes: usize,
    /// Those of them that the CPU decoded, and that so were copied to the device.
    pub loaded_bytes: usize,
}

/// One column of a batch.
enum Column {
    OnHost(Vec<Leaf<ArrayRef>>),
    OnDevice(DeviceArray),
}

impl Column {
    fn of(array: DecodedArray) -> prefetch_io::Result<Self> {
        Ok(match array {
            DecodedArray::OnHost(array) => Self::OnHost(leaves::on_host(array)?),
            DecodedArray::OnDevice(array) => Self::OnDevice(array),
        })
    }
}

/// Reads all of `scan` once. `progress` is told how many rows each step adds.
///
/// # Errors
/// If a file is damaged or out of reach, or memory or the device fails.
pub fn summarise(
    scan: &Scan,
    manager: &Manager,
    stream: &Arc<CudaStream>,
    mut progress: impl FnMut(u64),
) -> Result<Summarised> {
    let columns: Vec<_> = scan.schema().fields().iter().map(|it| leaves::of_field(it)).collect();
    let numbers: Vec<_> = columns.iter().flatten().filter_map(|(_, own)| number_of(own)).collect();
    let mut stats = Summaries::new(manager, stream, &numbers)?;
    let (mut counts, mut rows) = (vec![[0; 2]; columns.iter().map(Vec::len).sum()], 0);
    let (mut data_bytes, mut loaded_bytes) = (0, 0);

    let loader = Arc::new(Loader::new(manager)?);
    let (early, columns_ahead) = (loader.clone(), manager.budget() / BUDGET_PER_COLUMN_AHEAD);
    let load = move |batch: DecodedBatch| -> prefetch_io::Result<_> {
        let columns = batch.columns.into_iter().map(Column::of);
        let columns = columns.collect::<prefetch_io::Result<Vec<_>>>()?;
        let on_host = columns.iter().flat_map(|column| match column {
            Column::OnHost(leaves) => &leaves[..],
            Column::OnDevice(_) => &[],
        });
        let on_host = on_host.filter_map(|leaf| leaf.numbers.as_deref());
        let ahead = early.load_all(&Vec::from_iter(on_host.take(columns_ahead)))?;
        Ok((batch.rows, columns, ahead))
    };
    for loaded in scan.map_decoded(manager, manager.budget() / 2, load)? {
        let (batch_rows, columns, ahead) = loaded?;
        let (mut ahead, mut counts, mut summaries) = (ahead.into_iter(), counts.iter_mut(), 0..);
        let mut add = |leaf: Leaf<Buffers<'_>>| {
            let [values, nulls] = counts.next().expect("a batch has the schema's leaves");
            (*values, *nulls) = (*values + leaf.values as u64, *nulls + leaf.nulls as u64);
            data_bytes += leaf.size_bytes;
            let mut numbers = leaf.numbers.into_iter().zip(&mut summaries);
            numbers.try_for_each(|((values, validity), at)| stats.add(stream, at, values, validity))
        };
        for column in columns {
            match column {
                Column::OnDevice(array) => {
                    leaves::on_device(&array).into_iter().try_for_each(&mut add)?
                }
                Column::OnHost(leaves) => {
                    for Leaf { values, nulls, size_bytes, numbers } in leaves {
                        let load = |array| ahead.next().map_or_else(|| loader.load(&array), Ok);
                        let array = numbers.map(load).transpose()?;
                        let numbers = array.as_ref().map(|it| (&it.buffers()[0], it.validity()));
                        add(Leaf { values, nulls, size_bytes, numbers })?;
                        loaded_bytes += size_bytes;
                    }
                }
            }
        }
        rows += batch_rows as u64;
        progress(batch_rows as u64);
    }

    let (mut summaries, mut counts) = (stats.read(stream)?.into_iter(), counts.into_iter());
    let mut answer = Answer::new(&["column", "count", "nulls", "min", "max", "sum"], Vec::new());
    for column in columns {
        let mut own = column.into_iter().zip(&mut counts).map(|((path, data_type), counts)| {
            let summary = number_of(data_type).and_then(|_| summaries.next());
            let figures = summary.into_iter().flat_map(|summary| figures::of(summary, data_type));
            [Value::Text(path)].into_iter().chain(counts.map(Value::Count)).chain(figures).collect()
        });
        answer.rows.extend(own.next());
        answer.leaves.push(own.collect());
    }
    Ok(Summarised { answer, rows, data_bytes, loaded_bytes })
}

/// What [`summarise`] will report as `data_bytes`, but for a few bytes of validity. Only decoding
/// all of the input tells that.
///
/// # Errors
/// If a file is damaged or out of reach.
pub fn data_bytes(scan: &Scan) -> Result<usize> {
    const ROOM: usize = 64 << 20;
    let measure = |batch: RecordBatch| -> prefetch_io::Result<usize> {
        let leaves = batch.columns().iter().cloned().map(leaves::on_host);
        Ok(leaves.collect::<Result<Vec<_>, _>>()?.iter().flatten().map(|it| it.size_bytes).sum())
    };
    Ok(scan.map(ROOM, measure).sum::<Result<usize, _>>()?)
}
