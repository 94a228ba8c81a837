//! The tensors of a model as they are stored, before any are grouped into weights or decoded.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Checkpoint, ModelPart};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup};
use crate::dtype::DType;
use crate::quant::{ByteRange, Part};
use crate::receipt::TensorDigest;
use crate::tensor::{ListedFile, Stored, TensorView, Unread};

/// Where the elements of a tensor are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Elements {
    /// These bytes are the elements in C order, little-endian.
    InPlace(ByteRange),
    /// They have to be put in that order first. Each is `width` bytes long.
    Gathered { view: TensorView, width: u64, is_big_endian: bool },
}

impl Checkpoint {
    /// Each stored tensor of `model`, still without its digest, and its elements or why they cannot be had.
    pub(crate) fn stored_tensors(&self, model: &ModelPart) -> Vec<(TensorDigest, Result<Elements, String>)> {
        let files: Vec<ListedFile> = model.files.iter().filter_map(|file| listed_file(file)).collect();
        let mut files_of_chunks: HashMap<&str, Vec<String>> = HashMap::default();
        for file in &files {
            for chunk in file.listing.tensors.iter().filter(|tensor| tensor.placement().chunk.is_some()) {
                files_of_chunks.entry(&chunk.name).or_default().push(file.name.to_string());
            }
        }
        let describe = |stored: Stored| {
            let mut files = files_of_chunks.remove(stored.name.as_str()).unwrap_or(vec![stored.file.name.to_string()]);
            files.dedup();
            let (name, dtype) = (stored.name.to_string(), stored.dtype_name().to_string());
            (TensorDigest { name, dtype, shape: stored.shape.to_vec(), digest: None, files }, elements(&stored))
        };
        Stored::all(&files, has_all_files(&self.expected, &model.files)).into_iter().map(describe).collect()
    }
}

/// `None` unless the tensors of `file` are listed.
pub(super) fn listed_file(file: &FileLookup) -> Option<ListedFile<'_>> {
    let found = file.sighting.as_ref().ok()?;
    Some(ListedFile {
        name: file.entry.name.as_str().into(),
        at: found.at.clone().into(),
        size: found.inspection.size,
        listing: file.header()?,
        u16_is_bf16: false,
    })
}

/// Whether no chunk of the model in `files` can be in a file that was not read.
pub(super) fn has_all_files(expected: &ExpectedFiles, files: &[&FileLookup]) -> bool {
    expected.content != Content::Weights && files.iter().all(|file| file.header().is_some())
}

fn elements(stored: &Stored) -> Result<Elements, String> {
    let dtype = stored.dtype_name();
    let is_empty = stored.shape.contains(&0);
    let is_big_endian = stored.is_big_endian() && !is_empty;
    if let (Ok(Part::Range(bytes)), false) = (&stored.elements, is_big_endian) {
        if bytes.bytes == 0 && !is_empty {
            return Err(format!("the length of its {dtype} data is unknown"));
        }
        return Ok(Elements::InPlace(bytes.clone()));
    }
    let not_in_order = || format!("elements of the dtype {dtype} are not put in order");
    match stored.element_view() {
        // Each half of a complex number would have to be turned by itself.
        Ok(_) if is_big_endian && stored.dtype == DType::C64 => Err(not_in_order()),
        Ok((view, width)) => Ok(Elements::Gathered { view, width, is_big_endian }),
        Err(Unread::UnknownDtype(_)) => Err(not_in_order()),
        Err(why) => Err(why.to_string()),
    }
}
