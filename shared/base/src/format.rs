//! What a file really is, whatever its name says.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lfs;

/// How a zip archive with any member starts.
pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Extensions of weights that Shardlens can only hash, or that several formats share.
#[rustfmt::skip]
const BINARY_EXTENSIONS: &[&str] = &[
    "bin", "ckpt", "distcp", "h5", "hdf5", "keras", "pb", "tflite", "msgpack", "onnx_data", "ot", "pte", "mar", "t7",
    "pkl", "pickle", "joblib", "mlmodel", "nemo", "engine", "plan", "pdparams", "caffemodel", "ggml",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Safetensors,
    Npy,
    Gguf,
    /// A zip archive or bare pickle written by `torch.save`. Nothing in it is ever run.
    Pytorch,
    Zip,
    Onnx,
    /// A weights name such as `.bin` that promises no one format.
    Binary,
    LfsPointer,
    WebPage,
    Text,
    Unknown,
}

impl Format {
    /// The weights format that the extension of `name` promises.
    pub fn of_name(name: &str) -> Option<Self> {
        let (stem, extension) = name.rsplit_once('.').filter(|_| !is_apple_double(name))?;
        Some(match extension.to_ascii_lowercase().as_str() {
            "safetensors" | "sft" => Self::Safetensors,
            "npy" => Self::Npy,
            "gguf" => Self::Gguf,
            "pt" | "pth" => Self::Pytorch,
            // PyTorch's tutorials save checkpoints as `.pth.tar`, though they are no tar archives.
            "tar" if stem.ends_with(".pth") || stem.ends_with(".pt") => Self::Pytorch,
            "npz" | "zip" => Self::Zip,
            "onnx" => Self::Onnx,
            "bin" if ["pytorch_model", "adapter_model"].iter().any(|stem| name.contains(stem)) => Self::Pytorch,
            other if BINARY_EXTENSIONS.contains(&other) => Self::Binary,
            // TensorFlow's `variables.data-00000-of-00001`.
            other if other.starts_with("data-") && other.contains("-of-") => Self::Binary,
            _ => return None,
        })
    }

    /// The format of a file that starts with `bytes`, and whose name promises `named`.
    pub fn of_content(bytes: &[u8], named: Option<Self>) -> Self {
        let start = &bytes[..bytes.len().min(1024)];
        let has = |needle: &[u8]| start.windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle));
        let textual = !start.is_empty() && !start.iter().any(|&byte| byte < 9 || (14..27).contains(&byte));
        // The high half of a real header length is zero, which no other format here begins with.
        let has_length = start.get(4..8) == Some(&[0; 4]) && start[..4] != [0; 4];
        let json_follows = start.get(8..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
        match start {
            _ if has_length && json_follows => Self::Safetensors,
            [b'G', b'G', b'U', b'F', ..] => Self::Gguf,
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] if has(b"data.pkl") => Self::Pytorch,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            // Damage to a header can look like anything; the parser names it best.
            _ if named == Some(Self::Safetensors) && (has_length || json_follows && !textual) => Self::Safetensors,
            [0x80, 2..=5, ..] => Self::Pytorch,
            [8, ..] if named == Some(Self::Onnx) => Self::Onnx,
            _ if textual && lfs::is_pointer(&String::from_utf8_lossy(start)) => Self::LfsPointer,
            _ if textual && (has(b"<!doctype html") || has(b"<html") || has(b"<error>")) => Self::WebPage,
            _ if textual => Self::Text,
            // Too short to tell, so it is taken at its word and found truncated.
            _ if start.len() < 8 => named.filter(|named| named.has_header()).unwrap_or(Self::Unknown),
            _ => Self::Unknown,
        }
    }

    /// Whether a file that starts with `bytes` may hold weights, whatever its name.
    pub fn starts_weights(bytes: &[u8]) -> bool {
        // Any pickle counts as PyTorch's under a weights name, but here it needs `torch.save`'s magic number.
        const TORCH_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
        let is_torch_pickle = bytes.windows(TORCH_MAGIC.len()).take(16).any(|window| window == TORCH_MAGIC);
        Self::of_content(bytes, None).has_header() || bytes.starts_with(ZIP_MAGIC) || is_torch_pickle
    }

    /// Whether a file of this format starts with a table of its tensors.
    pub fn has_header(self) -> bool {
        matches!(self, Self::Safetensors | Self::Npy | Self::Gguf)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Safetensors => "safetensors",
            Self::Npy => "npy",
            Self::Gguf => "GGUF",
            Self::Pytorch => "PyTorch pickle",
            Self::Zip => "zip",
            Self::Onnx => "ONNX",
            Self::Binary | Self::Unknown => "binary",
            Self::LfsPointer => "Git LFS pointer",
            Self::WebPage => "web page",
            Self::Text => "text",
        })
    }
}

/// Whether `name` is like `._model.safetensors`, in which macOS keeps the attributes of the file beside it.
pub fn is_apple_double(name: &str) -> bool {
    name.starts_with("._") || name.contains("/._")
}

/// Whether `name` is that of the first piece of a file that `split` or an archiver cut up. It starts
/// as the whole file does, and is not expected to end so.
pub fn is_first_piece(name: &str) -> bool {
    let ending = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    matches!(ending.as_str(), "aa" | "00" | "000" | "001" | "z01")
        || ending.starts_with("part")
        || ending.starts_with("split")
}
