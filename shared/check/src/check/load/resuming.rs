//! Whether training can go on from a checkpoint: its optimizer's state against its model, and its trainer's state.

use foldhash::HashMap;

use crate::checkpoint::{Content, holds_model};
use crate::dtype::element_count;
use crate::human;
use crate::model::training::{TRAINER_STATE, TrainerState, step_in};
use crate::model::{Checkpoint, ModelPart};
use crate::name::path;
use crate::quant::Weight;
use crate::source::split_name;
use crate::verdict::{Code, Finding, Severity};

/// Each has the shape of its parameter, in Adam and in SGD.
const FIRST_MOMENTS: [&str; 2] = ["exp_avg", "momentum_buffer"];

/// A run has diverged if its loss is this many times its first, and over what guessing among a million tokens gives.
const LOSS_GROWTH: f64 = 5.0;
const RUINOUS_LOSS: f64 = 14.0;

pub fn findings(checkpoint: &Checkpoint, models: &[ModelPart]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for optimizer in models.iter().filter(|model| model.is_optimizer_state() && model.is_whole()) {
        let is_its_model = |model: &&ModelPart| model.folder() == optimizer.folder() && model.has_usual_name();
        let beside: Vec<&ModelPart> = models.iter().filter(is_its_model).collect();
        if !beside.is_empty() && beside.iter().all(|model| model.is_whole()) {
            findings.extend(moments_against_weights(checkpoint, optimizer, &beside));
        }
        findings.extend(unlike_moments(&checkpoint.weights.all[optimizer.weights.clone()]));
    }
    findings.extend(trainer_states(checkpoint));
    findings.extend(checkpoint.trainer_states.iter().filter_map(diverged_loss));
    findings.extend(unfinished_saves(checkpoint));
    findings
}

/// People delete the state of old checkpoints, so it is missed only in one that is later than another with it.
fn unfinished_saves(checkpoint: &Checkpoint) -> Vec<Finding> {
    let (mut findings, mut seen) = (Vec::new(), Vec::new());
    for saved in checkpoint.expected.saved_steps() {
        let entries = checkpoint.expected.entries.iter();
        let names: Vec<&str> =
            entries.map(|entry| &*entry.name).filter(|name| name.starts_with(&saved.start)).collect();
        if !names.iter().any(|name| holds_model(name)) {
            let message = "this checkpoint has no weights; its save did not finish";
            findings.push(Finding::error(Code::MissingFile, message).about(&saved.start));
            continue;
        }
        for file in ["optimizer.pt", "scheduler.pt"] {
            let name = format!("{}{file}", saved.start);
            if names.contains(&&*name) {
                seen.push(file);
            } else if seen.contains(&file) {
                let message = "not found, though an earlier checkpoint has it; resuming from here would start it anew";
                findings.push(Finding::warning(Code::MissingFile, message).about(&name));
            }
        }
    }
    findings
}

/// Weights can be ruined without growing much, which only the loss shows.
fn diverged_loss(state: &TrainerState) -> Option<Finding> {
    let (&(step, last), earlier) = state.losses.split_last()?;
    let name = format!("{}{TRAINER_STATE}", state.folder);
    let Some(last) = last else {
        return Some(Finding::warning(Code::NonFinite, format!("the loss at step {step} is not finite")).about(&name));
    };
    let first = earlier.first()?.1?;
    let is_ruinous = |loss: Option<f64>| loss.is_none_or(|loss| loss > RUINOUS_LOSS.max(LOSS_GROWTH * first));
    let (last_text, first_text) = (human::real(last), human::real(first));
    let message = format!("the loss has risen from {first_text} to {last_text} at step {step}; the run has diverged");
    // One high value may be a spike.
    let severity = if is_ruinous(earlier.last()?.1) { Severity::Error } else { Severity::Warning };
    is_ruinous(Some(last)).then(|| Finding::new(Code::ImplausibleValues, severity, message).about(&name))
}

/// The two moments of one parameter have one shape.
fn unlike_moments(state: &[Weight]) -> Option<Finding> {
    let shapes: HashMap<&str, &[u64]> = state.iter().map(|weight| (&*weight.name, &*weight.shape)).collect();
    let first_of =
        |second: &Weight| shapes.get(second.name.strip_suffix("_sq")?).filter(|&&shape| *shape != *second.shape);
    let (second, first) = state.iter().find_map(|second| Some((second, first_of(second)?)))?;
    let message = format!("it is {}, but its first moment is {}", human::shape(&second.shape), human::shape(first));
    Some(second.blame(Finding::error(Code::OptimizerMismatch, message)))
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
