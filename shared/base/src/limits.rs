//! Bounds on untrusted input. Each lies well above real use; `docs/security.md` lists them.

/// Bytes in a manifest. Real weight indexes reach 60 MB.
pub const MANIFEST_BYTES: u64 = 256_000_000;

/// The values of a document may take this many times its size in memory, or else this many bytes.
pub(crate) const TREE_GROWTH: u64 = 8;
pub(crate) const TREE_BYTES: u64 = 128_000_000;

/// Nesting of a manifest, or of arrays in GGUF metadata.
pub const NESTING: usize = 100;

/// Bytes of memory that the copies made for a YAML document's anchors and aliases may take. A few
/// lines of aliases can otherwise stand for more values than any machine holds.
pub(crate) const YAML_COPY_BYTES: usize = 256_000_000;

/// Files in one manifest, folder or repository.
pub const FILES: usize = 1_000_000;

/// Bytes in a safetensors or GGUF header. The safetensors format sets this figure.
pub const HEADER_BYTES: u64 = 100_000_000;

/// Bytes in an npy header.
pub const NPY_HEADER_BYTES: u64 = 1_000_000;

/// Characters in a self-contained link. Chromium refuses addresses from 2 MiB up.
pub const LINK_CHARS: usize = 1_000_000;

/// Bytes that a link may unpack to.
pub const LINK_CONTENT_BYTES: usize = 64_000_000;

/// Bytes in a file name that is expanded from a pattern. No file system takes a longer path.
pub const NAME_BYTES: usize = 4096;

/// Bytes in a request to the server, which may hold a pasted manifest or a report to save.
pub const REQUEST_BYTES: usize = 64_000_000;

/// Bytes in a pickle, or in the directory of a zip archive.
pub const PICKLE_BYTES: u64 = HEADER_BYTES;

/// Bytes in the pickle that describes a distributed checkpoint. A 70B model with its optimizer takes about 0.4 MB for
/// each rank. A browser has too little memory for as much.
pub const PLAN_BYTES: u64 = if cfg!(target_arch = "wasm32") { 200_000_000 } else { 1_000_000_000 };

/// The bytes of memory that the values of a pickle of this `length` may take. Real ones grow about four times.
pub fn pickle_memory(length: usize) -> usize {
    length.saturating_mul(6).clamp(256_000_000, 3_000_000_000)
}

/// About the bytes that a pickle's names and tensors may take when each is written out in full. A
/// pickle can refer to one value many times, and so stand for far more than it holds.
pub const PICKLE_EXPANSION: usize = 256_000_000;

/// Unusual imports that are looked at in one pickle.
pub const PICKLE_IMPORTS: usize = 1000;

/// Axes of a tensor in a pickle. PyTorch and NumPy allow as many.
pub const TENSOR_AXES: usize = 64;

/// Elements of a tensor that has more of them than it stores, as `expand` makes one.
pub const EXPANDED_ELEMENTS: u64 = 1 << 28;

/// Ranks of one save.
pub const RANKS: u64 = 100_000;

/// Values in a rank's record of how its tensors are cut. A parameter takes about four.
pub const RECORD_VALUES: usize = 1_000_000;

/// About the bytes of memory that the nodes, names and listed numbers of an ONNX graph may take.
pub const GRAPH_BYTES: u64 = 256_000_000;
