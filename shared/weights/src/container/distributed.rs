//! PyTorch's distributed checkpoints, in which each rank saves its own chunks of each tensor.
//!
//! A pickle called `.metadata` lists the items in each `.distcp` file. Every item is a whole
//! `torch.save` archive. The Hugging Face writer saves chunks as safetensors instead.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use futures::StreamExt;
use indexmap::{IndexMap, IndexSet};

use super::archive::placement::Described;
use super::archive::zip::{self, Archive};
use super::pickle::{Node, Pickle};
use super::{ChunkPosition, Container, Draft, Holds, Lister, Listing, Placement, Ranges, Stop, torch};
use crate::source::{Cost, Location, Source};
use crate::verdict::Code;
use crate::{human, limits};

pub const CONTAINER: Container =
    Container { takes: |name, _| is_data(name), holds: Holds::Model, lister: Lister::Plan };

/// The key in a safetensors header under which the Hugging Face writer places each chunk.
const SHARDING_INFO: &str = "DCP_SHARDING_INFO";

/// An item's directory and end records fit in this, so one read gives both.
const ITEM_END: u64 = 2048;

const AT_ONCE: usize = 16;

/// What `.metadata` says.
#[derive(Default)]
pub struct Plan {
    pub items_by_file: IndexMap<String, Vec<Item>>,
    pub unusual_imports: IndexSet<String>,
}

pub struct Item {
    tensor: Arc<Whole>,
    pub bytes: Range<u64>,
    /// Where the chunk is in that tensor.
    offsets: Box<[u64]>,
}

/// What the items of all ranks share.
struct Whole {
    name: String,
    /// `None` for any other object than a tensor, such as the step.
    shape: Option<Vec<u64>>,
}

impl Plan {
    /// Adds what one metadata file says.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        let pickle = Pickle::parse(bytes);
        self.unusual_imports.extend(pickle.unusual_imports());
        let root = pickle.root()?;
        let unknown = || Stop::not_read("it is not laid out as PyTorch's own metadata is");
        let entries = root.attribute("state_dict_metadata").ok_or_else(unknown)?.entries();
        let described: HashMap<&str, Node> =
            entries.filter_map(|[name, entry]| Some((short_name(name)?, entry))).collect();

        let (mut spent, mut stored) = (0, HashMap::default());
        let most_bytes = limits::pickle_memory(bytes.len());
        for [index, place] in root.attribute("storage_data").ok_or_else(unknown)?.entries() {
            let (file, item) = read_entry(index, place, &described, &mut stored).ok_or_else(unknown)?;
            // Each item's own copies of its name and shape are made when its file is listed.
            let axes = item.offsets.len() + item.tensor.shape.as_ref().map_or(0, Vec::len);
            spent += file.len() + item.tensor.name.len() + 8 * axes + size_of::<Item>();
            if spent > most_bytes {
                return Err(Stop::over_limit("what its pickle stands for", most_bytes as u64));
            }
            self.items_by_file.entry(file.to_owned()).or_default().push(item);
        }

        let has_chunks = |entry: Node| entry.attribute("chunks").is_some_and(|chunks| chunks.items().len() > 0);
        let lost = described.iter().filter(|(name, entry)| has_chunks(**entry) && !stored.contains_key(**name));
        match lost.map(|(name, _)| *name).min() {
            Some(name) => Err(Stop::damaged(format!("it does not say where {} is stored", human::clip(name, 200)))),
            None => Ok(()),
        }
    }
}

fn short_name(node: Node<'_>) -> Option<&str> {
    node.text().filter(|name| name.len() <= limits::NAME_BYTES)
}

/// The file and the item that one entry of `storage_data` describes. Its tensor joins those that are `stored`.
fn read_entry<'a>(
    index: Node<'a>,
    place: Node<'a>,
    described: &HashMap<&str, Node>,
    stored: &mut HashMap<&'a str, Arc<Whole>>,
) -> Option<(&'a str, Item)> {
    let (name, file) = (short_name(index.attribute("fqn")?)?, short_name(place.attribute("relative_path")?)?);
    let start = place.attribute("offset")?.unsigned()?;
    let bytes = start..start.checked_add(place.attribute("length")?.unsigned()?)?;
    if !stored.contains_key(name) {
        let shape = match described.get(name)?.attribute("size") {
            Some(size) => Some(size.dimensions()?),
            None => None,
        };
        stored.insert(name, Arc::new(Whole { name: name.to_owned(), shape }));
    }
    let tensor = stored[name].clone();
    let offsets = if tensor.shape.is_some() { index.attribute("offset")?.dimensions()? } else { Vec::new() };
    Some((file, Item { tensor, bytes, offsets: offsets.into() }))
}

