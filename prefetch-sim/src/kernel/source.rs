//! Compiles CUDA source for the host at run time.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io};

use parking_lot::Mutex;

use super::{CompiledKernel, scan};
use crate::Error;
use crate::library::Library;

/// Embedded, so that a program can compile kernels on a machine without this crate's source.
const HEADERS: [(&str, &str); 3] = [
    ("prefetch_sim.h", include_str!("../../include/prefetch_sim.h")),
    ("prefetch_sim/intrinsics.h", include_str!("../../include/prefetch_sim/intrinsics.h")),
    ("prefetch_sim/thread.h", include_str!("../../include/prefetch_sim/thread.h")),
];

type Kernels = Vec<&'static CompiledKernel>;

/// The kernels of `source`, which was read from `path` if there is one.
pub(crate) fn compile(source: &str, path: Option<&Path>) -> Result<Kernels, Error> {
    type Key = (String, Option<PathBuf>);
    // A lock for each source, so that only threads that want the same one wait for each other.
    static CACHE: Mutex<BTreeMap<Key, Arc<Mutex<Kernels>>>> = Mutex::new(BTreeMap::new());

    let key = (source.to_owned(), path.map(Path::to_owned));
    let entry = CACHE.lock().entry(key).or_default().clone();
    let mut kernels = entry.lock();
    if kernels.is_empty() {
        *kernels = build(source, path)?;
    }
    Ok(kernels.clone())
}

fn build(source: &str, path: Option<&Path>) -> Result<Kernels, Error> {
    let folder = tempfile::Builder::new().prefix("prefetch-sim-").tempdir()?;
    fs::create_dir(folder.path().join("prefetch_sim"))?;
    for (name, text) in HEADERS {
        fs::write(folder.path().join(name), text)?;
    }
    let (unit, library) = (folder.path().join("unit.cpp"), folder.path().join("kernels.so"));
    let compiler = || {
        let mut command = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
        command.arg("-std=c++17").arg("-I").arg(folder.path()).arg(&unit);
        if let Some(neighbours) = path.and_then(Path::parent) {
            command.arg("-I").arg(neighbours);
        }
        command
    };

    let shown = path.unwrap_or("source.cu".as_ref());
    let mut text = format!("#include <prefetch_sim.h>\n#line 1 {shown:?}\n{source}\n");
    fs::write(&unit, &text)?;
    let preprocessed = run(compiler().arg("-E").arg(format!("-D__global__={}", scan::MARKER)))?;
    let found = scan::kernels(&preprocessed);
    if found.is_empty() {
        return Err(Error::NoKernels);
    }

    let mut symbols = Vec::new();
    for scan::Found { namespaces, name } in found {
        let symbol = format!("prefetch_sim_kernel_{name}");
        // A source exports a kernel itself to ask for one thread.
        if !scan::tokens(&preprocessed).any(|token| token == symbol) {
            let export = format!("PREFETCH_SIM_KERNEL({name})\n");
            text += &namespaces
                .iter()
                .rfold(export, |inner, outer| format!("namespace {outer} {{ {inner} }}\n"));
        }
        symbols.push(CString::new(symbol).map_err(io::Error::from)?);
    }
    fs::write(&unit, &text)?;
    let flags =
        ["-O2", "-w", "-fno-strict-aliasing", "-fvisibility=hidden", "-fPIC", "-shared", "-o"];
    run(compiler().args(flags).arg(&library))?;

    let library = Library::open(&library)?;
    // SAFETY: the header exports a descriptor under each of these names, and libraries stay loaded.
    symbols.iter().map(|symbol| Ok(unsafe { &*library.symbol(symbol)?.cast() })).collect()
}

/// Returns what the compiler printed.
fn run(compiler: &mut Command) -> Result<String, Error> {
    let output = compiler.output().map_err(|error| {
        let program = compiler.get_program().display();
        Error::Compile(format!(
            "`{program}` did not start ({error}); install a C++ compiler, or name one in CXX"
        ))
    })?;
    if !output.status.success() {
        return Err(Error::Compile(String::from_utf8_lossy(&output.stderr).into_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
