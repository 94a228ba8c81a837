//! PyTorch files for tests: those that PyTorch wrote, and small ones made here.

use std::path::Path;

use super::support::{Files, Tensor};

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/pytorch").join(name)).unwrap()
}

impl Files {
    /// Puts the fixtures called `names` in `folder`.
    pub fn with_fixtures(self, folder: &str, names: &[&str]) -> Self {
        let path = |name: &str| format!("{folder}/{}", crate::source::split_name(name).1);
        names.iter().fold(self, |files, name| files.with(&path(name), fixture(name)))
    }
}

/// An archive as a zip tool writes it, which is not how PyTorch lays one out.
pub fn zip_file(members: &[(String, Vec<u8>)], is_deflated: bool) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    let (short, long) = (|value: usize| (value as u16).to_le_bytes(), |value: usize| (value as u32).to_le_bytes());
    for (name, content) in members {
        let data = if is_deflated { miniz_oxide::deflate::compress_to_vec(content, 6) } else { content.clone() };
        let (method, crc) = (short(if is_deflated { 8 } else { 0 }), crc32fast::hash(content).to_le_bytes());
        let sizes = [long(data.len()), long(content.len())].concat();
        let fields = [&[20, 0, 0, 0][..], &method, &[0; 4], &crc, &sizes, &short(name.len()), &[0; 2]].concat();
        directory.extend([&b"PK\x01\x02\x14\0"[..], &fields, &[0; 10], &long(file.len()), name.as_bytes()].concat());
        file.extend([&b"PK\x03\x04"[..], &fields, name.as_bytes(), &data].concat());
    }
    let (count, place) = (short(members.len()), [long(directory.len()), long(file.len())].concat());
    [&file[..], &directory, b"PK\x05\x06\0\0\0\0", &count, &count, &place, &[0; 2]].concat()
}

pub fn pickled_text(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8][..], text.as_bytes()].concat()
}

fn pickled_numbers(numbers: &[usize]) -> Vec<u8> {
    let items = numbers.iter().flat_map(|&number| [&b"J"[..], &(number as u32).to_le_bytes()].concat());
    [&b"("[..], &items.collect::<Vec<u8>>(), b"t"].concat()
}

/// The call that rebuilds a tensor from the storage `key` of this `class`.
pub fn pickled_tensor(class: &str, key: usize, shape: &[usize], strides: &[usize]) -> Vec<u8> {
    let class = format!("ctorch\n{class}\n").into_bytes();
    let storage = [pickled_text("storage"), class, pickled_text(&key.to_string()), pickled_text("cpu")].concat();
    let layout = [pickled_numbers(shape), pickled_numbers(strides)].concat();
    [&b"ctorch._utils\n_rebuild_tensor_v2\n(("[..], &storage, b"K\0tQK\0", &layout, b"\x89}tR"].concat()
}

/// A file that holds a dictionary with these pickled `entries`.
pub fn torch_archive(entries: &[u8], storages: &[Vec<u8>], is_deflated: bool) -> Vec<u8> {
    let mut members = vec![("archive/data.pkl".to_owned(), [b"\x80\x02}(", entries, b"u."].concat())];
    members.extend(storages.iter().enumerate().map(|(key, data)| (format!("archive/data/{key}"), data.clone())));
    zip_file(&members, is_deflated)
}

/// A state dict of `F32` and `I32` tensors.
pub fn state_dict(tensors: &[Tensor], is_deflated: bool) -> Vec<u8> {
    let mut entries = Vec::new();
    for (key, tensor) in tensors.iter().enumerate() {
        let class = if tensor.dtype == safetensors::Dtype::F32 { "FloatStorage" } else { "IntStorage" };
        let strides: Vec<usize> = (1..=tensor.shape.len()).map(|next| tensor.shape[next..].iter().product()).collect();
        entries.extend([pickled_text(&tensor.name), pickled_tensor(class, key, &tensor.shape, &strides)].concat());
    }
    torch_archive(&entries, &tensors.iter().map(|tensor| tensor.data.clone()).collect::<Vec<_>>(), is_deflated)
}
