//! ONNX: one protobuf with a graph of nodes, whose weights are in it or in files beside it.

mod node;
mod tensor;
mod weights;
mod wire;

use std::collections::VecDeque;
use std::ops::Range;

use futures::FutureExt;
use indexmap::IndexMap;

use self::node::Node;
use self::tensor::Initializer;
pub use self::weights::{GraphWeight, Quantization, Spread};
use self::wire::{Reader, Value};
use super::{Container, Draft, Holds, Lister, Ranges, Stop, StoredTensor};
use crate::format::Format;
use crate::human;
use crate::verdict::{Code, Finding};

pub const CONTAINER: Container = Container {
    takes: |_, format| format == Format::Onnx,
    holds: Holds::Graph,
    lister: Lister::Archive(|file, draft| list(file, draft).boxed_local()),
};

/// A `Constant` node with fewer values than this is a shape, an index or a factor, and is not listed.
const SMALLEST_CONSTANT: u64 = 64;

/// What a model's graph says of its tensors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    /// Those that are not simply a tensor under its own name.
    pub weights: Vec<GraphWeight>,
    /// The tensors in other files, by each file's name relative to the model's folder.
    pub external: IndexMap<String, Vec<StoredTensor>>,
}

/// All that is kept of the main graph and those within its nodes.
#[derive(Default)]
struct Contents {
    nodes: Vec<Node>,
    initializers: Vec<Initializer>,
    unread_graphs: VecDeque<Range<u64>>,
    has_sparse_tensors: bool,
}

async fn list(file: &Ranges<'_>, draft: &mut Draft) -> Result<(), Stop> {
    let (mut reader, mut contents) = (Reader::new(file), Contents::default());
    let mut model = 0..file.size();
    let (mut has_graph, mut has_operator_set) = (false, false);
    while let Some(field) = reader.next(&mut model).await? {
        match field {
            (2, Value::Bytes(text)) => draft.metadata.push(("producer_name".to_owned(), reader.text(text).await?)),
            (3, Value::Bytes(text)) => draft.metadata.push(("producer_version".to_owned(), reader.text(text).await?)),
            (7, Value::Bytes(graph)) => {
                has_graph = true;
                contents.unread_graphs.push_back(graph);
                while let Some(graph) = contents.unread_graphs.pop_front() {
                    contents.add_graph(&mut reader, graph).await?;
                }
            }
            (8, _) => has_operator_set = true,
            (14, Value::Bytes(entry)) => draft.metadata.push(reader.entry(entry).await?),
            _ => {}
        }
    }
    // The list of operator sets follows the graph, so a file that is cut just between them still parses.
    if !has_graph || !has_operator_set {
        return Err(Stop::error(Code::Truncated, "it ends before its graph or its list of operator sets"));
    }
    contents.add_to(draft);
    Ok(())
}

impl Contents {
    async fn add_graph(&mut self, reader: &mut Reader<'_>, mut graph: Range<u64>) -> Result<(), Stop> {
        while let Some(field) = reader.next(&mut graph).await? {
            match field {
                (1, Value::Bytes(message)) => {
                    let mut node = Node::read(reader, message).await?;
                    self.unread_graphs.extend(node.graphs.drain(..));
                    if let Some(message) = node.constant.take() {
                        let mut constant = tensor::read(reader, message).await?;
                        constant.tensor.name = node.output.as_str().into();
                        self.initializers
                            .extend((constant.tensor.elements() >= Some(SMALLEST_CONSTANT)).then_some(constant));
                    }
                    self.nodes.push(node);
                }
                (5, Value::Bytes(message)) => self.initializers.push(tensor::read(reader, message).await?),
                (15, _) => self.has_sparse_tensors = true,
                _ => {}
            }
        }
        Ok(())
    }

    fn add_to(mut self, draft: &mut Draft) {
        // The two branches of an `If` may each have a tensor of one name.
        let mut names = foldhash::HashSet::default();
        for (position, Initializer { tensor, .. }) in self.initializers.iter_mut().enumerate() {
            if !names.insert(tensor.name.clone()) {
                tensor.name = format!("{}#{position}", human::clip(&tensor.name, 200)).into();
            }
        }
        let tensors = self.initializers.iter().map(|initializer| &initializer.tensor);
        let mut graph = Graph { weights: weights::find(&self.nodes, tensors), ..Graph::default() };
        for Initializer { tensor, location } in self.initializers {
            match location {
                Some(file) => graph.external.entry(file).or_default().push(tensor),
                None => draft.tensors.push(tensor),
            }
        }
        draft.graph = Some(graph);
        if self.has_sparse_tensors {
            draft.findings.push(Finding::not_checked("its sparse initializers are not read"));
        }
    }
}
