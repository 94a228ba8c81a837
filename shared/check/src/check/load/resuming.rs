//! Whether training can go on from a checkpoint: its optimizer's state against its model, and its trainer's state.

use foldhash::HashMap;

use crate::checkpoint::{Content, holds_model};
use crate::dtype::element_count;
use crate::human;
use crate::model::training::{TRAINER_STATE, step_in};
use crate::model::{Checkpoint, ModelPart};
use crate::name::path;
use crate::quant::Weight;
use crate::source::split_name;
use crate::verdict::{Code, Finding, Severity};

/// Each has the shape of its parameter, in Adam and in SGD.
const FIRST_MOMENTS: [&str; 2] = ["exp_avg", "momentum_buffer"];

pub fn findings(checkpoint: &Checkpoint, models: &[ModelPart]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for optimizer in models.iter().filter(|model| model.is_optimizer_state() && model.is_whole()) {
        let is_its_model = |model: &&ModelPart| model.folder() == optimizer.folder() && model.has_usual_name();
        let beside: Vec<&ModelPart> = models.iter().filter(is_its_model).collect();
        if !beside.is_empty() && beside.iter().all(|model| model.is_whole()) {
            findings.extend(moments_against_weights(checkpoint, optimizer, &beside));
        }
    }
    findings.extend(trainer_states(checkpoint));
    for saved in checkpoint.expected.saved_steps() {
        if !checkpoint
            .survey
            .files
            .iter()
            .any(|file| file.entry.name.starts_with(&saved.start) && holds_model(&file.entry.name))
        {
            let message = "this checkpoint has no weights; its save did not finish";
            findings.push(Finding::error(Code::MissingFile, message).about(&saved.start));
        }
    }
    findings
}

/// An optimizer numbers its parameters and does not name them, so all that shows is whether the shapes are the model's.
fn moments_against_weights(checkpoint: &Checkpoint, optimizer: &ModelPart, models: &[&ModelPart]) -> Option<Finding> {
    let weights_of = |model: &ModelPart| &checkpoint.weights.all[model.weights.clone()];
    let is_moment = |weight: &&Weight| FIRST_MOMENTS.contains(&path::last_segment(&weight.name));
    let moments: Vec<&Weight> = weights_of(optimizer).iter().filter(is_moment).collect();
    // GaLore and its kin keep moments of a lower rank.
    let is_projected = weights_of(optimizer).iter().any(|weight| weight.name.contains("projector"));

    let mut unused: HashMap<&[u64], u64> = HashMap::default();
    for weight in models.iter().flat_map(|model| weights_of(model)) {
        *unused.entry(&weight.shape).or_default() += 1;
    }
    let mut take = |shape: &[u64]| unused.get_mut(shape).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    let mut strays: Vec<&Weight> = moments.iter().copied().filter(|moment| !take(&moment.shape)).collect();
    unused.retain(|_, count| *count > 0);

    // A model may be fused or flattened in memory, and saved in parts.
    let size = |shape: &[u64]| u128::from(element_count(shape).unwrap_or(0));
    let unused_values: u128 = unused.iter().map(|(shape, &count)| size(shape) * u128::from(count)).sum();
    let has_room = strays.iter().map(|moment| size(&moment.shape)).sum::<u128>() == unused_values;
    let may_be_stack = |moment: &Weight| moment.shape.len() == 3 && unused.keys().any(|shape| shape.len() == 2);
    strays.retain(|moment| !may_be_stack(moment));
    let first = strays.first().filter(|_| !has_room && !is_projected)?;

    let differs_in_one_axis = |own: &[u64], other: &[u64]| {
        own.len() == other.len() && own.iter().zip(other).filter(|(own, other)| own != other).count() == 1
    };
    let is_resized = |moment: &&Weight| {
        let is_twin = |shape: &&[u64]| differs_in_one_axis(shape, &moment.shape) && shape.len() > 1;
        unused.keys().any(is_twin)
    };
    // A few further parameters, such as a head of values, may be trained and not saved with the model.
    let is_foreign = strays.iter().any(is_resized) || strays.len() * 2 > moments.len();
    let message = format!(
        "{} of its {} have a shape that no weight of the model has, such as {} with {}; it is the state of another \
         model, and resuming from it fails or trains wrongly",
        human::number(strays.len() as u64),
        human::count(moments.len(), "moment"),
        &first.name[optimizer.prefix.len()..],
        human::shape(&first.shape),
    );
    let severity = if is_foreign { Severity::Error } else { Severity::Warning };
    Some(Finding::new(Code::OptimizerMismatch, severity, message).about(&first.file))
}

/// The Trainer writes its state last, and cannot resume without it.
fn trainer_states(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut findings = Vec::new();
    for state in &checkpoint.trainer_states {
        let name = format!("{}{TRAINER_STATE}", state.folder);
        match (&state.step, step_of_folder(checkpoint, &state.folder)) {
            (Err(why), of_folder) => {
                let severity = if of_folder.is_some() { Severity::Error } else { Severity::Warning };
                let message = format!("the Trainer cannot resume from it: {why}");
                findings.push(Finding::new(Code::InvalidHeader, severity, message).about(&name));
            }
            (&Ok(step), Some(of_folder)) if step != of_folder => {
                let message = format!("it is of step {step}, but its folder is named for step {of_folder}");
                findings.push(Finding::warning(Code::StepMismatch, message).about(&name));
            }
            _ => {}
        }
    }
    let entries = &checkpoint.expected.entries;
    let has = |name: String| entries.iter().any(|entry| entry.name == name);
    for folder in entries.iter().filter_map(|entry| entry.name.strip_suffix("training_args.bin")) {
        let name = format!("{folder}{TRAINER_STATE}");
        let is_checkpoint = step_of_folder(checkpoint, folder).is_some();
        if checkpoint.expected.content == Content::Folder && is_checkpoint && !has(name.clone()) {
            let message =
                "not found; the Trainer writes it last and cannot resume without it, so the save did not finish";
            findings.push(Finding::error(Code::MissingFile, message).about(&name));
        }
    }
    findings
}

/// The step that the name of a `folder` within the source gives, or that of the source itself.
fn step_of_folder(checkpoint: &Checkpoint, folder: &str) -> Option<u64> {
    let path = if folder.is_empty() { checkpoint.name() } else { folder };
    step_in(split_name(path.trim_end_matches('/')).1)
}
