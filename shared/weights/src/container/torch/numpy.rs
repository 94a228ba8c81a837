//! NumPy's numbers and arrays, which a pickle holds within itself.

use super::tensor::Saved;
use crate::container::archive::placement::Described;
use crate::container::little_endian;
use crate::container::pickle::Node;

/// An array of integers up to this length is the state of a random generator, or a list of ids.
const MOST_BOOKKEEPING: u64 = 1024;

fn is_made_by(node: Node, function: &str) -> bool {
    node.function().is_some_and(|[module, name]| module.starts_with("numpy") && name == function)
}

/// A single number such as a loss, as text.
pub fn scalar(node: Node) -> Option<String> {
    let dtype = node.argument(0).filter(|_| is_made_by(node, "scalar"))?;
    let is_big_endian = dtype.state().and_then(|state| state.item(1)?.text()) == Some(">");
    let bits = little_endian(&node.argument(1).filter(|_| !is_big_endian)?.bytes(8)?);
    Some(match dtype.argument(0)?.text()? {
        "f8" => format!("{:?}", f64::from_bits(bits)),
        "f4" => format!("{:?}", f32::from_bits(bits as u32)),
        "i8" => (bits as i64).to_string(),
        "i4" => (bits as i32).to_string(),
        "u1" | "u2" | "u4" | "u8" | "b1" => bits.to_string(),
        _ => return None,
    })
}

pub fn is_array(node: Node) -> bool {
    is_made_by(node, "_reconstruct") || is_made_by(node, "_frombuffer")
}

/// An array that may hold weights, which must then show as not checked.
pub fn as_unread_tensor(array: Node<'_>) -> Option<Saved<'_>> {
    let (shape, dtype) = match array.state() {
        Some(state) => (state.item(1), state.item(2)),
        None => (array.argument(2), array.argument(1)),
    };
    let shape = shape.and_then(Node::dimensions).unwrap_or_default();
    let is_integer = dtype.and_then(|dtype| dtype.argument(0)?.text()).is_some_and(|name| name.starts_with(['i', 'u']));
    if is_integer && matches!(shape[..], [] | [..=MOST_BOOKKEEPING]) {
        return None;
    }
    let storage = Err("NumPy arrays inside a pickle are not decoded");
    Some(Saved::new(Described::unknown(String::new(), shape), storage))
}
