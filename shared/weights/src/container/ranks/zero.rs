//! DeepSpeed ZeRO. The model is its master weights, which lie in flat vectors in the optimizer files of all ranks.
//!
//! Stages 1 and 2 join the parameters of each optimizer group, and cut that among the ranks. Stage 3 cuts each parameter.
//! The order of `param_shapes` in a model file is the order in the vectors.

use std::mem::take;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use serde_json::Value;

use super::save::name_as_optimizer_state;
use super::{Layout, RankFile, Save, number_between};
use crate::container::{ChunkPosition, Storage, StoredTensor};
use crate::dtype::{DType, element_count};
use crate::limits;
use crate::source::split_name;
use crate::verdict::{Code, Finding};

pub const LAYOUT: Layout = Layout {
    save_of: |name| FileName::parse(split_name(name).1).map(|_| format!("{}*_states.pt", split_name(name).0)),
    record_keys: &[
        "param_shapes",
        "frozen_param_shapes",
        "shared_params",
        "dp_world_size",
        "global_steps",
        "skipped_steps",
        PARTITIONS,
        PADDINGS,
    ],
    join: |save| join(save).boxed_local(),
};

const PARTITIONS: &str = "optimizer_state_dict.partition_count";
const PADDINGS: &str = "optimizer_state_dict.param_alignment_paddings";
const GROUP_VECTORS: &str = "optimizer_state_dict.single_partition_of_fp32_groups.";
const PIECE_VECTORS: &str = "optimizer_state_dict.fp32_flat_groups.";

struct FileName<'a> {
    /// Such as `bf16_zero_pp_rank_`. Only the one model file of stages 1 and 2 has none.
    before_rank: Option<&'a str>,
    is_of_optimizer: bool,
    model_parallel_rank: u64,
}

impl<'a> FileName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let (start, end) = name.split_once("mp_rank_")?;
        let of_optimizer = number_between(end, "", "_optim_states.pt");
        let model_parallel_rank = of_optimizer.or(number_between(end, "", "_model_states.pt"))?;
        let before_rank = match start.strip_prefix("bf16_").unwrap_or(start) {
            "" => None,
            rest => {
                number_between(rest, "zero_pp_rank_", "_")?;
                Some(start.trim_end_matches('_').trim_end_matches(|letter: char| letter.is_ascii_digit()))
            }
        };
        Some(Self { before_rank, is_of_optimizer: of_optimizer.is_some(), model_parallel_rank })
    }
}

struct Parameter {
    name: String,
    shape: Vec<u64>,
    count: u64,
}

/// The files of a save by rank, as positions among its files. `None` for one that is lost or unread.
struct Ranks {
    /// One for each rank in stage 3, and else just one.
    models: Vec<Option<usize>>,
    optimizers: Vec<Option<usize>>,
    is_stage_3: bool,
}

/// The model's tensors, each with the position of its file.
type Placed = Vec<(usize, StoredTensor)>;

async fn join(save: &mut Save<'_>) {
    let Some(ranks) = Ranks::find(save) else {
        return save.keep_apart("it is also cut by tensor or pipeline parallelism");
    };
    check_steps(save, &ranks).await;
    check_ranks_differ(save, &ranks).await;
    let Some(&first) = ranks.models.iter().flatten().next() else {
        return save.keep_apart("without a model file, nothing names the values");
    };
    let Some(mut placed) = place_model(save, &ranks, first) else {
        return save.keep_apart("its vectors are not laid out as those of ZeRO stages 1 to 3 are");
    };
    placed.extend(tied_names(&save.files, &placed));

    // What is left is needed only to resume. The 16-bit copy of the model in stages 1 and 2 is among that.
    let used: HashSet<(usize, u64)> = placed.iter().map(|(position, tensor)| (*position, tensor.start)).collect();
    let is_vector = |name: &str| name.starts_with(GROUP_VECTORS) || name.starts_with(PIECE_VECTORS);
    let rank_of = |position| {
        [&ranks.models, &ranks.optimizers].into_iter().find_map(|all| all.iter().position(|&it| it == Some(position)))
    };
    for (position, file) in save.files.iter_mut().enumerate() {
        let mut rest = take(&mut file.listing.tensors);
        rest.retain(|it| it.bytes() > 0 && !is_vector(&it.name) && !used.contains(&(position, it.start)));
        let rank = rank_of(position).unwrap_or(position + ranks.optimizers.len());
        rest.iter_mut().for_each(|tensor| name_as_optimizer_state(tensor, rank));
        file.listing.tensors = rest;
        // The tensors now show all that these say.
        file.listing.metadata.0.retain(|(key, _)| !key.contains("param_shapes") && !key.contains("param_slice"));
    }
    for (position, tensor) in placed {
        save.files[position].listing.tensors.push(tensor);
    }
}

