//! A `NodeProto`, as far as it tells what a weight is for.

use std::ops::Range;

use super::wire::{Reader, Value};
use crate::container::Stop;

/// Where PyTorch's newer exporter lists the modules that a node is in.
const SCOPES: &str = "pkg.torch.onnx.name_scopes";

#[derive(Default)]
pub struct Node {
    pub operator: String,
    pub inputs: Vec<String>,
    /// The first of them.
    pub output: String,
    name: String,
    scopes: String,
    integers: Vec<(String, i64)>,
    /// Where the tensor of a `Constant` is, and the graphs of an `If` or a `Loop`.
    pub constant: Option<Range<u64>>,
    pub graphs: Vec<Range<u64>>,
}

impl Node {
    pub async fn read(reader: &mut Reader<'_>, mut message: Range<u64>) -> Result<Self, Stop> {
        let mut node = Self::default();
        reader.spend(size_of::<Self>() as u64)?;
        while let Some(field) = reader.next(&mut message).await? {
            match field {
                (1, Value::Bytes(text)) => node.inputs.push(reader.text(text).await?),
                (2, Value::Bytes(text)) if node.output.is_empty() => node.output = reader.text(text).await?,
                (3, Value::Bytes(text)) => node.name = reader.text(text).await?,
                (4, Value::Bytes(text)) => node.operator = reader.text(text).await?,
                (5, Value::Bytes(attribute)) => node.add_attribute(reader, attribute).await?,
                (9, Value::Bytes(entry)) => node.add_scopes(reader, entry).await?,
                _ => {}
            }
        }
        Ok(node)
    }

    async fn add_attribute(&mut self, reader: &mut Reader<'_>, mut message: Range<u64>) -> Result<(), Stop> {
        let (mut name, mut integer) = (String::new(), None);
        while let Some(field) = reader.next(&mut message).await? {
            match field {
                (1, Value::Bytes(text)) => name = reader.text(text).await?,
                (3, Value::Varint(number)) => integer = Some(number as i64),
                (5, Value::Bytes(tensor)) if self.operator == "Constant" => self.constant = Some(tensor),
                (6 | 11, Value::Bytes(graph)) => {
                    reader.spend(size_of_val(&graph) as u64)?;
                    self.graphs.push(graph);
                }
                _ => {}
            }
        }
        self.integers.extend(integer.map(|integer| (name, integer)));
        Ok(())
    }

    /// The other entries are long, such as whole stack traces, so only their keys are read.
    async fn add_scopes(&mut self, reader: &mut Reader<'_>, entry: Range<u64>) -> Result<(), Stop> {
        if let Some((1, Value::Bytes(key))) = reader.next(&mut entry.clone()).await?
            && key.end - key.start == SCOPES.len() as u64
            && reader.bytes(key).await? == SCOPES
        {
            self.scopes = reader.entry(entry).await?.1;
        }
        Ok(())
    }

    pub fn input(&self, position: usize) -> Option<&str> {
        self.inputs.get(position).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.integers.iter().find(|(own, _)| own == name).map(|(_, value)| *value)
    }

    /// The name of the PyTorch module that it was traced in, if it tells.
    pub fn module(&self) -> Option<String> {
        // A Python list of names, of which the last is the node's own.
        if let Some(module) = self.scopes.split('\'').skip(1).step_by(2).collect::<Vec<_>>().iter().rev().nth(1) {
            return Some((*module).to_owned()).filter(|module| !module.is_empty());
        }
        let scopes: Vec<&str> = self.name.strip_prefix('/')?.rsplit_once('/')?.0.split('/').collect();
        // An item of a `Sequential` repeats the name of its list, as in `net/net.0`.
        let is_repeated = |position: usize| {
            let rest = scopes.get(position + 1).and_then(|next| next.strip_prefix(scopes[position]));
            rest.is_some_and(|rest| rest.starts_with('.'))
        };
        let kept = (0..scopes.len()).filter(|&position| !is_repeated(position)).map(|position| scopes[position]);
        Some(kept.collect::<Vec<_>>().join("."))
    }
}
