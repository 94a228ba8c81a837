//! Recognises the calls with which PyTorch would rebuild a tensor.

use super::dtypes;
use crate::container::ChunkPosition;
use crate::container::archive::placement::Described;
use crate::container::pickle::Node;
use crate::container::ranks::dtensor;

/// Wrappers around one tensor, such as a subclass around a parameter, go no deeper than this.
const MOST_WRAPPERS: usize = 8;

/// Bytes in the key of a storage, which is a number.
const LONGEST_KEY: usize = 100;

/// A tensor in a pickle.
pub struct Saved<'a> {
    pub tensor: Described,
    /// The key of its storage, or why its values are not read.
    pub storage: Result<&'a str, &'static str>,
    /// Its place, if it is one rank's chunk of a larger tensor.
    pub chunk: Option<ChunkPosition>,
}

impl<'a> Saved<'a> {
    pub fn new(tensor: Described, storage: Result<&'a str, &'static str>) -> Self {
        Self { tensor, storage, chunk: None }
    }
}

/// A pickle's reference to a storage.
pub struct StorageRef<'a> {
    pub key: &'a str,
    pub dtype: &'static str,
    /// Bytes in an element.
    pub width: u64,
    pub elements: u64,
    /// Elements before those that are meant. Only legacy files refer to a part of a storage.
    skipped: u64,
}

impl<'a> StorageRef<'a> {
    pub fn of(node: Node<'a>) -> Option<Self> {
        let id = node.persistent_id().filter(|id| id.item(0).and_then(Node::text) == Some("storage"))?;
        let (dtype, width) = match id.item(1)?.import()? {
            [_, "UntypedStorage"] => ("U8", 1),
            [_, class] => dtypes::find(class)?,
        };
        let skipped = id.item(5).and_then(|view| view.item(1)?.unsigned()).unwrap_or(0);
        let key = id.item(2)?.text().filter(|key| key.len() <= LONGEST_KEY)?;
        Some(Self { key, dtype, width, elements: id.item(4)?.unsigned()?, skipped })
    }
}

/// The name of the function in `torch._utils` that makes `node`, and its arguments, with any
/// wrappers taken off. A subclass also has a state.
fn unwrapped(node: Node<'_>) -> Option<(&str, Node<'_>, Option<Node<'_>>)> {
    let (mut function, mut arguments) = (node.function()?, node.arguments()?);
    let mut state = None;
    for _ in 0..MOST_WRAPPERS {
        match function {
            ["torch._tensor" | "torch.tensor", "_rebuild_from_type" | "_rebuild_from_type_v2"] => {
                state = arguments.item(3);
                (function, arguments) = (arguments.item(0)?.import()?, arguments.item(2)?);
            }
            ["torch.nn.parameter", "Parameter"]
            | [
                "torch._utils",
                "_rebuild_parameter" | "_rebuild_parameter_with_state" | "_rebuild_device_tensor_from_cpu_tensor",
            ] => {
                let inner = arguments.item(0)?;
                (function, arguments) = (inner.function()?, inner.arguments()?);
            }
            ["torch._utils", name] => return Some((name.strip_prefix("_rebuild_")?, arguments, state)),
            _ => return None,
        }
    }
    None
}

/// The tensor that `node` stands for, if it is one. It has no name yet.
pub fn recognise(node: Node<'_>) -> Option<Saved<'_>> {
    if let Some(storage) = StorageRef::of(node) {
        let (dtype, width) = (storage.dtype.into(), storage.width);
        let tensor = Described { dtype, width, ..Described::unknown(String::new(), vec![storage.elements]) };
        return Some(Saved::new(tensor, Ok(storage.key)));
    }
    let (kind, arguments, state) = unwrapped(node)?;
    let refused = |shape: Option<Node>, why| {
        let shape = shape.and_then(Node::dimensions).unwrap_or_default();
        Saved::new(Described::unknown(String::new(), shape), Err(why))
    };
    Some(match kind {
        "tensor" | "tensor_v2" | "tensor_v3" => dense(arguments, kind == "tensor_v3")
            .unwrap_or_else(|| refused(arguments.item(2), "its dtype or its layout is not understood")),
        "qtensor" => refused(arguments.item(2), "PyTorch's own quantized tensors are not decoded"),
        "sparse_tensor" => refused(None, "sparse tensors are not decoded"),
        "meta_tensor_no_storage" => refused(arguments.item(1), "it was saved from the meta device, without values"),
        "wrapper_subclass" if arguments.item(0).and_then(Node::import).is_some_and(|[_, class]| class == "DTensor") => {
            let unknown = || refused(arguments.item(2), "it is a DTensor whose placement is not understood");
            state.and_then(|state| local_chunk(arguments.item(2)?.dimensions()?, state)).unwrap_or_else(unknown)
        }
        "wrapper_subclass" => refused(arguments.item(2), "it is a subclass of Tensor whose layout is not known"),
        _ => refused(None, "tensors of its kind are not decoded"),
    })
}

/// What this rank holds of a DTensor of the shape `whole`.
fn local_chunk(whole: Vec<u64>, state: Node<'_>) -> Option<Saved<'_>> {
    // An object with slots has them in the second item of a pair.
    let attributes = state.item(1).unwrap_or(state);
    let (kind @ ("tensor_v2" | "tensor_v3"), arguments, _) = unwrapped(attributes.get("_local_tensor")?)? else {
        return None;
    };
    let local = dense(arguments, kind == "tensor_v3")?;
    let position = dtensor::position(attributes.get("_spec")?, whole, &local.tensor.shape)?;
    Some(Saved { chunk: Some(position), ..local })
}

/// The arguments are storage, offset, shape, strides, two about gradients, perhaps a dtype, and flags.
fn dense(arguments: Node<'_>, names_dtype: bool) -> Option<Saved<'_>> {
    let storage = StorageRef::of(arguments.item(0)?)?;
    let (dtype, width) =
        if names_dtype { dtypes::find(arguments.item(6)?.import()?[1])? } else { (storage.dtype, storage.width) };
    let offset = arguments.item(1)?.unsigned()?.checked_add(storage.skipped)?.checked_mul(width)?;
    let shape = arguments.item(2)?.dimensions()?;
    let strides = arguments.item(3)?.dimensions().filter(|strides| strides.len() == shape.len())?;

    let flags = arguments.item(if names_dtype { 7 } else { 6 });
    let is_flagged = flags.is_some_and(|flags| flags.entries().take(8).any(|[_, value]| value.is_true()));
    let tensor = Described { name: String::new(), dtype: dtype.into(), width, shape, strides: Some(strides), offset };
    let storage = if is_flagged { Err("it is saved as a negated or conjugated view") } else { Ok(storage.key) };
    Some(Saved::new(tensor, storage))
}
