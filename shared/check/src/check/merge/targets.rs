//! What an adapter should have made of each weight.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;

use super::coverage;
use super::locate::{Adapted, Base};
use super::product::{Product, usual_orientation};
use super::renames::{PrefixChange, prefix_changes};
use super::tokens::TrainedRows;
use crate::check::CheckpointPair;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::model::adapter::{AdapterConfig, Contents};
use crate::model::{TensorRef, Tie};
use crate::name::{Role, path};
use crate::tensor::TensorView;
use crate::verdict::{Code, Finding, State};

const UNMATCHED: &str = "its module matches no one weight of the base";

#[derive(Clone, Default)]
pub struct Target<'a> {
    /// The adapter's own copy, which stands in for the base's weight.
    pub saved: Option<TensorRef<'a>>,
    /// The rows that are replaced, or why that cannot be computed.
    pub tokens: Option<Result<TrainedRows<'a>, String>>,
    /// What is added, or why that cannot be computed.
    pub product: Option<Result<Product, String>>,
    /// The adapter's tensors that are checked along with this weight.
    pub uses: Vec<TensorId>,
}

#[derive(Default)]
pub struct Targets<'a> {
    /// By name in the base, or in the adapter for a saved tensor that the base lacks.
    pub by_name: BTreeMap<String, Target<'a>>,
    /// The adapter's tensors that are in no target, and how their check ends.
    pub unplaced: Vec<(TensorId, State)>,
    pub findings: Vec<Finding>,
    /// Some of the adapter's modules match no weight of the base.
    pub has_lost_modules: bool,
    /// For each change of prefix, a sentence on the modules that were found by it.
    pub renamed: Vec<String>,
}

impl<'a> Targets<'a> {
    pub fn new(adapter: &'a AdapterConfig, contents: &Contents<'a>, checkpoints: &'a CheckpointPair) -> Self {
        let (base, mut targets) = (Base::new(checkpoints), Self::default());
        let may_be_unread = |module: &str| checkpoints.base.weights.hidden.may_hold(&format!("{module}.weight"));

        let (mut found, mut unmatched) = (Vec::new(), Vec::new());
        for (&module, lora) in &contents.loras {
            match base.find(adapter, &contents.saved, module, lora) {
                Some(adapted) => found.push(adapted),
                None if may_be_unread(module) => {
                    targets.leave(&lora.tensors, "its weight may be in a shard that could not be read")
                }
                None => unmatched.push(module),
            }
        }

        let unknown_saved = contents.saved.keys().chain(contents.tokens.keys()).filter(|name| !base.has(name));
        let unknown_saved: Vec<&str> = unknown_saved.map(|name| path::parent(name)).collect();
        let changes = prefix_changes(base.modules(), &unmatched, &unknown_saved);
        let saved = by_base_name(&contents.saved, &base, &changes);
        let find = |change: PrefixChange, module: &str| {
            let adapted = base.find(adapter, &saved, &change.apply(module)?, &contents.loras[module])?;
            Some(Adapted { key_in_adapter: change.reversed().apply(&adapted.key), ..adapted })
        };
        let lost = targets.follow_prefix_changes(&changes, unmatched, &mut found, find);
        for &module in &lost {
            targets.leave(&contents.loras[module].tensors, UNMATCHED);
        }
        let lost_tokens = targets.add_tokens(adapter, contents, &base, &changes);
        let lost = [lost, lost_tokens].concat();
        targets.has_lost_modules = !lost.is_empty();
        targets.findings = lost_findings(&lost, contents.loras.len() + contents.tokens.len());
        targets.findings.extend(coverage::wrong_ranks(adapter, &found));
        if lost.is_empty() {
            targets.findings.extend(coverage::targets_without_factors(adapter, &found, checkpoints));
        }

        for (name, saved) in saved {
            let target = targets.by_name.entry(name).or_default();
            target.saved = Some(saved);
            target.uses.push(saved.id);
        }
        let original = State::Excluded("the untrained original of a module that the adapter saves whole".to_owned());
        targets.unplaced.extend(contents.originals.iter().map(|&id| (id, original.clone())));
        targets.add_products(adapter, &found);
        targets.follow_ties(adapter, &base, checkpoints);
        targets
    }

