//! The memory of an inference loop: weights that stay in their file, and a cache that grows past the
//! budget. It runs on the GPU, or else on the simulator.
//!
//! For each token, every layer makes a key from its weights and appends it to the cache. A second
//! kernel then sums the whole cache, a few chunks at a time, through a table of pointers.

use std::path::Path;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig};
use prefetch_core::{ChunkedColumn, Column, Manager, Pointers, Stats, prefetch};

const LAYERS: usize = 8;
const TOKENS: u32 = 12;
/// The values of a key, and those of a layer's weights.
const KEY: usize = 1024;
const WEIGHTS: usize = 16 * KEY;
const HEADER_BYTES: usize = 128;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SOURCE: &str = r#"
constexpr unsigned KEY = 1024;

extern "C" __global__ void project(const unsigned *weights, unsigned token, unsigned *key) {
    key[threadIdx.x] = weights[token % 16 * KEY + threadIdx.x] * (token + 1);
}

struct Chunk {
    const unsigned *values;
    unsigned len;
};

extern "C" __global__ void attend(const Chunk *chunks, unsigned count, unsigned *sums) {
    for (unsigned c = 0; c < count; c++)
        for (unsigned i = threadIdx.x; i < chunks[c].len; i += KEY) sums[threadIdx.x] += chunks[c].values[i];
}"#;

struct Model {
    manager: Manager,
    stream: Arc<CudaStream>,
    project: CudaFunction,
    attend: CudaFunction,
    layers: Vec<Column<u32>>,
    cache: ChunkedColumn<u32>,
}

impl Model {
    #[prefetch(self.layers, self.cache, table, sums)]
    fn next_token(&mut self, token: u32) -> Result<Vec<u32>> {
        let (manager, stream) = (&self.manager, &self.stream);
        let config = LaunchConfig::for_num_elems(KEY as u32);
        for weights in &self.layers {
            let key = self.cache.append(manager, stream, KEY)?;
            let mut launch = stream.launch_builder(&self.project);
            // SAFETY: these are the kernel's parameters, of the sizes that it expects.
            unsafe { launch.arg(weights).arg(&token).arg(key).launch(config) }?;
        }

        let mut sums = Column::<u32>::zeros(manager, stream, KEY)?;
        for chunks in self.cache.chunks().chunks(4) {
            let (mut table, count) = (Pointers::new(), chunks.len() as u32);
            for chunk in chunks {
                table.pointer(chunk).value(chunk.len() as u32).end_struct();
            }
            let mut launch = stream.launch_builder(&self.attend);
            // SAFETY: as above, and the table has `count` structs.
            unsafe { launch.arg(&table).arg(&count).arg(&mut sums).launch(config) }?;
        }
        Ok(sums.to_vec(stream)?)
    }
}

fn run(ctx: &Arc<CudaContext>, path: &Path) -> Result<Stats> {
    let weights = Vec::from_iter((0..LAYERS * WEIGHTS).map(|_| fastrand::u32(..)));
    std::fs::write(path, [&[0; HEADER_BYTES], bytemuck::cast_slice(&weights)].concat())?;

    let module = ctx.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?;
    let (project, attend) = (module.load_function("project")?, module.load_function("attend")?);
    let (manager, stream) = (Manager::builder(ctx).budget(256 << 10).build()?, ctx.new_stream()?);
    let offsets = (0..LAYERS).map(|layer| (HEADER_BYTES + layer * WEIGHTS * 4) as u64);
    let layers = offsets.map(|offset| Column::from_file(&manager, &stream, path, offset, WEIGHTS));
    let layers = layers.collect::<prefetch_core::Result<_>>()?;
    let mut model = Model { manager, stream, project, attend, layers, cache: ChunkedColumn::new() };

    let mut expected = vec![0u32; KEY];
    for token in 0..TOKENS {
        for layer in weights.chunks(WEIGHTS) {
            for (sum, weight) in expected.iter_mut().zip(&layer[token as usize % 16 * KEY..]) {
                *sum = sum.wrapping_add(weight.wrapping_mul(token + 1));
            }
        }
        if model.next_token(token)? != expected {
            return Err(format!("token {token} differs from the host's").into());
        }
    }
    Ok(model.manager.stats())
}

fn main() -> Result<()> {
    prefetch_sim::install_if_no_gpu()?;
    let stats = run(&CudaContext::new(0)?, tempfile::NamedTempFile::new()?.path())?;
    println!("All {TOKENS} tokens agree with the host.\n\n{stats}");
    Ok(())
}

#[test]
fn every_token_is_the_hosts_and_only_the_cache_is_written_back_once() {
    fastrand::seed(1);
    let (simulator, file) =
        (prefetch_sim::Simulator::new().unwrap(), tempfile::NamedTempFile::new());
    let stats = run(&simulator.context(), file.unwrap().path()).unwrap();
    simulator.check().unwrap();
    let cache_and_sums = u64::from(TOKENS) * ((LAYERS + 1) * KEY * 4) as u64;
    assert!((1..=cache_and_sums).contains(&stats.to_host_bytes), "{stats}");
}
