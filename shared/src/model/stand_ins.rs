//! Lets the quantization formats recognise tensors that are strided, deflated or saved in chunks.
//!
//! A format expects each tensor in one piece. So it is shown a survey in which such a tensor has a
//! stand-in: an entry in a header, for a place past the end of its file. The weights that draw on
//! those places then get views that gather the bytes from where they really are.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::Checkpoint;
use super::placed::{self, Placed};
use crate::checkpoint::{FileLookup, Found, Survey};
use crate::dtype::DType;
use crate::header::{self, Tensor};
use crate::quant::{ByteRange, Values, Weight};
use crate::tensor::{StandIn, TensorView};

/// Left between a file's end and its first stand-in, so that no read runs from one into the other.
const GAP: u64 = 1 << 20;

/// Those of one model, by the names of their tensors.
#[derive(Default)]
pub struct StandIns {
    by_name: IndexMap<String, StandIn>,
    /// The model's files, with the stand-ins in their headers.
    files: HashMap<String, Found>,
}

impl StandIns {
    /// Takes what can be read out of `placed`, if the model in `files` may be quantized.
    pub fn take(files: &[&FileLookup], placed: &mut Placed) -> Self {
        let may_hold_codes = |tensor: &Tensor| DType::named(&tensor.dtype).may_hold_codes() && tensor.shape.len() > 1;
        let mut tensors = files.iter().filter_map(|file| file.header()).flat_map(|header| &header.tensors);
        if placed.views.is_empty() || !tensors.any(may_hold_codes) {
            return Self::default();
        }
        let found = |file: &&FileLookup| Some((file.entry.name.clone(), file.sighting.clone().ok()?));
        let mut own = Self { files: files.iter().filter_map(found).collect(), ..Self::default() };
        let mut views: HashMap<String, TensorView> = std::mem::take(&mut placed.views).into_iter().collect();
        let mut entries = Vec::new();
        for weight in std::mem::take(&mut placed.weights) {
            if let Some(view) = views.get(&weight.name)
                && let Some((place, entry)) = own.make_room(&weight)
            {
                own.by_name.insert(weight.name.clone(), StandIn { place, view: view.clone() });
                entries.push((weight.file, entry));
            } else {
                placed.views.extend(views.remove_entry(&weight.name));
                placed.weights.push(weight);
            }
        }
        own.replace_entries(entries);
        own
    }

    /// Lengthens the file of `weight` by a place for it. `None` unless it has elements of whole bytes.
    fn make_room(&mut self, weight: &Weight) -> Option<(ByteRange, Tensor)> {
        header::dtype_bits(&weight.format).filter(|bits| bits.is_multiple_of(8) && weight.bytes > 0)?;
        let Found { at, inspection } = self.files.get_mut(&*weight.file)?;
        let offset = inspection.size?.checked_add(GAP)?;
        let start = offset.checked_sub(inspection.header.as_ref()?.data_start)?;
        inspection.size = Some(offset.checked_add(weight.bytes)?);
        let (name, dtype, shape) = (weight.name.clone(), weight.format.clone(), weight.shape.clone());
        let place = ByteRange { at: at.clone().into(), offset, bytes: weight.bytes };
        Some((place, Tensor { name, dtype, shape, start, end: start + weight.bytes }))
    }

    /// Puts `entries`, each with the name of its file, in place of the chunks that they stand for.
    fn replace_entries(&mut self, entries: Vec<(Arc<str>, Tensor)>) {
        for header in self.files.values_mut().filter_map(|found| found.inspection.header.as_mut()) {
            Arc::make_mut(header).tensors.retain(|tensor| !self.by_name.contains_key(&tensor.name));
        }
        for (file, entry) in entries {
            if let Some(header) = self.files.get_mut(&*file).and_then(|found| found.inspection.header.as_mut()) {
                Arc::make_mut(header).tensors.push(entry);
            }
        }
    }

    /// Gives `weight`, whose name starts with `prefix`, a view if it draws on stand-ins, and takes its recipe.
    fn resolve(&self, checkpoint: &Checkpoint, weight: &Weight, prefix: &str) -> Option<(Values, Option<TensorView>)> {
        let own_name = [weight.name[prefix.len()..].to_owned()];
        let names = if weight.stored.is_empty() { &own_name[..] } else { &weight.stored };
        let stand_ins: Vec<StandIn> = names.iter().filter_map(|name| self.by_name.get(name).cloned()).collect();
        let no_bytes = ByteRange { bytes: 0, ..stand_ins.first()?.place.clone() };
        let is_stand_in = |part: &ByteRange| stand_ins.iter().any(|stand_in| stand_in.place == *part);
        if weight.activation_scales.iter().any(|(_, scale)| is_stand_in(&scale.part)) {
            let why = "activation scales are not read when they are strided, deflated or in chunks";
            return Some((Values::Broken(placed::not_read(why)), None));
        }
        Some(match (checkpoint.view(weight), &weight.values) {
            (Ok(_), _) if weight.stored.is_empty() => {
                (placed::without_recipe(no_bytes), Some(stand_ins[0].view.clone()))
            }
            (Ok(view), _) => (placed::without_recipe(no_bytes), Some(view.drawing_on(&stand_ins))),
            (Err(_), Values::Broken(_)) => return None,
            (Err(why), _) => (Values::Opaque(no_bytes, why), None),
        })
    }
}

/// `survey` as the formats are to see it.
pub fn disguise<'a>(survey: &'a Survey, by_model: &[StandIns]) -> Cow<'a, Survey> {
    let mut disguised = Cow::Borrowed(survey);
    for stand_ins in by_model.iter().filter(|stand_ins| !stand_ins.by_name.is_empty()) {
        for file in &mut disguised.to_mut().files {
            if let Some(found) = stand_ins.files.get(&file.entry.name) {
                file.sighting = Ok(found.clone());
            }
        }
    }
    disguised
}

/// Leaves no weight of `checkpoint` with a recipe for bytes that are in no file.
pub fn resolve(checkpoint: &mut Checkpoint, by_model: &[StandIns]) {
    let models = checkpoint.weights.models.clone().into_iter().zip(by_model);
    for ((prefix, positions), stand_ins) in models.filter(|(_, stand_ins)| !stand_ins.by_name.is_empty()) {
        for position in positions {
            let Some((values, view)) = stand_ins.resolve(checkpoint, &checkpoint.weights.all[position], &prefix) else {
                continue;
            };
            let weight = &mut Arc::make_mut(&mut checkpoint.weights).all[position];
            match view {
                Some(view) => _ = checkpoint.views.insert(weight.name.clone(), view),
                None => {
                    checkpoint.views.remove(&weight.name);
                    weight.activation_scales.clear();
                }
            }
            weight.values = values;
        }
    }
}