    /// Adds to `found` those of the `unmatched` modules that `find` places under one of the
    /// `changes`, and gives the rest.
    fn follow_prefix_changes<'m>(
        &mut self,
        changes: &[PrefixChange],
        mut unmatched: Vec<&'m str>,
        found: &mut Vec<Adapted<'m>>,
        find: impl Fn(PrefixChange, &str) -> Option<Adapted<'m>>,
    ) -> Vec<&'m str> {
        let mut taken: HashSet<String> = found.iter().map(|adapted| adapted.key.clone()).collect();
        for &change in changes {
            let mut moved = Vec::new();
            for module in std::mem::take(&mut unmatched) {
                match find(change, module).filter(|adapted| taken.insert(adapted.key.clone())) {
                    Some(adapted) => {
                        found.push(adapted);
                        moved.push(module);
                    }
                    None => unmatched.push(module),
                }
            }
            if !moved.is_empty() {
                let (count, names) = (human::count(moved.len(), "module"), human::short_list(&moved));
                let PrefixChange { old, new } = change;
                self.renamed.push(format!(
                    "the base has the prefix {new:?} in place of {old:?} for the adapter's {count} ({names}), checked so"
                ));
            }
        }
        unmatched
    }

    pub fn leave(&mut self, tensors: &[TensorId], why: &str) {
        self.unplaced.extend(tensors.iter().map(|&id| (id, State::NotChecked(why.to_owned()))));
    }

    /// Gives the modules whose trained rows belong to no weight of the base.
    fn add_tokens<'c>(
        &mut self,
        adapter: &AdapterConfig,
        contents: &'c Contents<'a>,
        base: &Base,
        changes: &[PrefixChange],
    ) -> Vec<&'c str> {
        let mut lost = Vec::new();
        let in_base = by_base_name(&contents.tokens, base, changes);
        for (own_name, &tensor) in &contents.tokens {
            let module = path::module(own_name);
            let is_head = Role::from_name(own_name).is_head();
            let name = in_base.iter().find(|(_, placed)| placed.id == tensor.id).map(|(name, _)| name);
            let Some(name) = name.filter(|name| base.has(name) || is_head && base.embedding_is_head) else {
                self.leave(&[tensor.id], UNMATCHED);
                lost.push(module);
                continue;
            };
            let rows = match adapter.token_rows(module) {
                Some(rows) => TrainedRows::new(tensor, &rows),
                // A tied head is saved with a copy of the embedding's rows, which PEFT does not load.
                None if is_head && adapter.trains_tokens() => {
                    let state = State::Excluded("a copy for the head, for which the config lists no tokens".to_owned());
                    self.unplaced.push((tensor.id, state));
                    continue;
                }
                None => Err("the adapter's config does not say which of its rows are trained".to_owned()),
            };
            let target = self.by_name.entry(name.clone()).or_default();
            target.tokens = Some(rows);
            target.uses.push(tensor.id);
        }
        lost
    }

    fn add_products(&mut self, adapter: &AdapterConfig, all: &[Adapted]) {
        let [usual_for_matrices, usual_for_stacks] = [false, true].map(|of_stacks| usual_orientation(all, of_stacks));
        for adapted in all {
            let whole =
                Product::new(adapted, adapter, if adapted.is_stack() { usual_for_stacks } else { usual_for_matrices });
            for holder in &adapted.holders {
                let product = whole.as_ref().map_err(String::clone).and_then(|whole| whole.on(holder));
                let target = self.by_name.entry(holder.name.clone()).or_default();
                target.add_product(product);
                target.uses.extend(&adapted.lora.tensors);
            }
            if adapted.lora.has_bias {
                let target = self.by_name.entry(format!("{}.bias", adapted.key)).or_default();
                target.add_product(Err("lora_bias is not computed".to_owned()));
                target.uses.extend(&adapted.lora.tensors);
            }
        }
    }

    /// A head that is tied to the embedding changes with it, unless the adapter trains one of the
    /// two whole, which unties them.
    fn follow_ties(&mut self, adapter: &AdapterConfig, base: &Base<'a>, checkpoints: &'a CheckpointPair) {
        let stored = || checkpoints.base.tensors(Side::Base).chain(checkpoints.other.tensors(Side::Other));
        let stored_head = stored().find(|tensor| tensor.role.is_head()).map(|tensor| tensor.name());
        let head = stored_head
            .or(self.by_name.keys().map(String::as_str).find(|name| Role::from_name(name).is_head()))
            .map(str::to_owned);
        let (Some(head), Some(embedding)) = (head, base.embedding) else { return };
        let is_tied = base.embedding_is_head || embedding.tie() == Tie::Tied;
        if !is_tied || adapter.trains_whole(&head) {
            return;
        }

        let merged_embedding = checkpoints.other.tensors(Side::Other).find(|tensor| tensor.role.is_embedding());
        let merge_is_untied = merged_embedding.is_some_and(|embedding| embedding.tie() == Tie::Untied);
        let mut of_head = self.by_name.remove(&head).unwrap_or_default();
        let of_embedding = self.by_name.entry(embedding.name.to_string()).or_default();
        if adapter.trains_whole(embedding.name()) && merge_is_untied {
            // The head keeps the values that the embedding had before it was trained.
            of_head.saved = of_head.saved.or(Some(embedding).filter(|_| base.embedding_is_head));
        } else {
            of_embedding.absorb(of_head);
            of_head = of_embedding.clone();
        }
        let has_own_start = !base.embedding_is_head || of_head.saved.is_some();
        if stored_head.is_some() && has_own_start {
            self.by_name.insert(head, of_head);
        } else {
            let checked_with_embedding: HashSet<TensorId> = of_embedding.uses.iter().copied().collect();
            of_head.uses.retain(|id| !checked_with_embedding.contains(id));
            self.leave(&of_head.uses, "it is for a head that the merge does not have");
        }
    }
}

