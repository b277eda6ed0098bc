//! What it costs to read an Arrow IPC batch on the host through a `Buffer`, beside arrow-rs alone.
//!
//! Neither copies the batch, so a small one shows our fixed cost at its worst. The two functions
//! are not inlined, so that Callgrind can count them too.

use std::hint::black_box;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow_ipc::reader::FileDecoder;
use arrow_ipc::writer::FileWriter;
use arrow_ipc::{Block, root_as_footer};
use criterion::{BenchmarkId, Criterion};
use prefetch_io::device::{Buffer, MemoryManager};

/// A file of one batch.
struct Sample {
    batch: RecordBatch,
    file: arrow_buffer::Buffer,
    decoder: FileDecoder,
    block: Block,
}

impl Sample {
    /// Floats, and strings in every fourth column.
    fn new(columns: usize, rows: usize) -> Self {
        let column = |index: usize| -> ArrayRef {
            match index % 4 {
                3 => Arc::new(StringArray::from_iter_values((0..rows).map(|row| row.to_string()))),
                _ => Arc::new(Float64Array::from_iter_values((0..rows).map(|row| row as f64))),
            }
        };
        let columns = (0..columns).map(|index| (format!("c{index}"), column(index)));
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let mut writer = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();

        let (rest, tail) = bytes.split_last_chunk().unwrap();
        let footer_len = arrow_ipc::reader::read_footer_length(*tail).unwrap();
        let footer = root_as_footer(&rest[rest.len() - footer_len..]).unwrap();
        let block = *footer.recordBatches().unwrap().get(0);
        let decoder = FileDecoder::new(batch.schema(), footer.version());
        Self { batch, file: arrow_buffer::Buffer::from_slice_ref(&bytes), decoder, block }
    }

    fn range(&self) -> std::ops::Range<usize> {
        let start = self.block.offset() as usize;
        start..start + self.block.metaDataLength() as usize + self.block.bodyLength() as usize
    }

    fn decode(&self, message: &arrow_buffer::Buffer) -> RecordBatch {
        self.decoder.read_record_batch(&self.block, message).unwrap().unwrap()
    }
}

#[inline(never)]
fn arrow_alone(sample: &Sample, check: impl FnOnce(&RecordBatch)) {
    let range = sample.range();
    check(&sample.decode(&sample.file.slice_with_length(range.start, range.len())));
}

/// As code does that takes a buffer of any kind of memory.
#[inline(never)]
fn through_buffer(
    sample: &Sample,
    file: &Buffer,
    host: &MemoryManager,
    check: impl FnOnce(&RecordBatch),
) {
    let message = file.slice(sample.range()).view_or_copy(host).unwrap();
    check(&sample.decode(&message.to_arrow().unwrap()));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("ipc");
    for (columns, rows) in [(1, 1024), (16, 1024), (16, 65_536)] {
        let (sample, size) = (Sample::new(columns, rows), format!("{columns}x{rows}"));
        let (file, host) = (Buffer::from(sample.file.clone()), MemoryManager::host());
        through_buffer(&sample, &file, &host, |batch| assert_eq!(*batch, sample.batch));

        let keep = |batch: &RecordBatch| _ = black_box(batch);
        group.bench_function(BenchmarkId::new("arrow-rs", &size), |bencher| {
            bencher.iter(|| arrow_alone(black_box(&sample), keep));
        });
        group.bench_function(BenchmarkId::new("buffer", &size), |bencher| {
            bencher.iter(|| through_buffer(black_box(&sample), &file, &host, keep));
        });
    }
    group.finish();
    criterion.final_summary();
}
