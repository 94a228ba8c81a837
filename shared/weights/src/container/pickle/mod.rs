//! Python's pickle format, read as inert data.
//!
//! Loading a pickle imports names and calls them. Here an import is only a pair of strings, and a
//! call only a record of what would be called with what. All values lie in one list and refer to
//! one another by position, so cycles and deep nesting need no recursion, not even to be dropped.

mod imports;
mod machine;
mod store;
#[cfg(test)]
mod tests;

use self::store::{Filling, Id, NO_STATE, Store, Value};
use crate::human;

/// Characters of a text that is turned into JSON.
const LONGEST_TEXT: usize = 300;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PickleError {
    #[error("its pickle stops before its end")]
    Cut,
    #[error("its pickle is damaged at byte {offset}: {cause}")]
    Damaged { offset: usize, cause: &'static str },
    #[error("its pickle has the opcode {0:#04x}, which is not read")]
    UnknownOpcode(u8),
    #[error("its pickle has so many values that they would take more than the limit of {} of memory", human::bytes(*.0 as u64))]
    TooLong(usize),
}

/// All that was read of a pickle, even of one that is damaged.
pub struct Pickle<'a> {
    store: Store<'a>,
    root: Result<Id, PickleError>,
    /// The bytes that were read.
    pub length: usize,
}

impl<'a> Pickle<'a> {
    /// Reads the pickle that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Self {
        machine::run(bytes)
    }

    pub fn root(&self) -> Result<Node<'_>, &PickleError> {
        self.root.as_ref().map(|&id| Node { store: &self.store, id })
    }

    /// Every value but the small numbers, whether or not the root leads to it.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.store.ids().map(|id| Node { store: &self.store, id })
    }

    /// What it imports beyond the names that tensors and plain data need, each once.
    pub fn unusual_imports(&self) -> indexmap::IndexSet<String> {
        let unusual = self.nodes().filter_map(Node::import).filter(|[module, name]| !imports::is_usual(module, name));
        unusual.take(crate::limits::PICKLE_IMPORTS).map(|name| name.join(".")).collect()
    }
}

/// One value of a pickle. Each accessor gives nothing for a value of another kind.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    store: &'a Store<'a>,
    id: Id,
}

impl<'a> Node<'a> {
    fn value(self) -> Value {
        self.store.value(self.id)
    }

    fn at(self, id: Id) -> Self {
        Self { id, ..self }
    }

    /// Equal for two references to one value.
    pub fn identity(self) -> u32 {
        self.id
    }

    pub fn is_true(self) -> bool {
        self.value() == Value::Bool(true)
    }

