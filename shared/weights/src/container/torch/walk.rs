//! Walks the object that was saved, naming each tensor and each plain value by its dotted path.

use foldhash::HashSet;

use super::numpy;
use super::tensor::{self, Saved};
use crate::container::archive::Stop;
use crate::container::pickle::Node;
use crate::{human, limits};

/// Plain values are kept as metadata down to this depth, and so many at each depth. A long history
/// of losses then cannot push out the step.
const METADATA_DEPTH: usize = 6;
const METADATA_PER_DEPTH: usize = 500;
const METADATA_CHARS: usize = 500;

/// What a visit and a tensor count against [`limits::PICKLE_EXPANSION`], beside their names.
const VISIT_COST: usize = 64;
const TENSOR_COST: usize = 256;

/// A pickled module keeps its tensors under these attributes, which its state dict does not name.
const MODULE_PARTS: [&str; 3] = ["_parameters", "_buffers", "_modules"];

#[derive(Default)]
pub struct Found<'a> {
    pub tensors: Vec<Saved<'a>>,
    pub metadata: Vec<(String, String)>,
}

struct Visit<'a> {
    node: Node<'a>,
    name: String,
    depth: usize,
}

#[derive(Default)]
struct Walk<'a> {
    found: Found<'a>,
    pending: Vec<Visit<'a>>,
    /// The containers from the root down to the one being visited.
    ancestors: Vec<u32>,
    /// Objects refer to one another freely, so each is entered only once.
    entered: HashSet<u32>,
    names: HashSet<String>,
    metadata_counts: [usize; METADATA_DEPTH],
    spent: usize,
}

/// `name` is that of `root`, and may be empty.
pub fn walk<'a>(root: Node<'a>, name: &str) -> Result<Found<'a>, Stop> {
    let mut walk = Walk { pending: vec![Visit { node: root, name: name.to_owned(), depth: 0 }], ..Walk::default() };
    while let Some(visit) = walk.pending.pop() {
        walk.visit(visit)?;
    }
    Ok(walk.found)
}

impl<'a> Walk<'a> {
    fn visit(&mut self, visit: Visit<'a>) -> Result<(), Stop> {
        let node = visit.node;
        if numpy::is_array(node) {
            return numpy::as_unread_tensor(node).map_or(Ok(()), |saved| self.add_tensor(saved, visit.name));
        }
        if let Some(saved) = tensor::recognise(node) {
            return self.add_tensor(saved, visit.name);
        }
        self.spend(node.items().len())?;
        if is_plain(node) {
            self.add_metadata(visit);
            return Ok(());
        }

        self.ancestors.truncate(visit.depth);
        let is_object = node.function().is_some_and(|[module, _]| module != "collections");
        if self.ancestors.contains(&node.identity()) || is_object && !self.entered.insert(node.identity()) {
            return Ok(());
        }
        if visit.depth >= limits::NESTING {
            return Err(Stop::not_read(format!("its pickle nests deeper than the limit of {}", limits::NESTING)));
        }
        self.ancestors.push(node.identity());
        let first_child = self.pending.len();
        self.add_children(&visit)?;
        self.pending[first_child..].reverse();
        Ok(())
    }

    fn add_children(&mut self, parent: &Visit<'a>) -> Result<(), Stop> {
        let node = parent.node;
        for (position, [key, value]) in node.entries().enumerate() {
            self.add_entry(parent, position, key, value)?;
        }
        for (position, item) in node.items().enumerate() {
            self.add_child(parent, &position.to_string(), item)?;
        }
        if node.function() == Some(["collections", "OrderedDict"]) {
            // Python 2 passed the entries as a list of pairs. The state holds only versions of modules.
            for (position, pair) in node.argument(0).into_iter().flat_map(Node::items).enumerate() {
                self.add_entry(parent, position, pair.item(0).unwrap_or(pair), pair.item(1).unwrap_or(pair))?;
            }
            return Ok(());
        }
        for part in [node.state(), node.arguments()].into_iter().flatten() {
            self.add_child(parent, "", part)?;
        }
        Ok(())
    }

    /// A key that is itself an object gives way to its position.
    fn add_entry(&mut self, parent: &Visit<'a>, position: usize, key: Node, value: Node<'a>) -> Result<(), Stop> {
        let key = key.scalar(limits::NAME_BYTES).unwrap_or_else(|| position.to_string());
        self.add_child(parent, if MODULE_PARTS.contains(&key.as_str()) { "" } else { &key }, value)
    }

    fn add_child(&mut self, parent: &Visit<'a>, key: &str, node: Node<'a>) -> Result<(), Stop> {
        self.spend(VISIT_COST + parent.name.len() + key.len())?;
        let dot = if parent.name.is_empty() || key.is_empty() { "" } else { "." };
        self.pending.push(Visit { node, name: format!("{}{dot}{key}", parent.name), depth: parent.depth + 1 });
        Ok(())
    }

    fn add_tensor(&mut self, mut saved: Saved<'a>, mut name: String) -> Result<(), Stop> {
        if name.is_empty() {
            name = "tensor".to_owned();
        }
        // The keys `a.b` and `a`, then `b`, spell the same path.
        while !self.names.insert(name.clone()) {
            self.spend(name.len())?;
            name = format!("{name}#{}", self.found.tensors.len());
        }
        self.spend(TENSOR_COST + name.len() + 16 * saved.tensor.shape.len())?;
        saved.tensor.name = name;
        self.found.tensors.push(saved);
        Ok(())
    }

    fn add_metadata(&mut self, Visit { node, name, depth }: Visit) {
        let Some(count) = self.metadata_counts.get_mut(depth).filter(|count| **count < METADATA_PER_DEPTH) else {
            return;
        };
        // An empty tuple here is most often the arguments of an object.
        let is_empty = node.is_sequence() && node.items().len() == 0;
        if !is_empty && !name.is_empty() {
            *count += 1;
            self.found.metadata.push((human::clip(&name, METADATA_CHARS).into_owned(), plain_text(node)));
        }
    }

    fn spend(&mut self, cost: usize) -> Result<(), Stop> {
        self.spent += cost;
        if self.spent > limits::PICKLE_EXPANSION {
            return Err(Stop::expands_too_far());
        }
        Ok(())
    }
}

fn is_scalar(node: Node) -> bool {
    node.is_scalar() || numpy::scalar(node).is_some()
}

/// Whether `node` is a single value, or a list of such.
fn is_plain(node: Node) -> bool {
    is_scalar(node) || node.is_sequence() && node.items().all(is_scalar)
}

fn plain_text(node: Node) -> String {
    let text_of = |node: Node| node.scalar(METADATA_CHARS).or_else(|| numpy::scalar(node));
    text_of(node).unwrap_or_else(|| {
        let items: Vec<String> = node.items().take(METADATA_CHARS).filter_map(text_of).collect();
        human::clip(&format!("[{}]", items.join(", ")), METADATA_CHARS).into_owned()
    })
}
