//! Whether the GPU decodes a scan faster than the CPU, which is what `auto` asks.
//!
//! The limits enclose what was measured to be faster, on an H100 beside 16 cores.

use std::sync::Arc;

use parquet::basic::Compression;
use prefetch_core::{Device, Manager, Memory};

use crate::format::{Input, ParquetFile};

/// Starting takes some tens of milliseconds, which less data may not repay.
const LEAST_BYTES: f64 = 2e9;

/// Each row group costs an allocation for each of its buffers.
const LEAST_PART_BYTES: f64 = 7e6;

/// With less, too few pages are on the GPU at once.
const LEAST_ROOM: usize = 2 << 30;

/// One block decodes a page, several times slower than a core.
pub(super) const MOST_PAGE_BYTES: usize = 2 << 20;

/// About what some Parquet decodes to: in all, and in the columns that the GPU takes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Estimate {
    pub bytes: f64,
    pub gpu_bytes: f64,
}

/// `is_staged` is whether pages would be read from local files into pinned memory.
pub(super) fn suits(manager: &Manager, room: usize, is_staged: bool) -> bool {
    let is_fast = |gpu: Device| !gpu.simulated && gpu.compute_capability >= (9, 0);
    room >= LEAST_ROOM
        && is_staged
        && manager.memory() == Memory::Spill
        && Device::query(manager.context()).is_ok_and(is_fast)
}

pub(super) fn has_fast_codecs(file: &ParquetFile, part: usize) -> bool {
    let mut chunks = (0..file.columns().len()).flat_map(|column| file.chunks(part, column));
    chunks.all(|chunk| matches!(chunk.compression(), Compression::SNAPPY | Compression::ZSTD(_)))
}

pub(super) fn is_enough(total: Estimate, parts: usize) -> bool {
    total.gpu_bytes >= LEAST_BYTES.max(total.bytes / 2.0).max(parts as f64 * LEAST_PART_BYTES)
}

/// Goes by the first two pages of a part's largest chunk, since one may be a dictionary. Any trouble
/// is left for the CPU to report.
pub(super) fn has_small_pages(file: &Arc<ParquetFile>, part: usize) -> bool {
    let sizes = (0..file.columns().len()).flat_map(|column| {
        let chunks = file.chunks(part, column).iter().enumerate();
        chunks.map(move |(leaf, chunk)| (chunk.uncompressed_size(), column, leaf))
    });
    let Some((_, column, leaf)) = sizes.max() else { return false };
    let are_small = file.source().with_reader(|read| {
        let pages = &mut file.stored_pages(part, &[column])?[0][leaf];
        for _ in 0..2 {
            if !pages.is_done() && pages.next(read, MOST_PAGE_BYTES)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    });
    are_small.unwrap_or(false)
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Int64Array, RecordBatch};
    use parquet::arrow::ArrowWriter;
    use parquet::file::properties::WriterProperties;

    use super::*;
    use crate::{Scan, format};

    #[test]
    fn much_data_in_large_row_groups_is_enough_if_the_gpu_takes_most_of_it() {
        let is_enough = |bytes, gpu_bytes, parts| is_enough(Estimate { bytes, gpu_bytes }, parts);
        assert!(is_enough(12e9, 12e9, 500) && is_enough(14e9, 12e9, 1500));
        assert!(!is_enough(4e8, 4e8, 4), "little data");
        assert!(!is_enough(4e9, 4e9, 10_000), "small row groups");
        assert!(!is_enough(9e9, 2e9, 100), "mostly the CPU's");
    }

    #[test]
    fn the_pages_of_the_largest_chunk_decide() {
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let columns = [("same", column(vec![7; 600_000])), ("x", column((0..600_000).collect()))];
        let rows = RecordBatch::try_from_iter(columns).unwrap();
        for (page_bytes, has_dictionary, is_small) in
            [(1 << 20, true, true), (1 << 30, false, false)]
        {
            let properties = WriterProperties::builder()
                .set_column_dictionary_enabled("x".into(), has_dictionary)
                .set_data_page_size_limit(page_bytes)
                .set_data_page_row_count_limit(page_bytes / 8);
            let (file, path) = tempfile::NamedTempFile::new().unwrap().into_parts();
            let mut writer =
                ArrowWriter::try_new(file, rows.schema(), Some(properties.build())).unwrap();
            writer.write(&rows).and(writer.close()).unwrap();
            let file = format::as_parquet(&Scan::open(&path).unwrap().0.inputs[0]).unwrap();
            assert!(!has_fast_codecs(&file, 0), "it is not compressed");
            assert_eq!(has_small_pages(&file, 0), is_small, "pages of {page_bytes} bytes");
        }
    }
}
