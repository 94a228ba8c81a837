//! The tree of tensors that folds repeats, and its treemap.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::families::{number_of, ranges};

/// Tensors by the segments of their names. All numbers at one place share a branch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    /// A segment, or numbers such as `[0-45]`; several, where a branch does not fork.
    pub label: String,
    /// A name below it, for finding it in the list.
    pub example: String,
    pub tensors: u64,
    pub bytes: u64,
    /// `None` if any is unknown.
    pub parameters: Option<u64>,
    pub children: Vec<Tree>,
}

#[derive(Default)]
struct Branch<'a> {
    example: &'a str,
    numbers: BTreeSet<u64>,
    tensors: u64,
    bytes: u64,
    parameters: u64,
    has_unknown: bool,
    /// The numbers are under the empty key.
    children: IndexMap<&'a str, Branch<'a>>,
}

impl Tree {
    /// Of each tensor's name, bytes and parameters.
    pub fn new<'a>(tensors: impl IntoIterator<Item = (&'a str, u64, Option<u64>)>) -> Self {
        let mut root = Branch::default();
        for (name, bytes, parameters) in tensors {
            let mut branch = &mut root;
            branch.count(name, bytes, parameters);
            for segment in name.splitn(crate::limits::NESTING, '.').filter(|segment| !segment.is_empty()) {
                let number = number_of(segment);
                let key = if number.is_some() { "" } else { segment };
                // Few branches have many children, and looking along a few beats hashing.
                let known = branch.children.keys().take(8).position(|known| *known == key);
                let position = known.unwrap_or_else(|| {
                    let entry = branch.children.entry(key);
                    let position = entry.index();
                    entry.or_default();
                    position
                });
                branch = &mut branch.children[position];
                branch.numbers.extend(number);
                branch.count(name, bytes, parameters);
            }
        }
        root.finish(String::new())
    }
}

impl<'a> Branch<'a> {
    fn count(&mut self, name: &'a str, bytes: u64, parameters: Option<u64>) {
        if self.tensors == 0 {
            self.example = name;
        }
        self.tensors += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        self.parameters = self.parameters.saturating_add(parameters.unwrap_or(0));
        self.has_unknown |= parameters.is_none();
    }

    fn finish(self, label: String) -> Tree {
        let child = |(key, child): (&str, Self)| {
            let label = if key.is_empty() { ranges(&child.numbers) } else { key.to_owned() };
            child.finish(label)
        };
        let mut children: Vec<Tree> = self.children.into_iter().map(child).collect();
        if let Some(only) = children.pop_if(|child| child.tensors == self.tensors && !label.is_empty()) {
            return Tree { label: format!("{label}.{}", only.label), ..only };
        }
        let parameters = (!self.has_unknown).then_some(self.parameters);
        Tree { label, example: self.example.to_owned(), tensors: self.tensors, bytes: self.bytes, parameters, children }
    }
}

/// Left, top, width and height.
pub type Rectangle = [f64; 4];

impl Tree {
    /// The full name of each leaf, with its place in a treemap of `area`, by bytes.
    pub fn treemap(&self, area: Rectangle) -> Vec<(String, &Self, Rectangle)> {
        let mut places = Vec::new();
        self.place("", area, &mut places);
        places
    }

    fn place<'a>(&'a self, above: &str, area: Rectangle, places: &mut Vec<(String, &'a Self, Rectangle)>) {
        let name = if above.is_empty() { self.label.clone() } else { format!("{above}.{}", self.label) };
        let mut children: Vec<&Self> = self.children.iter().filter(|child| child.bytes > 0).collect();
        children.sort_by_key(|child| std::cmp::Reverse(child.bytes));
        if children.is_empty() {
            places.push((name, self, area));
        } else {
            halve(&children, area, &mut |child, area| child.place(&name, area, places));
        }
    }
}

/// Cuts `area` across its longer side into halves of about equal bytes, which keeps pieces compact.
fn halve<'a>(trees: &[&'a Tree], [left, top, width, height]: Rectangle, put: &mut dyn FnMut(&'a Tree, Rectangle)) {
    let bytes = |trees: &[&Tree]| trees.iter().map(|tree| tree.bytes as f64).sum::<f64>();
    match trees {
        _ if width * height < 1.0 => {}
        [only] => put(only, [left, top, width, height]),
        _ => {
            let (total, mut sum) = (bytes(trees), 0.0);
            let half = trees.iter().position(|tree| {
                sum += tree.bytes as f64;
                sum >= total / 2.0
            });
            let (first, second) = trees.split_at((half.unwrap_or(0) + 1).min(trees.len() - 1));
            let share = bytes(first) / total;
            let areas = match width > height {
                true => {
                    [[left, top, width * share, height], [left + width * share, top, width * (1.0 - share), height]]
                }
                false => {
                    [[left, top, width, height * share], [left, top + height * share, width, height * (1.0 - share)]]
                }
            };
            halve(first, areas[0], put);
            halve(second, areas[1], put);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_and_areas_follow_bytes() {
        let names: Vec<String> = [0, 1, 2, 5]
            .iter()
            .flat_map(|layer| (0..3).map(move |n| format!("layers.{layer}.ffn.experts.{n}.w1")))
            .collect();
        let tree = Tree::new(names.iter().map(|name| (name.as_str(), 10, Some(20))).chain([("head.weight", 40, None)]));
        let map = tree.treemap([0.0, 0.0, 16.0, 10.0]);
        let shown: Vec<_> = map
            .iter()
            .map(|(name, leaf, [.., width, height])| (name.as_str(), leaf.parameters, width * height))
            .collect();
        assert_eq!(shown, [("layers.[0-2,5].ffn.experts.[0-2].w1", Some(240), 120.0), ("head.weight", None, 40.0)]);
    }
}
