//! Tensors that differ only in their layer or expert number form a family.

use indexmap::IndexMap;

use super::path::is_number;

/// `layers.*.self_attn.q_proj` for `layers.7.self_attn.q_proj.weight`.
pub fn family(name: &str) -> String {
    let segments = name.strip_suffix(".weight").unwrap_or(name).split('.');
    segments.map(|segment| if is_number(segment) { "*" } else { segment }).collect::<Vec<_>>().join(".")
}

/// The first number in a name.
pub fn layer(name: &str) -> Option<u64> {
    name.split('.').find(|segment| is_number(segment))?.parse().ok()
}

pub fn by_family<T>(items: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> IndexMap<String, Vec<T>> {
    let mut families: IndexMap<String, Vec<T>> = IndexMap::new();
    items.into_iter().for_each(|item| families.entry(family(name(&item))).or_default().push(item));
    families
}

/// Whether `pattern`, in which `*` stands for any characters, matches all of `text`.
pub(crate) fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).is_some_and(|rest| rest.ends_with(last))
}

/// Whether `pattern` matches the leading segments of `name`. `*` stands for any characters
/// within a segment, and `**` for any segments. A model's folder may count as a segment of its own.
pub fn matches_start(pattern: &str, name: &str) -> bool {
    fn along(pattern: &[&str], name: &[&str]) -> bool {
        match pattern {
            [] => true,
            ["**", rest @ ..] => (0..=name.len()).any(|skipped| along(rest, &name[skipped..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|segment| matches_wildcard(first, segment)) && along(rest, &name[1..])
            }
        }
    }
    let with_separators = |separators: &[char]| {
        let pattern = pattern.trim_end_matches(separators).split(separators);
        along(&pattern.collect::<Vec<_>>(), &name.split(separators).collect::<Vec<_>>())
    };
    with_separators(&['.']) || name.contains('/') && with_separators(&['.', '/'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_leading_segments() {
        let matching = |pattern| matches_start(pattern, "layers.12.ffn.experts.3.w1.weight");
        assert!(["layers.*.ffn.experts", "layers.1*", "**.w1", "*.*.f*n"].map(matching) == [true; 4]);
        assert!(["layers.1", "layers.*.ffn.expert", "ffn.experts", "layers.*.experts", ""].map(matching) == [false; 5]);
    }
}
