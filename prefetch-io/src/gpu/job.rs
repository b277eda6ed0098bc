//! Decodes the next rows of some row groups together, so that the GPU has many pages at once.

use std::ops::Range;

use arrow_schema::Schema;
use cudarc::driver::{DevicePtr, result};
use prefetch_core::buffer::ByteBuffer;
use prefetch_core::{Column, DataPrefetch};

use super::device::{Gpu, JobStream, TEMP_ALIGNMENT};
use super::kernels::Kernel;
use super::layout::{Layout, NvcompCall};
use super::needs::Needs;
use super::output::{self, Output};
use super::row_group::RowGroup;
use super::send::send;
use super::{nvcomp, tables};
use crate::{DeviceArray, Error, Result};

/// The next rows of a row group, which are to be one batch.
pub(crate) struct Span<'a> {
    pub group: &'a mut RowGroup,
    /// At most so many. It is left as the number that were decoded.
    pub rows: usize,
    /// The most that the GPU's columns may take, and what the batch takes beside those.
    pub most_bytes: usize,
    pub other_bytes: usize,
}

/// Decodes the first few of `spans`, moves their row groups on, and returns the arrays of each. If
/// that is none, something has changed so that another try goes further. With `alone`, it keeps to
/// this thread.
pub(crate) fn decode(
    gpu: &Gpu,
    spans: &mut [Span<'_>],
    schema: &Schema,
    alone: bool,
) -> Result<Vec<Vec<DeviceArray>>> {
    use prefetch_core::Error::{OutOfMemory, OverBudget, Pinned, Timeout};
    // Those that only the CPU decodes make a job of their own.
    let is_empty = |span: &Span<'_>| span.group.chunks.is_empty();
    if let idle @ 1.. = spans.iter().take_while(|span| is_empty(span)).count() {
        return Ok((0..idle).map(|_| Vec::new()).collect());
    }
    match Job::run(gpu, spans, schema, alone) {
        Err(Error::Core(
            OverBudget { .. } | Pinned { .. } | Timeout { .. } | OutOfMemory { .. },
        )) => {
            gpu.note_out_of_room();
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}

/// While it lasts, the scratch space of its layout is held for its stream.
struct Job<'a> {
    gpu: &'a Gpu,
    stream: &'a JobStream,
    layout: Layout,
    /// For each span, the places of its leaves in the table.
    leaves: Vec<Range<usize>>,
}

impl Job<'_> {
    fn run(
        gpu: &Gpu,
        spans: &mut [Span<'_>],
        schema: &Schema,
        alone: bool,
    ) -> Result<Vec<Vec<DeviceArray>>> {
        let needs: Needs = spans.iter().map(|span| span.group.needs(span.rows)).sum();
        let (stream, bytes) = (&*gpu.take_stream(), gpu.scratch_bytes(needs));
        let scratch = Column::from(gpu.allocate(&[bytes], &stream.0)?.remove(0));
        let mut scratch = scratch.with_name("Parquet pages");
        let guard = scratch.overwrite().data_prefetch(&stream.0)?;
        let base = guard.device_ptr(&stream.0).0;

        let (mut chunks, mut leaves) = (Vec::new(), Vec::new());
        for Span { group, rows, .. } in &*spans {
            leaves.push(chunks.len()..chunks.len() + group.chunks.len());
            chunks.extend(group.chunks.iter().map(|chunk| (group.file.source(), chunk, *rows)));
        }
        let (layout, transfers) = Layout::new(base, &chunks);
        let temp = match gpu.temp_bytes(needs) {
            0 => (layout.end, 0),
            bytes => (layout.end.next_multiple_of(TEMP_ALIGNMENT as u64), bytes),
        };
        assert!(temp.0 + temp.1 as u64 <= base + bytes as u64, "a layout takes what it needs");
        stream.finish()?;
        // SAFETY: the guard holds the scratch space, and the work that came before it has ended.
        let damaged = unsafe { send(gpu, base, &transfers, alone) }?;

        let mut job = Job { gpu, stream, layout, leaves };
        damaged.into_iter().for_each(|page| job.layout.pages[page].failed = 1);
        if job.drop_failed(spans) {
            return Ok(Vec::new());
        }
        for call in std::mem::take(&mut job.layout.nvcomp_calls) {
            job.run_nvcomp(&call, temp)?;
        }
        job.launch(&[Kernel::Decompress, Kernel::Unpack, Kernel::Count], job.layout.pages.len())?;
        if job.drop_failed(spans) {
            return Ok(Vec::new());
        }
        let outputs = job.choose_rows(spans)?;
        job.write(&mut spans[..outputs.len()], &outputs, schema)
    }

    /// Sends the tables, runs kernels on their first `count` pages, and fetches what those found.
    fn launch(&mut self, kernels: &[Kernel], count: usize) -> Result<()> {
        let (gpu, tables) = (self.gpu, self.layout.tables());
        let Layout { base, pages, leaves, .. } = &mut self.layout;
        let bytes = [bytemuck::cast_slice::<_, u8>(pages), bytemuck::cast_slice(leaves)].concat();
        // SAFETY: the layout starts with the tables, and no kernel is using them. It has room for all
        // that a page's header asks for, and each kernel runs after those whose results it reads.
        unsafe {
            gpu.upload(*base, &bytes)?;
            for &kernel in kernels {
                gpu.kernels.launch(kernel, tables, count, &self.stream.0)?;
            }
            self.stream.finish()?;
            gpu.download(*base, bytemuck::cast_slice_mut(&mut pages[..count]))
        }
    }

    fn run_nvcomp(&mut self, call: &NvcompCall, temp: (u64, usize)) -> Result<()> {
        let (gpu, count) = (self.gpu, call.pages.len());
        let mut words = vec![0_u64; count * nvcomp::ARRAYS];
        for (at, &page) in call.pages.iter().enumerate() {
            let tables::Page { compressed, compressed_bytes, body, body_bytes, .. } =
                self.layout.pages[page];
            let own = [compressed, compressed_bytes.into(), body, body_bytes.into()];
            words.iter_mut().skip(at).step_by(count).zip(own).for_each(|(to, word)| *to = word);
        }
        let library = gpu.nvcomp.expect("only with nvCOMP are pages planned for it");
        // SAFETY: the layout has room for all of these, and the user trusts the file.
        unsafe {
            gpu.upload(call.arrays, bytemuck::cast_slice(&words))?;
            library.decompress(call.codec, count, call.arrays, temp, &self.stream.0)?;
            self.stream.finish()?;
            gpu.download(call.arrays, bytemuck::cast_slice_mut(&mut words))?;
        }
        let (sizes, statuses) = words[4 * count..].split_at(count);
        let results = sizes.iter().zip(bytemuck::cast_slice::<_, u32>(statuses));
        for (&page, (&size, &status)) in call.pages.iter().zip(results) {
            let page = &mut self.layout.pages[page];
            page.failed = (status != 0 || size != u64::from(page.body_bytes)).into();
        }
        Ok(())
    }

    /// Leaves each column with a failed page to the CPU. Returns whether there was any.
    fn drop_failed(&self, spans: &mut [Span<'_>]) -> bool {
        let failed = self.layout.pages.iter().filter(|page| page.failed != 0);
        let failed: Vec<_> = failed.map(|page| page.leaf as usize).collect();
        for (span, leaves) in spans.iter_mut().zip(&self.leaves) {
            let own = failed.iter().filter(|leaf| leaves.contains(leaf));
            let columns = own.map(|leaf| span.group.chunks[leaf - leaves.start].column);
            span.group.drop_columns(&Vec::from_iter(columns));
        }
        !failed.is_empty()
    }

    /// The outputs of the spans that fit the limits. Only the first is ever shortened.
    fn choose_rows(&mut self, spans: &mut [Span<'_>]) -> Result<Vec<Vec<Output>>> {
        let (mut chosen, mut bytes) = (Vec::new(), 0);
        while let Some(span) = spans.get_mut(chosen.len()) {
            let own = self.leaves[chosen.len()].clone();
            let (leaves, pages) = (&mut self.layout.leaves[own.clone()], &mut self.layout.pages);
            let outputs = span.group.chunks.iter().zip(&*leaves);
            let outputs: Vec<_> = outputs
                .map(|(chunk, leaf)| Output::place(&chunk.shape, &mut pages[leaf.data_pages()]))
                .collect();
            let rows = span.group.review((leaves, pages), &outputs, span.rows, span.most_bytes);
            if rows == span.rows {
                bytes += span.other_bytes + outputs.iter().map(Output::bytes).sum::<usize>();
                if bytes > self.gpu.limits.output_bytes && !chosen.is_empty() {
                    break;
                }
                chosen.push(outputs);
            } else if rows > 0 && chosen.is_empty() {
                span.rows = rows;
                leaves.iter_mut().for_each(|leaf| leaf.rows = rows as u32);
                // Its other rows have to come before those of any later span.
                self.leaves.truncate(1);
                self.launch(&[Kernel::Count], self.layout.leaves[own.end - 1].end_page as usize)?;
            } else {
                break;
            }
            if chosen.len() == self.leaves.len() {
                break;
            }
        }
        Ok(chosen)
    }

    fn write(
        mut self,
        spans: &mut [Span<'_>],
        outputs: &[Vec<Output>],
        schema: &Schema,
    ) -> Result<Vec<Vec<DeviceArray>>> {
        let (gpu, stream) = (self.gpu, &self.stream.0);
        let by_leaf = outputs.iter().flatten().enumerate();
        let wanted = by_leaf.flat_map(|(leaf, it)| it.buffers.iter().map(move |&own| (leaf, own)));
        let wanted: Vec<_> = wanted.collect();
        let Some(&(last_leaf, _)) = wanted.last() else { return Ok(Vec::new()) };
        let turn = gpu.take_turn();
        let buffers =
            gpu.allocate(&Vec::from_iter(wanted.iter().map(|(_, (_, bytes))| *bytes)), stream)?;
        let mut buffers: Vec<_> = buffers.into_iter().map(Column::<u8>::from).collect();

        let views: Vec<_> = buffers.iter_mut().map(Column::overwrite).collect();
        let guards = views.data_prefetch(stream)?;
        drop(turn);
        for (guard, (leaf, (role, bytes))) in guards.iter().zip(wanted) {
            let address = guard.device_ptr(stream).0;
            *role.address(&mut self.layout.leaves[leaf]) = address;
            if role.starts_clear() && bytes > 0 {
                // SAFETY: the guard holds these bytes for this stream.
                unsafe { result::memset_d8_async(address, 0, bytes, stream.cu_stream()) }?;
            }
        }
        self.launch(&[Kernel::Write], self.layout.leaves[last_leaf].end_page as usize)?;
        let turn = gpu.take_turn();
        drop(guards);
        drop(turn);
        if self.drop_failed(spans) {
            return Ok(Vec::new());
        }

        let mut buffers = buffers.into_iter().map(ByteBuffer::from);
        let finish = |((span, outputs), own): ((&mut Span<'_>, &Vec<Output>), Range<usize>)| {
            for (chunk, leaf) in span.group.chunks.iter_mut().zip(&self.layout.leaves[own]) {
                chunk.advance(span.rows, &self.layout.pages[leaf.data_pages()]);
            }
            let mut leaves = outputs.iter().peekable();
            let array = |column| {
                let data_type = schema.field(column).data_type();
                let array = output::assemble(data_type, 0, &mut leaves, &mut buffers);
                DeviceArray::decoded(data_type.clone(), array)
            };
            span.group.columns().map(array).collect()
        };
        Ok(spans.iter_mut().zip(outputs).zip(self.leaves).map(finish).collect())
    }
}