impl Ranks {
    /// `None` for a save with model parallelism.
    fn find(save: &mut Save) -> Option<Self> {
        let all: Vec<String> = save.files.iter().map(|file| file.name.clone()).chain(save.unread.clone()).collect();
        let names: Vec<FileName> = all.iter().filter_map(|name| FileName::parse(split_name(name).1)).collect();
        if names.iter().any(|name| name.model_parallel_rank > 0) {
            return None;
        }
        let start_of = |of_optimizer| {
            names.iter().filter(|name| name.is_of_optimizer == of_optimizer).find_map(|name| name.before_rank)
        };
        let has_piece_vectors = save.files.iter().any(|file| !vectors(file, PIECE_VECTORS).is_empty());
        let is_stage_3 = start_of(false).is_some() || has_piece_vectors;
        let stated = |key| save.files.iter().find_map(|file| file.number(key));
        let count = stated(PARTITIONS).or(stated("dp_world_size")).unwrap_or(1).clamp(1, limits::RANKS);

        let folder = split_name(&all[0]).0;
        let mut of_each_rank = |start: Option<&str>, kind: &str| -> Vec<Option<usize>> {
            let start = start.unwrap_or("zero_pp_rank_");
            (0..count).map(|rank| save.need(format!("{folder}{start}{rank}_mp_rank_00_{kind}_states.pt"))).collect()
        };
        // Before stage 3 the model file is a whole model, so people delete the others to save room.
        let needs_optimizers = is_stage_3 || start_of(true).is_some();
        let optimizers = if needs_optimizers { of_each_rank(start_of(true), "optim") } else { Vec::new() };
        let models = match is_stage_3 {
            true => of_each_rank(start_of(false), "model"),
            false => vec![save.need(format!("{folder}mp_rank_00_model_states.pt"))],
        };
        Some(Self { models, optimizers, is_stage_3 })
    }
}

async fn check_steps(save: &mut Save<'_>, ranks: &Ranks) {
    let of_model = |&position: &usize| Some((save.files[position].number("global_steps")?, position));
    let of_models: Vec<(u64, usize)> = ranks.models.iter().flatten().filter_map(of_model).collect();
    let of_optimizer = async |&position: &usize| Some((optimizer_step(save, position).await?, position));
    let of_optimizers = futures::future::join_all(ranks.optimizers.iter().flatten().map(of_optimizer)).await;
    let of_optimizers: Vec<(u64, usize)> = of_optimizers.into_iter().flatten().collect();

    if let Some(&(global, position)) = of_models.first()
        && let Some(latest) = of_optimizers.iter().map(|(step, _)| *step).max()
        && let model = &save.files[position]
        && latest.saturating_add(model.number("skipped_steps").unwrap_or(0)) != global
    {
        let message = format!(
            "it is of step {global}, but the optimizer has made {latest} steps; unless that was started anew during \
             the run, the files are of different saves"
        );
        save.findings.push(Finding::warning(Code::StepMismatch, message).about(&model.name));
    }
    save.expect_one_step(of_models);
    save.expect_one_step(of_optimizers);
}

/// Nothing in an optimizer file says which rank's it is, so one that was copied over another shows only in its values.
async fn check_ranks_differ(save: &mut Save<'_>, ranks: &Ranks) {
    let sample = async |&position: &usize| {
        let own = [GROUP_VECTORS, PIECE_VECTORS].into_iter().flat_map(|list| vectors(&save.files[position], list));
        let sample = save.sample(position, own.max_by_key(|vector| vector.bytes())?, Save::SAMPLE_BYTES).await?;
        // Runs of zeros or ones are alike by nature.
        let distinct: HashSet<&[u8]> = sample.chunks(4).collect();
        (distinct.len() * 16 > sample.len()).then(|| (sample.clone(), position))
    };
    let samples = futures::future::join_all(ranks.optimizers.iter().flatten().map(sample)).await;
    let mut first_with = HashMap::default();
    for (sample, position) in samples.into_iter().flatten() {
        let first = *first_with.entry(sample).or_insert(position);
        if first != position {
            let message =
                format!("it has the master weights of {}; one was copied over the other", save.files[first].name);
            save.findings.push(Finding::error(Code::DuplicateTensor, message).about(&save.files[position].name));
        }
    }
}

/// An optimizer file states no step, but Adam counts its own: in a tensor, or in a plain number.
async fn optimizer_step(save: &Save<'_>, position: usize) -> Option<u64> {
    let listing = &save.files[position].listing;
    let is_step = |name: &str| name.ends_with(".0.step");
    match listing.tensors.iter().find(|tensor| is_step(&tensor.name) && tensor.dtype == DType::F32) {
        Some(step) => Some(f32::from_le_bytes(*save.sample(position, step, 4).await?.first_chunk()?) as u64),
        None => listing.metadata.0.iter().find(|(key, _)| is_step(key))?.1.as_text()?.parse().ok(),
    }
}

