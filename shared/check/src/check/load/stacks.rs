//! A model's weights, sorted into its numbered lists of modules: layers, and the experts within them.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::name::path::{self, Numbered};
use crate::name::split_at_expert;
use crate::quant::Weight;

/// A weight, under the rest of its name within a model, a layer or an expert.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub weight: &'a Weight,
}

/// A numbered list of modules, such as `model.layers`.
pub struct Stack<'a> {
    pub name: &'a str,
    pub items: BTreeMap<u64, Tensors<'a>>,
}

/// The weights of a model, of a layer or of an expert.
#[derive(Default)]
pub struct Tensors<'a> {
    /// Those in none of the `stacks`.
    pub own: Vec<Member<'a>>,
    /// All numbered lists of a model, but only the experts of a layer.
    pub stacks: Vec<Stack<'a>>,
}

impl<'a> Member<'a> {
    /// `None` where only the shape of its packed codes is known.
    pub fn shape(&self) -> Option<&'a [u64]> {
        self.weight.parameters.map(|_| &self.weight.shape[..])
    }
}

impl<'a> Tensors<'a> {
    /// The names of all `weights` start with `prefix`.
    pub fn new(weights: &'a [Weight], prefix: &str) -> Self {
        let members = weights.iter().map(|weight| Member { name: &weight.name[prefix.len()..], weight });
        let mut model = Self::sort(members, path::split_at_layer);
        for layer in model.stacks.iter_mut().flat_map(|stack| stack.items.values_mut()) {
            *layer = Self::sort(std::mem::take(&mut layer.own).into_iter(), split_at_expert);
        }
        model
    }

    fn sort(members: impl Iterator<Item = Member<'a>>, split: fn(&str) -> Option<Numbered>) -> Self {
        let mut own = Vec::new();
        let mut stacks: IndexMap<&str, BTreeMap<u64, Self>, RandomState> = IndexMap::default();
        let mut members = members.peekable();
        while let Some(member) = members.next() {
            let Some(Numbered { list, number, rest }) = split(member.name).filter(|split| !split.rest.is_empty())
            else {
                own.push(member);
                continue;
            };
            let item = &mut stacks.entry(list).or_default().entry(number.into()).or_default().own;
            item.push(Member { name: rest, ..member });
            // Weights come in the order of their names, so the item's others follow and need no search.
            let start = &member.name[..member.name.len() - rest.len()];
            while let Some(next) = members.next_if(|next| next.name.starts_with(start)) {
                item.push(Member { name: &next.name[start.len()..], ..next });
            }
        }
        Self { own, stacks: stacks.into_iter().map(|(name, items)| Stack { name, items }).collect() }
    }

    /// Its own weight called `name`.
    pub fn get(&self, name: &str) -> Option<&Member<'a>> {
        self.own.iter().find(|member| member.name == name)
    }

    /// Whether `test` holds for any of its weights, at any depth.
    pub fn any(&self, test: &dyn Fn(&Member) -> bool) -> bool {
        self.own.iter().any(test) || self.stacks.iter().any(|stack| stack.any(test))
    }

    fn bytes(&self) -> u64 {
        let own = self.own.iter().map(|member| member.weight.bytes);
        own.chain(self.stacks.iter().map(Stack::bytes)).fold(0, u64::saturating_add)
    }
}

impl Stack<'_> {
    pub fn len(&self) -> u64 {
        self.items.len() as u64
    }

    pub fn any(&self, test: &dyn Fn(&Member) -> bool) -> bool {
        self.items.values().any(|item| item.any(test))
    }

    /// Shows `visitor` all its weights, at any depth.
    pub fn visit(&self, visitor: &mut dyn FnMut(&Member)) {
        for item in self.items.values() {
            item.own.iter().for_each(&mut *visitor);
            item.stacks.iter().for_each(|stack| stack.visit(visitor));
        }
    }

    pub fn bytes(&self) -> u64 {
        self.items.values().map(Tensors::bytes).fold(0, u64::saturating_add)
    }

    /// How many of the items below `count` it lacks, and the first few of those, as in `2, 3, 4 and 9 more`.
    pub fn missing_below(&self, count: u64) -> Option<(u64, String)> {
        const SHOWN: usize = 3;
        let missing = count - self.items.range(..count).count() as u64;
        let first = (0..count).filter(|number| !self.items.contains_key(number)).take(SHOWN);
        let first: Vec<String> = first.map(|number| number.to_string()).collect();
        let more = missing - first.len() as u64;
        let list = if more > 0 { format!("{} and {more} more", first.join(", ")) } else { first.join(", ") };
        (missing > 0).then_some((missing, list))
    }
}
