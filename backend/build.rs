//! Builds the viewer and lists its files for the server, so that Cargo alone makes the whole binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut entries = String::new();
    for path in viewer::files(&out)? {
        let name = path.file_name().unwrap_or_default();
        let (content, [gzip, brotli]) =
            (fs::read(&path)?, ["gz", "br"].map(|kind| out.join(name).with_added_extension(kind)));
        let level = if is_release() { 11 } else { 1 };
        GzEncoder::new(fs::File::create(&gzip)?, Compression::new(level.min(9))).write_all(&content)?;
        brotli::CompressorWriter::new(fs::File::create(&brotli)?, 4096, level, 22).write_all(&content)?;
        entries +=
            &format!("({name:?}, include_bytes!({path:?}), [include_bytes!({brotli:?}), include_bytes!({gzip:?})]),");
    }
    Ok(fs::write(out.join("viewer.rs"), format!("&[{entries}]"))?)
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
    const NAME: &str = "shardlens-frontend";

    /// These make the code compress better, and a profile cannot say them. A debug build has them too, so that
    /// the tests run the code that a release is made of.
    const SMALLER: [&str; 2] = [
        // A struct moves in half as many steps.
        "-Ctarget-feature=+simd128",
        // A function that is called once is otherwise always inlined. Its variables then lie at odd
        // places in a huge frame, where those of small functions repeat one another.
        "-Cllvm-args=-inline-max-stacksize=32",
    ];

    pub fn files(out: &Path) -> Result<Vec<PathBuf>> {
        let root =
            Path::new(&env::var("CARGO_MANIFEST_DIR")?).parent().context("the crate is in a workspace")?.to_owned();
        for input in ["index.html", "frontend", "shared", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={}", root.join(input).display());
        }
        let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
        bindgen.input_path(compile(&root, out)?).out_name(NAME).web(true)?;
        bindgen.typescript(false).omit_default_module_path(false).generate(out)?;
        fs::write(out.join("index.html"), without_trunk(&fs::read_to_string(root.join("index.html"))?))?;

        let mut files =
            ["index.html", &format!("{NAME}.js"), &format!("{NAME}_bg.wasm")].map(|name| out.join(name)).to_vec();
        for asset in fs::read_dir(root.join("frontend/static"))? {
            files.push(asset?.path());
        }
        Ok(files)
    }

    fn compile(root: &Path, out: &Path) -> Result<PathBuf> {
        let profile = if is_release() { "viewer" } else { "viewer-dev" };
        // The outer Cargo holds the lock of its own folder. This one lies beside it, and so
        // outlives any one run of this script.
        let target_dir = out.ancestors().nth(4).context("OUT_DIR is in a target folder")?.join("viewer");
        let mut cargo = Command::new(env::var("CARGO")?);
        cargo.current_dir(root).args(["build", "--package", NAME, "--target", TARGET, "--profile", profile]);
        cargo.arg("--target-dir").arg(&target_dir);
        // These are meant for the native build.
        for name in ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_TARGET"] {
            cargo.env_remove(name);
        }
        cargo.env("RUSTFLAGS", SMALLER.join(" "));
        ensure!(
            cargo.status()?.success(),
            "the viewer did not build. If its target is missing, run `rustup target add {TARGET}`; \
             --no-default-features builds Shardlens without it"
        );
        Ok(target_dir.join(TARGET).join(profile).join(NAME).with_extension("wasm"))
    }

    /// Drops the lines that only tell Trunk what to build and copy.
    fn without_trunk(page: &str) -> String {
        page.split_inclusive('\n').filter(|line| !line.contains("data-trunk")).collect()
    }
}