/// `first` is the position of a model file. `None` if the layout is not understood.
fn place_model(save: &Save, ranks: &Ranks, first: usize) -> Option<Placed> {
    let model = &save.files[first];
    let module: Vec<StoredTensor> = model.listing.tensors.iter().filter_map(|it| within(it, "module.")).collect();
    if ranks.optimizers.is_empty() {
        return Some(module.into_iter().map(|tensor| (first, tensor)).collect());
    }
    let record = &model.listing.rank_record;
    let groups: Vec<Vec<Parameter>> = match record.get("param_shapes")? {
        Value::Array(groups) => groups.iter().map(parameters).collect::<Option<_>>()?,
        only => vec![parameters(only)?],
    };
    let mut placed = if ranks.is_stage_3 {
        let frozen = record.get("frozen_param_shapes").and_then(parameters).unwrap_or_default();
        [place_pieces(save, ranks, &groups)?, place_frozen_pieces(save, ranks, &frozen)?].concat()
    } else {
        place_groups(save, ranks, &groups)?
    };

    // A parameter that is wholly in lost files must still be listed, as one that cannot be read.
    let mut named: HashSet<String> = placed.iter().map(|(_, tensor)| tensor.name.to_string()).collect();
    let nothing = StoredTensor::new("", "F32", [0].into(), 0..0);
    for parameter in groups.iter().flatten().filter(|parameter| named.insert(parameter.name.clone())) {
        placed.push((first, chunk(parameter, 0, &nothing, 0..0)));
    }
    // Buffers are whole in the model file, and before stage 3 so are frozen parameters.
    let is_tied = |name: &str| ties(&save.files).any(|(alias, _)| alias == name);
    let is_whole =
        |tensor: &StoredTensor| tensor.bytes() > 0 && !named.contains(&*tensor.name) && !is_tied(&tensor.name);
    placed.extend(module.into_iter().filter(is_whole).map(|tensor| (first, tensor)));
    Some(placed)
}

fn parameters(shapes: &Value) -> Option<Vec<Parameter>> {
    let parameter = |(name, shape): (&String, &Value)| {
        let shape: Vec<u64> = shape.as_array()?.iter().map(Value::as_u64).collect::<Option<_>>()?;
        Some(Parameter { name: name.clone(), count: element_count(&shape)?, shape })
    };
    shapes.as_object()?.iter().map(parameter).collect()
}

/// `tensor` without the `start` of its name.
fn within(tensor: &StoredTensor, start: &str) -> Option<StoredTensor> {
    Some(StoredTensor { name: tensor.name.strip_prefix(start)?.into(), ..tensor.clone() })
}

/// The plain vectors in a list of `file`, in order.
fn vectors<'a>(file: &'a RankFile, list: &str) -> Vec<&'a StoredTensor> {
    let find = |number: usize| {
        let name = format!("{list}{number}");
        file.listing.tensors.iter().find(|tensor| tensor.name == name && is_plain_vector(tensor))
    };
    (0..).map_while(find).collect()
}

fn is_plain_vector(tensor: &StoredTensor) -> bool {
    tensor.shape.len() == 1 && tensor.storage == Storage::Plain && tensor.dtype.width().is_some()
}

/// The `elements` of `vector`, as those of `parameter` from `offset` on.
fn chunk(parameter: &Parameter, offset: u64, vector: &StoredTensor, elements: Range<u64>) -> StoredTensor {
    let byte_of = |element: u64| vector.start + element * vector.dtype.width().unwrap_or(0);
    let (start, end) = (byte_of(elements.start), byte_of(elements.end));
    let shape = [elements.end - elements.start].into();
    let mut chunk = StoredTensor { name: parameter.name.as_str().into(), shape, start, end, ..vector.clone() };
    let whole = Some(parameter.shape.clone());
    chunk.set_chunk(ChunkPosition { offsets: vec![offset], whole, is_flat: true, copy: 0 });
    chunk
}

/// Vectors that are read as one, each with the position of its file.
struct Joined<'a>(Vec<(usize, &'a StoredTensor)>);

impl Joined<'_> {
    fn length(&self) -> u64 {
        self.0.iter().map(|(_, vector)| vector.shape[0]).sum()
    }

    /// Its `wanted` elements, as those of `parameter` from `offset` on.
    fn chunks(&self, wanted: Range<u64>, parameter: &Parameter, offset: u64) -> Placed {
        let mut chunks = Vec::new();
        let mut start = 0;
        for &(position, vector) in &self.0 {
            let (from, to) = (wanted.start.max(start), wanted.end.min(start + vector.shape[0]));
            if from < to {
                chunks
                    .push((position, chunk(parameter, offset + from - wanted.start, vector, from - start..to - start)));
            }
            start += vector.shape[0];
        }
        chunks
    }
}

