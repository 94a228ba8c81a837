//! An open checkpoint and its weights, as Python objects.

use std::ffi::OsString;

use pyo3::prelude::*;
use shardlens::Opening;
use shardlens_engine::Arrays;
use shardlens_shared::preview::{Address, AxisSlice, PreviewRequest, PreviewTarget};
use shardlens_shared::quant;
use shardlens_shared::values::WideType;

use crate::InputError;
use crate::session::{Session, raise};

/// The start and the end of a range.
type Span = Option<(u64, u64)>;

#[pyclass(frozen, module = "shardlens._native")]
pub struct Handle {
    session: Session,
    arrays: Arrays,
    /// It names no tensor.
    address: Address,
}

#[pymethods]
impl Handle {
    /// `words` are a source and its flags, as on the command line. `show` is given lines of progress and warnings.
    #[new]
    fn new(py: Python<'_>, words: Vec<OsString>, show: Py<PyAny>) -> PyResult<Self> {
        let opening = Opening::parse(&words).map_err(|error| InputError::new_err(format!("{error:#}")))?;
        let Opening { source, placement, config } = opening;
        let session = Session::new(config, show)?;
        let arrays = session.run(py, |engine, watcher| Arrays::open(engine, &source, &placement, watcher))?;
        Ok(Self { session, arrays, address: Address { source, placement, tensor: String::new() } })
    }

    fn names(&self) -> Vec<&str> {
        self.arrays.checkpoint().weights.all.iter().map(|weight| weight.name.as_str()).collect()
    }

    fn lost_files(&self) -> Vec<&str> {
        self.arrays.checkpoint().lost_files()
    }

    fn find(&self, name: &str) -> PyResult<Weight> {
        self.arrays.find(name).map(Weight).map_err(raise)
    }

    /// A part of `weight`, chosen as `extract` chooses it.
    fn read<'py>(
        &self,
        weight: &Bound<'py, Weight>,
        samples: Span,
        rows: Span,
        columns: Span,
        expert: Option<u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let [samples, rows, columns] = [samples, rows, columns].map(|span| span.map(|(start, end)| start..end));
        let request =
            PreviewRequest { slice: expert, samples, rows, columns, ..PreviewRequest::new(self.address.clone()) };
        let (target, shape) = PreviewTarget::for_array_of(weight.get().0.clone(), request).map_err(raise)?;
        self.array(weight, &target, shape)
    }

    /// A part of `weight`, by a start, an end and a step along each axis.
    fn read_slices<'py>(
        &self,
        weight: &Bound<'py, Weight>,
        slices: Vec<(u64, u64, u64)>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let slices = Vec::from_iter(slices.into_iter().map(|(start, end, step)| AxisSlice { range: start..end, step }));
        let (target, shape) = PreviewTarget::for_slices(weight.get().0.clone(), &slices).map_err(raise)?;
        self.array(weight, &target, shape)
    }
}

impl Handle {
    /// NumPy allocates it, as it asks for huge pages, and raises `MemoryError` where Rust would abort.
    #[allow(unsafe_code)]
    fn array<'py>(
        &self,
        weight: &Bound<'py, Weight>,
        target: &PreviewTarget,
        shape: Vec<u64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = weight.py();
        let array = py.import("numpy")?.call_method1("empty", (shape, weight.get().dtype()))?;
        // The stable ABI has the buffer protocol only from Python 3.11 on.
        let (address, _): (usize, bool) = array.getattr("__array_interface__")?.get_item("data")?.extract()?;
        let length = array.getattr("nbytes")?.extract()?;
        // SAFETY: A new array owns `nbytes` contiguous bytes at this address, which is never null. It outlives
        // the slice, and no other code can reach it before it is returned.
        let buffer = unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), length) };
        self.session.run(py, |engine, watcher| self.arrays.read_into(engine, target, buffer, watcher))?;
        Ok(array)
    }
}

#[pyclass(frozen, module = "shardlens._native")]
pub struct Weight(quant::Weight);

#[pymethods]
impl Weight {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn shape(&self) -> Vec<u64> {
        self.0.shape.to_vec()
    }

    #[getter]
    fn format(&self) -> &str {
        &self.0.format
    }

    /// NumPy's name for the type in which it is read.
    #[getter]
    fn dtype(&self) -> &'static str {
        WideType::of(&self.0.format).map_or("<f4", WideType::numpy_name)
    }
}