/// Lists the `items` of the file at `at`, which has `size` bytes. Only the first fault is kept.
pub async fn read_items(source: &dyn Source, at: &Location, size: u64, items: &[Item]) -> (Draft, Cost) {
    let read = async |item: &Item| {
        let (file, mut draft) = (Ranges::new(source, at, item.bytes.clone()), Draft::default());
        let outcome = read_item(&file, size, item, &mut draft).await;
        if let whole @ Some(_) = item.tensor.shape.clone() {
            let position = ChunkPosition { offsets: item.offsets.to_vec(), whole, ..ChunkPosition::default() };
            mark_as_chunk(&mut draft, &item.tensor.name, position);
        }
        let about_item = |Stop(fault)| {
            let message = format!("in the item {}, {}", human::clip(&item.tensor.name, 200), fault.message);
            crate::verdict::Finding { message, ..*fault }
        };
        draft.findings.extend(outcome.map_err(about_item).err());
        (draft, file.cost())
    };
    let (mut all, mut total, mut footprint) = (Draft::default(), Cost::default(), 0);
    let mut drafts = futures::stream::iter(items).map(read).buffered(AT_ONCE);
    while let Some((draft, cost)) = drafts.next().await {
        total += cost;
        footprint += draft.footprint();
        if footprint > limits::PICKLE_EXPANSION {
            all.findings.push(*Stop::expands_too_far().0);
            break;
        }
        all.tensors.extend(draft.tensors);
        all.metadata.extend(draft.metadata);
        all.unusual_imports.extend(draft.unusual_imports);
        all.findings.extend(draft.findings);
    }
    all.findings.sort_by_key(|finding| finding.severity);
    all.findings.truncate(1);
    (all, total)
}

async fn read_item(file: &Ranges<'_>, file_size: u64, item: &Item, draft: &mut Draft) -> Result<(), Stop> {
    if item.bytes.end > file_size {
        return Err(Stop::error(Code::Truncated, format!("the file ends after {}", human::count(file_size, "byte"))));
    }
    let start = file.start(8).await?;
    if !zip::starts_archive(file).await? {
        return Err(match start.iter().all(|&byte| byte == 0) {
            true => Stop::damaged("the start is zeros, so it was never written"),
            false => Stop::not_read("the data is compressed, or in a form that is not read"),
        });
    }
    torch::read_zip(&Archive::open(file, ITEM_END).await?, &item.tensor.name, draft).await
}

/// Leaves in the `draft` of an item exactly one tensor, which is the chunk at `position`.
fn mark_as_chunk(draft: &mut Draft, name: &str, position: ChunkPosition) {
    if !matches!(&draft.tensors[..], [tensor] if tensor.name == name) {
        let unknown = Described::unknown(name.to_owned(), Vec::new());
        draft.tensors = vec![unknown.refused("one of its chunks cannot be read")];
    }
    draft.tensors[0].set_chunk(position);
}

/// Whether the file called `name` is one that `.metadata` describes.
pub fn is_data(name: &str) -> bool {
    name.ends_with(".distcp")
}

/// Whether the Hugging Face writer saved the file of this `listing`.
pub fn holds_chunks(listing: &Listing) -> bool {
    listing.metadata.get(SHARDING_INFO).is_some()
}

/// Marks the tensors of a safetensors file as chunks, if the Hugging Face writer saved it.
pub fn place_chunks(listing: &mut Listing) {
    let Some(text) = listing.metadata.text(SHARDING_INFO) else { return };
    let info: serde_json::Value = crate::json::read(text.as_bytes()).unwrap_or_default();
    for tensor in &mut listing.tensors {
        let saved = info[tensor.name.as_str()]["saved_offsets"].as_array();
        let offsets: Option<Vec<u64>> = saved.and_then(|saved| saved.iter().map(|offset| offset.as_u64()).collect());
        let refusal = offsets.is_none().then(|| format!("{SHARDING_INFO} does not place it").into());
        let chunk = ChunkPosition { offsets: offsets.unwrap_or_default(), ..ChunkPosition::default() };
        tensor.set_placement(Placement { chunk: Some(chunk), refusal, ..Placement::default() });
    }
}
