//! Which weights files a check may leave out.
//!
//! Only a file that convention makes a copy or a by-product of a model that *is* read may be left
//! out. Any other could hold the very weights that the user cares about.

use super::Survey;
use crate::checkpoint::unsharded;
use crate::source::split_name;

/// Why a file is out of scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exclusion {
    Copy,
    TrainerState,
    /// The part of a trainer's state that a check of one source reads all the same.
    OptimizerState,
    EarlierSave,
}

impl Exclusion {
    pub fn reason(self) -> &'static str {
        match self {
            Self::EarlierSave => "not the save that `latest` names",
            Self::Copy => "by convention, a copy for another framework of a model that is read",
            Self::TrainerState | Self::OptimizerState => "by convention, a trainer's state and no part of the model",
        }
    }
}

/// The stems under which Transformers and Diffusers save a model for other frameworks.
const OTHER_STEMS: [(&str, &[&str]); 2] = [
    ("model", &["pytorch_model", "tf_model", "flax_model", "rust_model", "openvino_model", "consolidated"]),
    ("diffusion_pytorch_model", &["diffusion_flax_model", "openvino_model", "model"]),
];

/// Repositories keep exports for other runtimes in these folders, or under these endings.
const EXPORT_FOLDERS: [&str; 6] = ["onnx", "openvino", "coreml", "tflite", "original", "metal"];
const EXPORT_ENDINGS: [&str; 4] = [".onnx", ".onnx_data", ".tflite", ".mlmodel"];

/// What the Trainer of Transformers saves beside a model. A rank's number may follow.
const TRAINER_STEMS: [&str; 6] = ["training_args", "scheduler", "rng_state", "scaler", "random_states", "extra_state"];

/// A file's stem, without the numbers of its ranks.
fn unnumbered(name: &str) -> &str {
    let stem = stem(split_name(name).1);
    stem.split("_world_size_").next().unwrap_or(stem).trim_end_matches(|c: char| c.is_ascii_digit() || c == '_')
}

pub fn is_optimizer_file(name: &str) -> bool {
    matches!(unnumbered(name), "optimizer" | "optim")
}

/// The PyTorch files that libraries load from a folder, and the safetensors file that each stands for.
const MAIN_PYTORCH_FILES: [(&str, &str); 3] = [
    ("pytorch_model.bin", "model.safetensors"),
    ("diffusion_pytorch_model.bin", "diffusion_pytorch_model.safetensors"),
    ("adapter_model.bin", "adapter_model.safetensors"),
];

/// The models that have been read, and so may have copies and trainer state beside them.
pub struct ReadModels {
    safetensors: Vec<String>,
    /// Under the names that they would have as safetensors.
    pytorch: Vec<String>,
    earlier_saves: Vec<String>,
}

impl ReadModels {
    pub fn from_survey(survey: &Survey) -> Self {
        let read = survey.files.iter().filter(|file| file.header().is_some());
        let mut names: Vec<String> = read.map(|file| unsharded(&file.entry.name)).collect();
        names.dedup();
        let pytorch = names.iter().filter_map(|name| as_safetensors(name)).collect();
        names.retain(|name| name.ends_with(".safetensors"));
        Self { safetensors: names, pytorch, earlier_saves: survey.earlier_saves.clone() }
    }

    pub fn is_main_pytorch(name: &str) -> bool {
        as_safetensors(&unsharded(name)).is_some()
    }

    pub fn exclusion(&self, name: &str) -> Option<Exclusion> {
        if self.earlier_saves.iter().any(|folder| name.starts_with(folder)) {
            return Some(Exclusion::EarlierSave);
        }
        let beside_pytorch = || exclusion(name, &self.pytorch).filter(|_| !Self::is_main_pytorch(name));
        exclusion(name, &self.safetensors).or_else(beside_pytorch)
    }
}

