//! `shardlens._native`: the engine as a Python module. `_native.pyi` has its types, and the package its manners.

mod handle;
mod session;

use pyo3::prelude::*;

pyo3::import_exception!(shardlens._engine, InputError);
pyo3::import_exception!(shardlens._engine, ShardlensError);

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::handle::{Handle, Weight};

    #[pymodule_export]
    const VERSION: &str = shardlens_shared::VERSION;

    /// Runs the `shardlens` command, and ends the process.
    #[pyfunction]
    fn run(py: Python<'_>, arguments: Vec<OsString>, script: PathBuf) {
        py.detach(|| shardlens::run(arguments, Some(script)))
    }
}
