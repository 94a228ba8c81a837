//! A training checkpoint holds a model beside its optimizer and often an average of it. An export
//! holds one of those parts, so the others are out of scope. The prefix rule then pairs what is left.

use indexmap::IndexSet;

use super::{Pair, Pairing};
use crate::header::Format;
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

fn part_of<'a>(tensor: &TensorRef<'a>) -> &'a str {
    tensor.name().split('.').next().unwrap_or_default()
}

fn is_state(part: &str) -> bool {
    STATE.iter().any(|start| part.starts_with(start))
}

pub fn apply(pairing: &mut Pairing) {
    match &pairing.options.part {
        Some(part) => keep_chosen_part(pairing, part),
        None => Side::BOTH.into_iter().for_each(|side| keep_model(pairing, side)),
    }
}

fn keep_chosen_part(pairing: &mut Pairing, part: &str) {
    let prefix = format!("{}.", part.trim_end_matches('.'));
    let mut is_found = false;
    for side in Side::BOTH {
        let (inside, outside): (Vec<_>, Vec<_>) =
            pairing.unpaired(side).into_iter().partition(|tensor| tensor.name().starts_with(&prefix));
        // An export's own names may start with `model.` too.
        if inside.first().is_some_and(is_saved_by_trainer) {
            is_found = true;
            exclude(pairing, outside, &format!("only the part {part:?} was asked for"));
        }
    }
    if !is_found {
        let parts: Vec<&str> = Side::BOTH.into_iter().flat_map(|side| parts(pairing, side)).collect();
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
    let opposite = parts(pairing, side.opposite());
    if opposite.iter().any(|part| is_state(part)) || opposite.iter().filter(|part| MODELS.contains(part)).count() > 1 {
        return;
    }
    let own = parts(pairing, side);
    let Some(model) = MODELS.into_iter().find(|model| own.contains(model)) else { return };
    let is_other_part = |tensor: &TensorRef| {
        let part = part_of(tensor);
        is_saved_by_trainer(tensor) && part != model && (is_state(part) || MODELS.contains(&part))
    };
    let others = pairing.unpaired(side).into_iter().filter(is_other_part).collect();
    exclude(
        pairing,
        others,
        &format!("of this training checkpoint only {model:?} is compared; --part chooses another"),
    );
}

/// The first segments of the names on `side`, if it is in a format in which trainers nest their state.
fn parts<'a>(pairing: &Pairing<'a>, side: Side) -> IndexSet<&'a str> {
    pairing.checkpoint(side).tensors(side).filter(is_saved_by_trainer).map(|tensor| part_of(&tensor)).collect()
}

fn is_saved_by_trainer(tensor: &TensorRef) -> bool {
    !matches!(Format::of_name(&tensor.file), Some(Format::Safetensors | Format::Gguf | Format::Npy | Format::Zip))
}

fn exclude<'a>(pairing: &mut Pairing<'a>, tensors: Vec<TensorRef<'a>>, reason: &str) {
    for tensor in tensors {
        pairing.add(Pair::Excluded(tensor, reason.to_owned()));
    }
}