/// Stages 1 and 2. Nothing after a lost rank can be placed.
fn place_groups(save: &Save, ranks: &Ranks, groups: &[Vec<Parameter>]) -> Option<Placed> {
    let files: Vec<usize> = ranks.optimizers.iter().map_while(|position| *position).collect();
    let of_ranks: Vec<_> = files.iter().map(|&at| (at, vectors(&save.files[at], GROUP_VECTORS))).collect();
    let paddings = files.first().and_then(|&at| save.files[at].listing.rank_record.get(PADDINGS));
    let mut placed = Vec::new();
    for (group, parameters) in groups.iter().enumerate() {
        let joined = Joined(of_ranks.iter().map(|(at, own)| Some((*at, *own.get(group)?))).collect::<Option<_>>()?);
        let mut start = 0u64;
        for (position, parameter) in parameters.iter().enumerate() {
            let end = start.checked_add(parameter.count)?;
            placed.extend(joined.chunks(start..end, parameter, 0));
            start = end.checked_add(paddings.and_then(|all| all[group][position].as_u64()).unwrap_or(0))?;
        }
        // A group is padded at its end to a multiple of two values for each rank.
        let has_all_ranks = files.len() == ranks.optimizers.len();
        if has_all_ranks && joined.length().checked_sub(start)? >= 2 * files.len() as u64 {
            return None;
        }
    }
    Some(placed)
}

/// The elements of a `parameter` that this `rank` of so many `ranks` holds in stage 3, and the room that they take.
fn piece(parameter: &Parameter, rank: u64, ranks: usize) -> (Range<u64>, u64) {
    let room = parameter.count.div_ceil(ranks as u64);
    let [start, end] = [rank, rank + 1].map(|rank| room.saturating_mul(rank).min(parameter.count));
    (start..end, room)
}

fn place_pieces(save: &Save, ranks: &Ranks, groups: &[Vec<Parameter>]) -> Option<Placed> {
    let mut placed = Vec::new();
    for (rank, position) in (0..).zip(&ranks.optimizers) {
        let Some(at) = *position else { continue };
        let joined = Joined(vectors(&save.files[at], PIECE_VECTORS).into_iter().map(|vector| (at, vector)).collect());
        let mut start = 0u64;
        for parameter in groups.iter().flatten() {
            let (own, room) = piece(parameter, rank, ranks.optimizers.len());
            let next = start.checked_add(room)?;
            placed.extend(joined.chunks(start..start + (own.end - own.start), parameter, own.start));
            start = next;
        }
        if start != joined.length() {
            return None;
        }
    }
    Some(placed)
}

fn place_frozen_pieces(save: &Save, ranks: &Ranks, frozen: &[Parameter]) -> Option<Placed> {
    let mut placed = Vec::new();
    for (rank, position) in (0..).zip(&ranks.models) {
        let Some(at) = *position else { continue };
        let tensors = save.files[at].listing.tensors.iter().filter(|tensor| is_plain_vector(tensor));
        let fragments: HashMap<&str, &StoredTensor> =
            tensors.filter_map(|it| Some((it.name.strip_prefix("frozen_param_fragments.")?, it))).collect();
        for parameter in frozen {
            let (own, room) = piece(parameter, rank, ranks.models.len());
            let fragment = fragments.get(parameter.name.as_str()).filter(|fragment| fragment.shape[0] == room)?;
            placed.push((at, chunk(parameter, own.start, fragment, 0..own.end - own.start)));
        }
    }
    Some(placed)
}

/// Each further name of a parameter, and its first. In stage 3 only rank 0 lists those.
fn ties(files: &[RankFile]) -> impl Iterator<Item = (&str, &str)> {
    let mut listed = files.iter().filter_map(|file| file.listing.rank_record.get("shared_params")?.as_object());
    let ties = listed.find(|ties| !ties.is_empty()).into_iter().flatten();
    ties.filter_map(|(alias, original)| Some((alias.as_str(), original.as_str()?)))
}

/// The `placed` tensors again, under their further names.
fn tied_names(files: &[RankFile], placed: &Placed) -> Placed {
    let mut aliases = Vec::new();
    for (alias, original) in ties(files).filter(|(alias, _)| placed.iter().all(|(_, tensor)| tensor.name != *alias)) {
        for (position, tensor) in placed.iter().filter(|(_, tensor)| tensor.name == original) {
            aliases.push((*position, StoredTensor { name: alias.into(), ..tensor.clone() }));
        }
    }
    aliases
}
