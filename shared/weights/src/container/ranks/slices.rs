//! Plain tensor-parallel slices, as in `mp_rank_01/model_optim_rng.pt` and `consolidated.01.pth`.
//!
//! No file says how they were cut. A weight is joined only where its role, its shape and a sample of its values all
//! agree on that. Any other stays in its slices.

use std::collections::BTreeSet;
use std::mem::take;

use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use futures::future::join_all;

use super::save::{name_as_optimizer_state, name_as_slice};
use super::{Layout, Save, number_between};
use crate::container::{ChunkPosition, StoredTensor};
use crate::name::{Kind, Module, Role, path};
use crate::source::split_name;
use crate::verdict::{Code, Finding};

pub const LAYOUT: Layout = Layout {
    save_of: |name| split_rank(name).map(|(before, _, after)| format!("{before}*{}", after.replace('/', ":"))),
    record_keys: &["iteration", "args.tensor_model_parallel_size"],
    join: |save| join(save).boxed_local(),
};

/// A file's rank, between the rest of its name.
fn split_rank(name: &str) -> Option<(&str, u64, &str)> {
    let (folder, file) = split_name(name);
    let (rank, after) = match number_between(file, "consolidated.", ".pth") {
        Some(rank) => (rank, ".pth"),
        None if file.ends_with(".pt") => {
            let own_folder = split_name(folder.strip_suffix('/')?).1;
            (number_between(own_folder, "mp_rank_", "")?, &name[folder.len() - 1..])
        }
        None => return None,
    };
    Some((name.strip_suffix(after)?.strip_suffix(&format!("{rank:02}"))?, rank, after))
}

#[derive(Clone, Copy, PartialEq)]
enum Cut {
    /// Each rank has all of it.
    None,
    Along(usize),
    Unknown,
}

/// What samples of a tensor's slices show.
#[derive(Clone, Copy, PartialEq)]
enum Slices {
    AllAlike,
    AllDifferent,
    Mixed,
}

async fn join(save: &mut Save<'_>) {
    let ranks = find_ranks(save);
    let steps = save.files.iter().zip(0..).filter_map(|(file, position)| Some((file.number("iteration")?, position)));
    save.expect_one_step(steps.collect());
    let ranks: Vec<usize> = match ranks.into_iter().collect::<Option<Vec<usize>>>() {
        Some(ranks) if ranks.len() > 1 => ranks,
        Some(_) => return,
        None => return save.keep_apart("a rank's file is lost or cannot be read"),
    };
    for (rank, &position) in ranks.iter().enumerate() {
        name_parts(&mut save.files[position].listing.tensors, rank);
    }

    let cuts = find_cuts(save, &ranks).await;
    save.findings.extend(faults(save, &ranks, &cuts));
    let mut reached: HashMap<&str, u64> = HashMap::default();
    let mut has_slices = false;
    for (rank, &position) in ranks.iter().enumerate() {
        let mut tensors = take(&mut save.files[position].listing.tensors);
        for tensor in tensors.iter_mut().filter(|tensor| !super::is_optimizer_state(&tensor.name)) {
            let mut chunk = ChunkPosition { offsets: vec![0; tensor.shape.len()], ..ChunkPosition::default() };
            match cuts.get_key_value(tensor.name.as_str()) {
                Some((_, Cut::None)) => chunk.copy = rank as u32,
                Some((name, &Cut::Along(axis))) => {
                    let end = reached.entry(name).or_default();
                    chunk.offsets[axis] = *end;
                    *end = end.saturating_add(tensor.shape[axis]);
                }
                Some((_, Cut::Unknown)) | None => {
                    has_slices = true;
                    name_as_slice(tensor, rank);
                    continue;
                }
            }
            tensor.set_chunk(chunk);
        }
        save.files[position].listing.tensors = tensors;
    }
    if has_slices {
        save.note_slices("for some tensors nothing proves how they are cut");
    }
}

/// A projection that a rank lacks, or of which all ranks have the same slice.
fn faults(save: &Save, ranks: &[usize], cuts: &HashMap<String, Cut>) -> Vec<Finding> {
    let is_projection = |name: &&str| {
        let role = Role::from_name(name);
        role.kind == Kind::Weight
            && role.module.is_known_part()
            && role.module != Module::Router
            && !role.is_routed_expert()
    };
    let projections_of = |position: usize| -> BTreeSet<&str> {
        save.files[position].listing.tensors.iter().map(|tensor| tensor.name.as_str()).filter(is_projection).collect()
    };
    let all: BTreeSet<&str> = ranks.iter().flat_map(|&position| projections_of(position)).collect();
    let mut findings = Vec::new();
    for &position in ranks {
        if let Some(lost) = all.difference(&projections_of(position)).next() {
            let message = format!("it lacks its slice of {lost}, which another rank has");
            findings.push(Finding::error(Code::RanksDiffer, message).about(&save.files[position].name));
        }
    }
    // Attention may be left whole on purpose, but then it is in every layer.
    let is_whole = |name: &str| cuts.get(name) == Some(&Cut::None);
    let cut_modules: HashSet<Module> =
        all.iter().filter(|it| !is_whole(it)).map(|it| Role::from_name(it).module).collect();
    let is_odd = |name: &&str| cut_modules.is_empty() || cut_modules.contains(&Role::from_name(name).module);
    if let Some(repeated) = all.iter().copied().filter(|name| is_whole(name)).find(is_odd) {
        let message = format!("every rank has the same values for {repeated}, so one rank's slice was saved for all");
        findings.push(Finding::error(Code::DuplicateTensor, message).about(&save.files[0].name));
    }
    findings
}

