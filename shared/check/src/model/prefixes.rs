//! Keeps the weights of several models in one source apart, by a prefix for each model.
//!
//! A model's prefix is its folder, such as `unet/`. Beside other models, only the one that a
//! library would load keeps that; the others add their file's name, as in `model.fp16.safetensors:`.

use foldhash::HashSet;

use crate::checkpoint::{FileLookup, Model, is_optimizer_file, split_rank, unsharded};
use crate::container::ranks::Layout;
use crate::container::{Holds, distributed};
use crate::quant::Weight;
use crate::source::split_name;

/// The files that libraries load when they are given a folder, in order of preference.
const MAIN_MODELS: [&str; 7] = [
    "model.safetensors",
    "pytorch_model.bin",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin",
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.onnx",
];

/// Whether `model` is what libraries build as the quantization config of its folder says.
pub(super) fn goes_with_config(model: &Model, files: &[&FileLookup]) -> bool {
    let names = [model.name.trim_end_matches(".index.json").to_owned(), unsharded(&files[0].entry.name)];
    let is_main = |name: &str| MAIN_MODELS.contains(&name) && !name.starts_with("adapter") && !name.ends_with(".onnx");
    // MLX goes by the tensors, and its conversions keep the config of their source.
    !is_mlx(files[0]) && names.iter().any(|name| is_main(split_name(name).1))
}

pub(super) fn is_mlx(file: &FileLookup) -> bool {
    file.header().is_some_and(|listing| listing.metadata.text("format") == Some("mlx"))
}

/// What naming needs to know of a model.
struct Candidate<'a> {
    model: &'a Model,
    /// The name that it would have as one file, without its folder.
    file: String,
    folder: &'a str,
    is_readable: bool,
}

impl<'a> Candidate<'a> {
    fn new((model, files): &(&'a Model, Vec<&'a FileLookup>)) -> Self {
        let first = &files[0].entry.name;
        // A distributed checkpoint is named by a pattern, as no one rank's file stands for it.
        let is_distributed =
            distributed::is_data(first) || split_rank(first).is_some() || Layout::find(first).is_some();
        let (folder, file) = split_name(if is_distributed { &model.name } else { first });
        let is_readable = files.iter().any(|file| file.header().is_some());
        Self { model, file: unsharded(file), folder, is_readable }
    }

    /// An array's one tensor is named after its file already.
    fn is_array(&self) -> bool {
        Holds::from_name(&self.file) == Holds::Data
    }

    /// Lowest for the main model of a folder. A set with an index goes before a file of the same name.
    fn rank(&self) -> Option<(usize, bool)> {
        Some((MAIN_MODELS.iter().position(|main| *main == self.file)?, self.model.index.is_none()))
    }

    /// A prefix that no other model has.
    fn unique_prefix(&self) -> String {
        format!("{}:", self.model.name)
    }
}

/// The prefix of each of `models`, whose `weights` do not have one yet.
pub(super) fn prefixes(models: &[(&Model, Vec<&FileLookup>)], weights: &[Vec<Weight>]) -> Vec<String> {
    let candidates: Vec<Candidate> = models.iter().map(Candidate::new).collect();
    if candidates.iter().filter(|candidate| candidate.is_readable).count() <= 1 {
        return vec![String::new(); models.len()];
    }
    let mut prefixes: Vec<String> = (0..candidates.len()).map(|n| usual_prefix(&candidates, n)).collect();

    // Names can still clash, as `emb.npy` does with a tensor `emb` beside it. Arrays give way.
    let mut order: Vec<usize> = (0..candidates.len()).collect();
    order.sort_by_key(|&n| candidates[n].is_array());
    let mut taken = HashSet::default();
    for n in order {
        if weights[n].iter().any(|weight| taken.contains(&format!("{}{}", prefixes[n], weight.name))) {
            prefixes[n] = candidates[n].unique_prefix();
        }
        taken.extend(weights[n].iter().map(|weight| format!("{}{}", prefixes[n], weight.name)));
    }
    without_absolute_folders(prefixes)
}

/// A manifest may list absolute paths, whose first folders often name a user and must not become part of a
/// tensor's name. Such a prefix keeps as few of its last parts as tell the models apart.
fn without_absolute_folders(prefixes: Vec<String>) -> Vec<String> {
    let distinct = |all: &[String]| all.iter().collect::<HashSet<_>>().len();
    let deepest = prefixes.iter().map(|prefix| prefix.matches('/').count()).max().unwrap_or(0);
    for kept in 1..deepest {
        let shorten = |prefix: &String| match prefix.rmatch_indices('/').nth(kept) {
            Some((slash, _)) if prefix.starts_with('/') => prefix[slash + 1..].to_owned(),
            _ => prefix.clone(),
        };
        let shortened: Vec<String> = prefixes.iter().map(shorten).collect();
        if distinct(&shortened) == distinct(&prefixes) {
            return shortened;
        }
    }
    prefixes
}

fn usual_prefix(candidates: &[Candidate], position: usize) -> String {
    let own = &candidates[position];
    if own.is_array() {
        return own.folder.to_owned();
    }
    let is_neighbour = |(n, other): &(usize, &Candidate)| {
        let gives_way = is_optimizer_file(&other.file) && !is_optimizer_file(&own.file);
        *n != position && other.is_readable && other.folder == own.folder && !gives_way
    };
    let neighbours: Vec<(usize, &Candidate)> = candidates.iter().enumerate().filter(is_neighbour).collect();
    let is_outranked = |rank| {
        neighbours.iter().any(|(n, other)| other.rank().is_some_and(|other_rank| (other_rank, *n) < (rank, position)))
    };
    let is_main = own.rank().is_some_and(|rank| !is_outranked(rank));
    if is_main || neighbours.is_empty() {
        own.folder.to_owned()
    } else if neighbours.iter().any(|(_, other)| other.file == own.file) {
        own.unique_prefix()
    } else {
        format!("{}{}:", own.folder, own.file)
    }
}
