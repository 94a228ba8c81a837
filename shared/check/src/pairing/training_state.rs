//! A training checkpoint holds a model beside its optimizer and often an average of it. An export
//! holds one of those parts, so the others are out of scope. The prefix rule then pairs what is left.

use indexmap::IndexSet;

use super::{Pair, Pairing};
use crate::format::Format;
use crate::human;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::verdict::Finding;

/// Where trainers keep a whole model, in the order in which one is chosen.
const MODELS: [&str; 10] = [
    "state_dict",
    "model",
    "model_state_dict",
    "module",
    "net",
    "current_model_state",
    "ema",
    "model_ema",
    "ema_state_dict",
    "state_dict_ema",
];

/// How the names of the parts that hold no model start.
const STATE: [&str; 9] =
    ["optim", "lr_scheduler", "scheduler", "scaler", "amp_scaler", "rng", "callbacks", "loops", "dataloader"];

/// The whole names of other such parts. They are seldom tensors, but may be.
const PROGRESS: [&str; 8] =
    ["step", "global_step", "iteration", "epoch", "loss", "val_loss", "best_loss", "train_state"];

/// The segment of the tensor's name that follows `wrapper`.
fn part_of<'a>(tensor: &TensorRef<'a>, wrapper: &str) -> &'a str {
    tensor.name().strip_prefix(wrapper).and_then(|rest| rest.split('.').next()).unwrap_or_default()
}

fn is_state(part: &str) -> bool {
    STATE.iter().any(|start| part.starts_with(start)) || PROGRESS.contains(&part) || part.contains("rng_state")
}

/// How one side is divided.
struct Parts<'a> {
    /// What the names of all parts follow, such as the `app.` of PyTorch's recipe for distributed checkpoints.
    wrapper: String,
    names: IndexSet<&'a str>,
}

impl<'a> Parts<'a> {
    /// There are none unless `side` is in a format in which trainers nest their state.
    fn of(pairing: &Pairing<'a>, side: Side) -> Self {
        let within = |wrapper: String| {
            let tensors = pairing.checkpoint(side).tensors(side).filter(is_saved_by_trainer);
            Self { names: tensors.map(|tensor| part_of(&tensor, &wrapper)).collect(), wrapper }
        };
        let outer = within(String::new());
        let only = outer.names.first().filter(|_| outer.names.len() == 1);
        only.map(|only| within(format!("{only}."))).filter(Self::has_optimizer).unwrap_or(outer)
    }

    fn has_optimizer(&self) -> bool {
        self.names.iter().any(|part| part.starts_with("optim"))
    }

    fn is_training_checkpoint(&self) -> bool {
        self.names.iter().any(|part| is_state(part))
            || self.names.iter().filter(|part| MODELS.contains(part)).count() > 1
    }
}

pub fn apply(pairing: &mut Pairing) {
    match &pairing.options.part {
        Some(part) => keep_chosen_part(pairing, part),
        None => Side::BOTH.into_iter().for_each(|side| keep_model(pairing, side)),
    }
}

fn keep_chosen_part(pairing: &mut Pairing, part: &str) {
    let (sides, mut is_found) = (Side::BOTH.map(|side| Parts::of(pairing, side)), false);
    for (side, Parts { wrapper, .. }) in Side::BOTH.into_iter().zip(&sides) {
        let prefix = format!("{wrapper}{}.", part.strip_prefix(wrapper.as_str()).unwrap_or(part).trim_end_matches('.'));
        let (inside, outside): (Vec<_>, Vec<_>) =
            pairing.unpaired(side).into_iter().partition(|tensor| tensor.name().starts_with(&prefix));
        // An export's own names may start with `model.` too.
        if inside.first().is_some_and(is_saved_by_trainer) {
            is_found = true;
            exclude(pairing, outside, &format!("only the part {part:?} was asked for"));
        }
    }
    if !is_found {
        let parts: Vec<&str> = sides.iter().flat_map(|side| &side.names).copied().collect();
        let known = if parts.is_empty() {
            "neither is a training checkpoint".to_owned()
        } else {
            format!("there are {}", human::short_list(&parts))
        };
        pairing.findings.push(Finding::unusable(format!("neither side has a part {part:?}; {known}")));
    }
}

fn keep_model(pairing: &mut Pairing, side: Side) {
    // Two training checkpoints are compared whole.
    if Parts::of(pairing, side.opposite()).is_training_checkpoint() {
        return;
    }
    let own = Parts::of(pairing, side);
    let model = MODELS.into_iter().find(|model| own.names.contains(model));
    let reason = match model {
        Some(model) => {
            format!("of this training checkpoint only \"{}{model}\" is compared; --part chooses another", own.wrapper)
        }
        // Some trainers put the model's own names beside the optimizer.
        None if own.has_optimizer() => "of this training checkpoint only the model is compared".to_owned(),
        None => return,
    };
    let is_other_part = |tensor: &TensorRef| {
        let part = part_of(tensor, &own.wrapper);
        is_saved_by_trainer(tensor) && Some(part) != model && (is_state(part) || MODELS.contains(&part))
    };
    let others = pairing.unpaired(side).into_iter().filter(is_other_part).collect();
    exclude(pairing, others, &reason);
}

fn is_saved_by_trainer(tensor: &TensorRef) -> bool {
    !matches!(Format::of_name(&tensor.file), Some(Format::Safetensors | Format::Gguf | Format::Npy | Format::Zip))
}

fn exclude<'a>(pairing: &mut Pairing<'a>, tensors: Vec<TensorRef<'a>>, reason: &str) {
    for tensor in tensors {
        pairing.add(Pair::Excluded(tensor, reason.to_owned()));
    }
}
