//! Builds the viewer and lists its files for the server, so that Cargo alone makes the whole binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, panic, thread};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

const MAIN_THREADS_STACK: usize = 8 << 20;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let entries = at_once(&viewer::files(&out)?, |path| compress(path, &out))?;
    Ok(fs::write(out.join("viewer.rs"), format!("&[{}]", entries.join(",")))?)
}

/// Returns the file's entry in the server's list.
fn compress(path: &Path, out: &Path) -> Result<String> {
    let (name, content) = (path.file_name().unwrap_or_default(), fs::read(path)?);
    let [gzip, brotli] = ["gz", "br"].map(|kind| out.join(name).with_added_extension(kind));
    let level = if is_release() { 11 } else { 1 };
    GzEncoder::new(fs::File::create(&gzip)?, Compression::new(level.min(9))).write_all(&content)?;
    brotli::CompressorWriter::new(fs::File::create(&brotli)?, 4096, level, 22).write_all(&content)?;
    Ok(format!("File {{ name: {name:?}, brotli: include_bytes!({brotli:?}), gzip: include_bytes!({gzip:?}) }}"))
}

/// The binary waits for this script, and neither linking a program nor compressing it uses more than one core.
fn at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let with_room = || thread::Builder::new().stack_size(MAIN_THREADS_STACK);
        let threads = items.iter().map(|item| with_room().spawn_scoped(scope, || work(item)));
        let threads: Vec<_> = threads.collect::<Result<_, _>>()?;
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
    })
}

/// Only then is the viewer made small, which takes minutes.
fn is_release() -> bool {
    env::var("PROFILE").is_ok_and(|profile| profile == "release")
}

#[cfg(not(feature = "viewer"))]
mod viewer {
    use super::*;

    pub fn files(_: &Path) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

#[cfg(feature = "viewer")]
mod viewer {
    use std::process::Command;

    use anyhow::{Context, ensure};

    use super::*;

    const TARGET: &str = "wasm32-unknown-unknown";
    const PACKAGE: &str = "shardlens-frontend";

    /// Each program of the viewer, the feature that it needs, and the profile of its release.
    const PROGRAMS: [[&str; 3]; 2] =
        [["shardlens-frontend", "page", "viewer"], ["shardlens-worker", "worker", "worker"]];

    /// The worker's kernels use vectors, and in the page a struct moves in half as many steps.
    const VECTORS: &str = "-Ctarget-feature=+simd128";

    /// A function that is called once is otherwise always inlined. Its variables then lie at odd places in a huge
    /// frame, where those of small functions repeat one another, and so compress better.
    const SMALL_FRAMES: &str = "-Cllvm-args=-inline-max-stacksize=32";

    pub fn files(out: &Path) -> Result<Vec<PathBuf>> {
        let root =
            Path::new(&env::var("CARGO_MANIFEST_DIR")?).parent().context("the crate is in a workspace")?.to_owned();
        for input in ["index.html", "frontend", "shared", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={}", root.join(input).display());
        }
        fs::write(out.join("index.html"), without_trunk(&fs::read_to_string(root.join("index.html"))?))?;
        let mut files = vec![out.join("index.html")];
        files.extend(at_once(&PROGRAMS, |program| build(&root, out, *program))?.concat());
        for asset in fs::read_dir(root.join("frontend/static"))? {
            files.push(asset?.path());
        }
        Ok(files)
    }

    /// Returns the script and the module of one of the [`PROGRAMS`].
    fn build(root: &Path, out: &Path, [name, feature, profile]: [&str; 3]) -> Result<[PathBuf; 2]> {
        // A debug build makes both with one Cargo, so that they share their dependencies. The other then waits for it.
        let (features, profile) = if is_release() { (feature, profile) } else { ("default", "viewer-dev") };
        let built = compile(root, out, features, profile)?.join(name).with_extension("wasm");
        let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
        bindgen.input_path(built).out_name(name).web(true)?;
        bindgen.typescript(false).omit_default_module_path(false).generate(out)?;
        Ok([format!("{name}.js"), format!("{name}_bg.wasm")].map(|file| out.join(file)))
    }

    /// Returns the folder of what was built.
    fn compile(root: &Path, out: &Path, features: &str, profile: &str) -> Result<PathBuf> {
        // The outer Cargo holds the lock of its own folder. This one lies beside it, and so
        // outlives any one run of this script.
        let target_dir = out.ancestors().nth(4).context("OUT_DIR is in a target folder")?.join("viewer");
        let mut cargo = Command::new(env::var("CARGO")?);
        cargo.current_dir(root).args(["build", "--package", PACKAGE, "--target", TARGET, "--profile", profile]);
        cargo.args(["--no-default-features", "--features", features, "--target-dir"]).arg(&target_dir);
        // These are meant for the native build.
        for name in ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_TARGET"] {
            cargo.env_remove(name);
        }
        cargo.env(
            "RUSTFLAGS",
            if profile == "viewer" { format!("{VECTORS} {SMALL_FRAMES}") } else { VECTORS.to_owned() },
        );
        ensure!(
            cargo.status()?.success(),
            "the viewer did not build. If its target is missing, run `rustup target add {TARGET}`; \
             --no-default-features builds Shardlens without it"
        );
        Ok(target_dir.join(TARGET).join(profile))
    }

    /// Drops the lines that only tell Trunk what to build and copy.
    fn without_trunk(page: &str) -> String {
        page.split_inclusive('\n').filter(|line| !line.contains("data-trunk")).collect()
    }
}