impl Target<'_> {
    /// Whether the adapter has values that stand in for all or some of the base's.
    pub fn replaces_values(&self) -> bool {
        self.saved.is_some() || self.tokens.is_some()
    }

    /// Whether the merged weight may have more rows than it starts with.
    pub fn may_have_grown(&self) -> bool {
        self.tokens.as_ref().is_some_and(|tokens| tokens.as_ref().map_or(true, |rows| rows.has_grown))
    }

    /// `start` with the trained rows put in, if there are any.
    pub fn with_tokens(&self, start: TensorView, merged: &TensorView) -> Result<TensorView, String> {
        match &self.tokens {
            None => Ok(start),
            Some(_) if self.product.is_some() => {
                Err("it has both trained tokens and factors, which are not computed together".to_owned())
            }
            Some(rows) => rows.as_ref()?.put_into(&start, merged),
        }
    }

    fn add_product(&mut self, product: Result<Product, String>) {
        self.product = Some(match self.product {
            Some(_) => Err("two of the adapter's modules share this weight".to_owned()),
            None => product,
        });
    }

    /// Takes over the target of a weight that is tied to this one.
    fn absorb(&mut self, other: Self) {
        self.saved = self.saved.or(other.saved);
        self.uses.extend(other.uses);
        match (&mut self.tokens, other.tokens) {
            (Some(Ok(own)), Some(Ok(later))) => own.extend(later),
            (Some(Err(_)), _) | (_, None) => {}
            (own, later) => *own = later,
        }
        if let Some(product) = other.product {
            self.add_product(product);
        }
    }
}

/// The adapter's `tensors`, each under the name that the base stores it by, if it has one.
fn by_base_name<'a>(
    tensors: &IndexMap<String, TensorRef<'a>>,
    base: &Base,
    changes: &[PrefixChange],
) -> IndexMap<String, TensorRef<'a>> {
    let mut renamed = IndexMap::new();
    for (name, &tensor) in tensors {
        let is_free = |new: &&str| !renamed.contains_key(*new) && !tensors.contains_key(*new);
        let with_other_prefix = changes.iter().filter_map(|change| base.stored_name(&change.apply(name)?));
        let stored = base.stored_name(name).or_else(|| with_other_prefix.clone().find(is_free));
        renamed.insert(stored.unwrap_or(name).to_owned(), tensor);
    }
    renamed
}

/// Of the adapter's `modules`, these are `lost`.
fn lost_findings(lost: &[&str], modules: usize) -> Vec<Finding> {
    if lost.is_empty() {
        return Vec::new();
    }
    let (some, all) = (human::number(lost.len() as u64), human::count(modules, "module"));
    let message = format!(
        "{some} of the adapter's {all} ({}) match no one weight of the base, under any prefix; \
         is this the adapter's base?",
        human::short_list(lost)
    );
    vec![
        Finding::warning(Code::AdapterUnmatched, message),
        Finding::not_checked("what the unmatched modules should have changed is unknown"),
    ]
}