fn as_safetensors(name: &str) -> Option<String> {
    let (folder, file) = split_name(name);
    if file.starts_with("model_world_size_") {
        return Some(format!("{folder}model.safetensors"));
    }
    let (_, safetensors) = MAIN_PYTORCH_FILES.iter().find(|(pytorch, _)| *pytorch == file)?;
    Some(format!("{folder}{safetensors}"))
}

/// Why the unread file `name` is out of scope beside these read `models`, if it is.
fn exclusion(name: &str, models: &[String]) -> Option<Exclusion> {
    let name = unsharded(name);
    let (folder, file) = split_name(&name);
    let beside: Vec<&str> =
        models.iter().map(|model| split_name(model)).filter(|model| model.0 == folder).map(|model| model.1).collect();

    if !beside.is_empty() && TRAINER_STEMS.contains(&unnumbered(file)) {
        return Some(Exclusion::TrainerState);
    }
    // The Trainer puts DeepSpeed's save in a folder beside the model that it has gathered.
    let (above, own_folder) = split_name(folder.trim_end_matches('/'));
    let is_below_model = own_folder.starts_with("global_step") && models.iter().any(|it| split_name(it).0 == above);
    if !beside.is_empty() && is_optimizer_file(file) || is_below_model && file.ends_with("_states.pt") {
        return Some(Exclusion::OptimizerState);
    }
    let is_copy = beside.iter().any(|model| is_copy_of(file, model)) || is_in_export_folder(folder, models);
    is_copy.then_some(Exclusion::Copy)
}

/// A file's name up to its first dot, which drops a variant such as `.fp16` with the extension.
fn stem(file: &str) -> &str {
    file.split('.').next().unwrap_or_default()
}

/// `model` is a safetensors file in the same folder as `file`.
fn is_copy_of(file: &str, model: &str) -> bool {
    let without_extension = |name: &'_ str| name.rsplit_once('.').map(|(rest, _)| rest.to_owned());
    if without_extension(file) == without_extension(model) {
        return true;
    }
    let Some((main, other_stems)) = OTHER_STEMS.iter().find(|(main, _)| *main == stem(model)) else { return false };
    stem(file) == *main || other_stems.contains(&stem(file)) || EXPORT_ENDINGS.iter().any(|end| file.ends_with(end))
}

/// Whether `folder` lies in one like `onnx/`, in a repository that has one of `models`.
fn is_in_export_folder(folder: &str, models: &[String]) -> bool {
    let mut repository = String::new();
    for part in folder.split_terminator('/') {
        if EXPORT_FOLDERS.contains(&part) && models.iter().any(|model| model.starts_with(&repository)) {
            return true;
        }
        repository = format!("{repository}{part}/");
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excluded(name: &str, model: &str) -> bool {
        exclusion(name, &[model.to_owned()]).is_some()
    }

    #[test]
    fn conventional_copies_and_trainer_state_are_excluded() {
        for name in [
            "tf_model.h5",
            "flax_model.msgpack",
            "pytorch_model-00001-of-00002.bin",
            "64-fp16.tflite",
            "onnx/decoder_model.onnx",
            "coreml/text/float32.mlpackage/Data/weights/weight.bin",
            "original/consolidated.00.pth",
            "training_args.bin",
            "rng_state_3.pth",
        ] {
            assert!(excluded(name, "model.safetensors"), "{name}");
        }
        assert!(excluded("unet/diffusion_pytorch_model.fp16.bin", "unet/diffusion_pytorch_model.safetensors"));
        assert!(excluded("v1-5-pruned.ckpt", "v1-5-pruned.safetensors"));
    }

    #[test]
    fn a_file_that_may_be_the_only_copy_is_not() {
        for name in ["unet/diffusion_pytorch_model.bin", "2_Dense/pytorch_model.bin", "projector.bin", "latents.npz"] {
            assert!(!excluded(name, "model.safetensors"), "{name}");
        }
        assert!(!excluded("pytorch_model.bin", "adapter_model.safetensors"));
        assert!(!excluded("a/onnx/model.onnx", "b/model.safetensors"));
        assert_eq!(exclusion("onnx/model.onnx", &[]), None);
    }
}