    pub fn text(self) -> Option<&'a str> {
        if let Value::Text(text) = self.value() { Some(self.store.text(text)) } else { None }
    }

    pub fn unsigned(self) -> Option<u64> {
        if let Value::Int(number) = self.value() { u64::try_from(number).ok() } else { None }
    }

    /// The first `most` bytes of a byte string. Protocol 2 writes one as a call that encodes text.
    pub fn bytes(self, most: usize) -> Option<Vec<u8>> {
        match self.value() {
            Value::Bytes(bytes) => Some(self.store.bytes(bytes).iter().copied().take(most).collect()),
            Value::Text(text) => Some(self.store.text(text).bytes().take(most).collect()),
            _ if self.function() == Some(["_codecs", "encode"]) => {
                Some(self.argument(0)?.text()?.chars().take(most).map(|letter| letter as u8).collect())
            }
            _ => None,
        }
    }

    /// Whether it is `None`, a truth value, a number or a string.
    pub fn is_scalar(self) -> bool {
        matches!(self.value(), Value::None | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Text(_))
    }

    /// Such a value as text, with a string cut to `most` characters.
    pub fn scalar(self, most: usize) -> Option<String> {
        Some(match self.value() {
            Value::None => "None".to_owned(),
            Value::Bool(is_true) => if is_true { "True" } else { "False" }.to_owned(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => format!("{number:?}"),
            Value::Text(text) => human::clip(self.store.text(text), most).into_owned(),
            _ => return None,
        })
    }

    /// The module and the name.
    pub fn import(self) -> Option<[&'a str; 2]> {
        let Value::Import(module) = self.value() else { return None };
        Some([self.store.text(module), self.store.text(module + 1)])
    }

    /// What a reference to something outside the pickle says.
    pub fn persistent_id(self) -> Option<Self> {
        if let Value::Persistent(id) = self.value() { Some(self.at(id)) } else { None }
    }

    /// The import that would be called to make this object.
    pub fn function(self) -> Option<[&'a str; 2]> {
        if let Value::Call { function, .. } = self.value() { self.at(function).import() } else { None }
    }

    pub fn arguments(self) -> Option<Self> {
        if let Value::Call { arguments, .. } = self.value() { Some(self.at(arguments)) } else { None }
    }

    pub fn argument(self, position: usize) -> Option<Self> {
        self.arguments()?.item(position)
    }

    pub fn state(self) -> Option<Self> {
        let Value::Call { state, .. } = self.value() else { return None };
        (state != NO_STATE).then(|| self.at(state))
    }

    pub fn is_sequence(self) -> bool {
        matches!(self.value(), Value::Sequence(_))
    }

    fn item_ids(self) -> &'a [Id] {
        self.store.members(self.id, Filling::Items)
    }

    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        self.item_ids().iter().map(move |&id| self.at(id))
    }

    pub fn item(self, position: usize) -> Option<Self> {
        Some(self.at(*self.item_ids().get(position)?))
    }

    /// The keys and values of a dictionary, or of an object that is filled like one.
    pub fn entries(self) -> impl ExactSizeIterator<Item = [Self; 2]> {
        let (entries, _) = self.store.members(self.id, Filling::Entries).as_chunks::<2>();
        entries.iter().map(move |entry| entry.map(|id| self.at(id)))
    }

    /// An attribute of an object such as a dataclass.
    pub fn attribute(self, name: &str) -> Option<Self> {
        const MOST_ATTRIBUTES: usize = 1000;
        let mut attributes = self.state()?.entries().take(MOST_ATTRIBUTES);
        attributes.find(|[key, _]| key.text() == Some(name)).map(|[_, value]| value)
    }

    /// The value under `key` in a dictionary.
    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|[own, _]| own.text() == Some(key)).map(|[_, value]| value)
    }

    /// Its numbers, texts, shapes and containers. Other values are null, and so is all past the `budget` of values.
    pub fn to_json(self, depth: usize, budget: &mut usize) -> serde_json::Value {
        let Some((depth, left)) = depth.checked_sub(1).zip(budget.checked_sub(1)) else { return ().into() };
        *budget = left;
        if let Some(dimensions) = self.dimensions() {
            *budget = left.saturating_sub(dimensions.len());
            return dimensions.into();
        }
        match self.value() {
            Value::Int(number) => number.into(),
            Value::Text(text) => human::clip(self.store.text(text), LONGEST_TEXT).into(),
            Value::Sequence(_) => self.items().take(left).map(|item| item.to_json(depth, budget)).collect(),
            Value::Dict(_) | Value::Call { .. } => {
                let entry = |[key, value]: [Self; 2]| Some((key.scalar(LONGEST_TEXT)?, value.to_json(depth, budget)));
                self.entries().take(left).filter_map(entry).collect()
            }
            _ => ().into(),
        }
    }

    /// A shape, strides or an index: a tuple of numbers, or a `torch.Size`.
    pub fn dimensions(self) -> Option<Vec<u64>> {
        let tuple = if self.function() == Some(["torch", "Size"]) { self.argument(0)? } else { self };
        let is_short_tuple = tuple.is_sequence() && tuple.items().len() <= crate::limits::TENSOR_AXES;
        is_short_tuple.then(|| tuple.items().map(Self::unsigned).collect())?
    }
}