/// The position of each rank's file. Unless a count is stated, the highest rank is taken for the last.
fn find_ranks(save: &mut Save) -> Vec<Option<usize>> {
    let names = save.files.iter().map(|file| &file.name).chain(&save.unread);
    let highest = names.filter_map(|name| Some(split_rank(name)?.1)).max().unwrap_or(0);
    let stated = save.files[0].number("args.tensor_model_parallel_size").unwrap_or(0).min(crate::limits::RANKS);
    let first = save.files[0].name.clone();
    let Some((before, _, after)) = split_rank(&first) else { return Vec::new() };
    (0..stated.max(highest + 1)).map(|rank| save.need(format!("{before}{rank:02}{after}"))).collect()
}

/// Megatron keeps the model under `model`, beside the optimizer and the random state.
fn name_parts(tensors: &mut [StoredTensor], rank: usize) {
    let is_beside_model = |name: &str| !name.starts_with("model.") && name.split('.').any(is_state);
    let is_nested = tensors.iter().all(|tensor| tensor.name.starts_with("model.") || is_beside_model(&tensor.name));
    for tensor in tensors.iter_mut().filter(|_| is_nested) {
        match tensor.name.strip_prefix("model.") {
            Some(own) => tensor.name = own.into(),
            None => name_as_optimizer_state(tensor, rank),
        }
    }
}

fn is_state(segment: &str) -> bool {
    ["optim", "opt_", "rng", "rerun", "args"].iter().any(|start| segment.starts_with(start))
}

/// The cut of each tensor that all `ranks` have, in one shape.
async fn find_cuts(save: &Save<'_>, ranks: &[usize]) -> HashMap<String, Cut> {
    let mut by_name: HashMap<&str, Vec<(usize, &StoredTensor)>> = HashMap::default();
    for &position in ranks {
        for tensor in &save.files[position].listing.tensors {
            by_name.entry(&tensor.name).or_default().push((position, tensor));
        }
    }
    by_name.retain(|_, slices| slices.len() == ranks.len() && slices.iter().all(|it| it.1.shape == slices[0].1.shape));
    let widths = Widths::of(&save.files[ranks[0]].listing.tensors, ranks.len() as u64);

    let mut cuts = HashMap::default();
    for (name, slices) in &by_name {
        let samples = join_all(slices.iter().map(|&(at, tensor)| save.sample(at, tensor, Save::SAMPLE_BYTES))).await;
        let equal_neighbours = samples.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let seen = match equal_neighbours {
            _ if samples.contains(&None) => Slices::Mixed,
            0 => Slices::AllDifferent,
            count if count + 1 == samples.len() => Slices::AllAlike,
            _ => Slices::Mixed,
        };
        cuts.insert((*name).to_owned(), widths.cut(Role::from_name(name), &slices[0].1.shape, seen));
    }
    // A bias starts as zeros on every rank, so it goes by its weight.
    for name in by_name.keys().filter(|name| Role::from_name(name).kind == Kind::Bias) {
        if let Some(&of_weight) = cuts.get(&format!("{}.weight", path::parent(name))) {
            cuts.insert((*name).to_owned(), if of_weight == Cut::Along(1) { Cut::None } else { of_weight });
        }
    }
    cuts
}

/// The sizes against which a slice's shape shows its cut.
struct Widths {
    /// The length of the longest norm, which no rank cuts.
    hidden: Option<u64>,
    /// The columns of a slice of each down projection.
    feed_forward: Vec<u64>,
    ranks: u64,
}

impl Widths {
    fn of(tensors: &[StoredTensor], ranks: u64) -> Self {
        let last_sizes = |module: Module| {
            let own = tensors.iter().filter(move |tensor| Role::from_name(&tensor.name).is_weight_of(module));
            own.filter_map(|tensor| tensor.shape.last().copied())
        };
        Self { hidden: last_sizes(Module::Norm).max(), feed_forward: last_sizes(Module::Down).collect(), ranks }
    }

    fn cut(&self, role: Role, shape: &[u64], seen: Slices) -> Cut {
        let is_hidden = |size: u64| Some(size) == self.hidden;
        match (role.module, shape, seen) {
            // A norm that differs between ranks is a fault, which comparing its copies shows.
            (Module::Norm, &[length], _) if is_hidden(length) => Cut::None,
            (.., Slices::AllAlike) => Cut::None,
            (.., Slices::Mixed) => Cut::Unknown,
            // With more rows than the down projection has columns, it holds gate and up, fused within each rank.
            (Module::Gate | Module::Up, &[rows, _], _) if !self.feed_forward.contains(&rows) => Cut::Unknown,
            (Module::Query | Module::Key | Module::Value | Module::Gate | Module::Up, &[_, columns], _)
            | (Module::Embedding | Module::Head, &[_, columns], _)
                if is_hidden(columns) =>
            {
                Cut::Along(0)
            }
            (Module::Output | Module::Down, &[rows, _], _) if is_hidden(rows) => Cut::Along(1),
            (Module::Embedding, &[_, columns], _) if is_hidden(columns.saturating_mul(self.ranks)) => Cut::Along(1),
            _ => Cut::Unknown,
        }
    }
}
