//! What a file really is, whatever its name says.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::finding::{Code, Finding};
use crate::{human, lfs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Safetensors,
    Npy,
    Gguf,
    /// A zip archive or bare pickle written by `torch.save`. It is never unpickled.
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
        Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "safetensors" | "sft" => Self::Safetensors,
            "npy" => Self::Npy,
            "gguf" => Self::Gguf,
            "pt" | "pth" => Self::Pytorch,
            "npz" | "zip" => Self::Zip,
            "onnx" => Self::Onnx,
            "bin" if ["pytorch_model", "adapter_model"].iter().any(|stem| name.contains(stem)) => Self::Pytorch,
            "bin" | "ckpt" | "h5" | "msgpack" | "tflite" | "onnx_data" | "distcp" => Self::Binary,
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

    /// Whether Shardlens reads a table of tensors from this format.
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

/// What is wrong with a file of `actual` format under a name that promises `named`.
pub(super) fn diagnose(bytes: &[u8], actual: Format, named: Option<Format>) -> Option<Finding> {
    let named = named?;
    let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
    let text = || String::from_utf8_lossy(&bytes[..bytes.len().min(1024)]);
    let (code, message) = match actual {
        Format::LfsPointer => {
            let size = lfs::Pointer::parse(&text()).map(|pointer| pointer.size);
            let target = size.map_or("the file".to_owned(), |size| human::count(size, "byte"));
            (Code::LfsPointer, format!("this is a Git LFS pointer to {target}, not the content; run `git lfs pull`"))
        }
        Format::WebPage => (
            Code::WrongFormat,
            format!(
                "this is a web page{}, not weights; download from the file's own address \
                 (on the Hub, /resolve/ instead of /blob/), logged in if need be",
                title(&text()).map(|title| format!(" titled {title:?}")).unwrap_or_default()
            ),
        ),
        // Raw `.bin` data may hold anything, and `torch.save` has written several containers.
        _ if actual == named || named == Format::Binary => return None,
        Format::Zip if named == Format::Pytorch => return None,
        Format::Pytorch if named == Format::Zip => return None,
        _ if bytes.is_empty() => (Code::Truncated, "the file is empty; download or copy it again".to_owned()),
        _ if zeros >= 8 => (
            Code::InvalidHeader,
            format!(
                "at least its first {} are zero: the file was allocated but its start never written; \
                 download or copy it again",
                human::count(zeros, "byte")
            ),
        ),
        Format::Unknown | Format::Text if !named.has_header() && named != Format::Zip => return None,
        Format::Text => (
            Code::WrongFormat,
            format!("this is text, not {named}; it starts {:?}. Download it again", human::clip(text().trim(), 60)),
        ),
        Format::Unknown => (
            Code::WrongFormat,
            format!("this is not {named}: it starts with the bytes {}", hex::encode(&bytes[..bytes.len().min(8)])),
        ),
        _ => (Code::WrongFormat, format!("this is a {actual} file, not {named}; rename or convert it")),
    };
    Some(Finding::error(code, message))
}

fn title(page: &str) -> Option<&str> {
    Some(page.split_once("<title>")?.1.split_once('<')?.0.trim())
}
