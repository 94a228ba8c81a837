//! The structure of a name: segments between dots, of which numbers count the items of a list.

/// Flax and TensorFlow put slashes between segments.
pub fn segments(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(['.', '/'])
}

pub fn is_number(segment: &str) -> bool {
    !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit())
}

/// `3` for `expert_3`.
pub(super) fn expert_number(segment: &str) -> Option<u32> {
    segment.strip_prefix("expert_")?.parse().ok()
}

/// A name up to its last dot.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(parent, _)| parent)
}

/// A name after its last dot, such as `bias`.
pub fn last_segment(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

/// The name of the module whose weight is called `name`. A bare parameter is its own module.
pub fn module(name: &str) -> &str {
    name.strip_suffix(".weight").unwrap_or(name)
}

/// Whether the last whole segments of `name` are `ending`.
pub fn ends_with(name: &str, ending: &str) -> bool {
    name.strip_suffix(ending).is_some_and(|before| before.is_empty() || before.ends_with(['.', '/', ':']))
}

/// A name, split around the number of an item in a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbered<'a> {
    /// Such as `model.layers`.
    pub list: &'a str,
    pub number: u32,
    /// Such as `mlp.up_proj.weight`. Empty if the number ends the name.
    pub rest: &'a str,
}

/// Splits `name` around its first number that has a list before it.
pub fn split_at_layer(name: &str) -> Option<Numbered<'_>> {
    split_at(name, |_, segment| if is_number(segment) { segment.parse().ok() } else { None })
}

/// Splits `name` around the first segment in which `number_in` finds a number. It is told the segment before, too.
pub(super) fn split_at(name: &str, number_in: impl Fn(&str, &str) -> Option<u32>) -> Option<Numbered<'_>> {
    name.match_indices('.').find_map(|(dot, _)| {
        let (list, after) = (&name[..dot], &name[dot + 1..]);
        let (segment, rest) = after.split_once('.').unwrap_or((after, ""));
        Some(Numbered { list, number: number_in(last_segment(list), segment)?, rest })
    })
}

/// Every way to split `name` between segments into a prefix without numbers and the rest.
pub fn prefix_splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let after_separators = name.match_indices(['.', '/', ':']).map(|(at, _)| at + 1);
    let splits = [0].into_iter().chain(after_separators).map(|at| name.split_at(at));
    splits.take_while(|(prefix, _)| !prefix.split('.').any(is_number))
}
