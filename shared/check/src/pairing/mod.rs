//! Which weight of the base is which of the other side.
//!
//! Each rule has a file of its own, and takes what it can of the weights that earlier rules left.
//! Rules read names, shapes and configs, never values. So a rule that guesses only proposes a
//! comparison, and the values then prove the guess or leave the weights unchecked.

mod expert_stacks;
mod fused_experts;
mod fused_projections;
mod gguf;
mod graph_constants;
mod ignored;
mod mlx;
mod moved_modules;
mod prefix;
mod rank_slices;
mod renamed;
mod same_name;
mod single_file;
mod spare_copies;
mod tied;
mod training_state;
mod unknown_layout;
mod unreadable;
mod unused_buffers;

pub use fused_experts::ExpertWeights;
pub use gguf::{COMPUTED, not_followed, unused_positions};
pub use prefix::Rename;

use thin_vec::ThinVec;

use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::request::PairingOptions;
use crate::tensor::{Step, TensorView};
use crate::verdict::Finding;

pub type Rule = fn(&mut Pairing);

/// The rules of every comparison, in order. To add one, write its `apply` and list it here.
pub const RULES: &[Rule] = &[
    ignored::apply,
    training_state::apply,
    renamed::apply,
    same_name::apply,
    rank_slices::apply,
    spare_copies::apply,
    gguf::apply,
    single_file::apply,
    prefix::apply,
    moved_modules::apply,
    expert_stacks::apply,
    mlx::apply,
    fused_experts::apply,
    fused_projections::apply,
    unreadable::apply,
    tied::apply,
    rank_slices::doubt_the_rest,
];

pub fn rules_of_diff() -> Vec<Rule> {
    [RULES, &[unknown_layout::apply_to_diff]].concat()
}

/// For a conversion or a merge. A library has loaded and saved that again, which drops what it ignores.
pub fn rules_of_proof() -> Vec<Rule> {
    [RULES, &[unused_buffers::apply, graph_constants::apply, unknown_layout::apply_to_proof]].concat()
}

/// A weight, or a part of it, in the layout in which it is compared.
#[derive(Clone)]
pub struct Operand<'a> {
    pub tensor: TensorRef<'a>,
    pub steps: ThinVec<Step>,
}

impl<'a> From<TensorRef<'a>> for Operand<'a> {
    fn from(tensor: TensorRef<'a>) -> Self {
        Self { tensor, steps: ThinVec::new() }
    }
}

impl Operand<'_> {
    /// Its values, or why they cannot be had.
    pub fn view(&self) -> Result<TensorView, String> {
        let whole = match self.tensor.unsmoothed() {
            Some(unsmoothed) => unsmoothed,
            None => self.tensor.view()?,
        };
        whole.apply_all(&self.steps).map_err(|error| error.to_string())
    }

    pub fn shape(&self) -> Vec<u64> {
        let reshape = |shape: Vec<u64>, step: &Step| step.reshape(&shape);
        self.steps.iter().try_fold(self.tensor.shape.to_vec(), reshape).unwrap_or_default()
    }

    /// The share of its weight's values that it holds.
    pub fn share(&self) -> f64 {
        let count = |shape: &[u64]| shape.iter().map(|&size| size as f64).product::<f64>();
        if self.steps.is_empty() { 1.0 } else { count(&self.shape()) / count(&self.tensor.shape) }
    }
}

/// Two operands that should hold the same values.
#[derive(Clone)]
pub struct Match<'a> {
    pub base: Operand<'a>,
    pub other: Operand<'a>,
    /// How their layouts differ, if they do.
    pub layout: Option<&'static str>,
    /// Why a difference between the two would prove no fault.
    pub doubt: Option<Doubt>,
    /// Their names agree only after a prefix that was guessed.
    is_renamed_by_guess: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// A converter that is not known may have changed the weight on purpose.
    UnknownConverter,
    /// It may have had to, so that equal values prove nothing either.
    UnknownTransform,
    /// The other side lacks rows that may or may not be in use. The rest must be right.
    UnknownCut,
    /// The two may not be the same weight at all.
    GuessedName,
}

impl Doubt {
    /// Why not even the expected values prove the weight, if they do not.
    pub fn despite_agreement(self) -> Option<&'static str> {
        match self {
            Self::UnknownTransform => {
                Some("its values are the source's, but the converter may have had to change them")
            }
            Self::UnknownCut => Some("its last rows are cut, and without the source's tokenizer they may be in use"),
            Self::UnknownConverter | Self::GuessedName => None,
        }
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::UnknownConverter | Self::UnknownTransform => {
                "it differs, but the converter for this architecture may intend that"
            }
            Self::UnknownCut => "it differs, and its last rows are cut",
            Self::GuessedName => "it differs from the weight whose name ends alike, which may be another one",
        }
    }
}

impl<'a> Match<'a> {
    /// `a` and `b` are of opposite sides, in either order.
    pub fn new(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) -> Self {
        let (a, b) = (a.into(), b.into());
        let (base, other) = if a.tensor.id.side == Side::Base { (a, b) } else { (b, a) };
        Self { base, other, layout: None, doubt: None, is_renamed_by_guess: false }
    }

    /// The same match, with words for how the layouts differ.
    pub fn laid_out(self, layout: &'static str) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// The stored shape of a weight whose packing is unknown says nothing beside that of another format.
    pub fn is_reshaped(&self) -> bool {
        let (base, other) = (self.base.tensor, self.other.tensor);
        let are_comparable = match (base.parameters, other.parameters) {
            (Some(_), Some(_)) => true,
            (None, None) => base.format == other.format,
            _ => false,
        };
        are_comparable && self.base.shape() != self.other.shape()
    }

    pub fn operand(&self, side: Side) -> &Operand<'a> {
        if side == Side::Base { &self.base } else { &self.other }
    }
}

/// What the rules made of one or several weights.
#[derive(Clone)]
pub enum Pair<'a> {
    /// The same weight on both sides, so that any difference is a change.
    Matched(Match<'a>),
    /// Weights that one side fuses or stacks and the other does not. The matches cover all of each.
    /// With a `doubt`, the layout is a guess that values have to prove.
    Group { matches: Vec<Match<'a>>, doubt: Option<&'static str> },
    /// A guess that `copy`, which the opposite side lacks, only repeats `twin`, which it has. With a
    /// `doubt`, not even equal values prove that the opposite side can do without it.
    Tied { copy: TensorRef<'a>, twin: TensorRef<'a>, doubt: Option<&'static str> },
    /// The opposite side may hold it in a way that is not compared, for this reason.
    Unsure(TensorRef<'a>, String),
    /// It is out of scope, for this reason.
    Excluded(TensorRef<'a>, String),
    /// The opposite side lacks it.
    Lone(TensorRef<'a>),
}

impl<'a> Pair<'a> {
    /// The comparisons between the two sides that it calls for.
    pub fn matches(&self) -> &[Match<'a>] {
        match self {
            Self::Matched(both) => std::slice::from_ref(both),
            Self::Group { matches, .. } => matches,
            _ => &[],
        }
    }

    /// Whether no value of a group's weights is left out of its matches.
    fn is_covered(&self) -> bool {
        let Self::Group { matches, .. } = self else { return true };
        let mut shares: foldhash::HashMap<_, f64> = Default::default();
        for operand in matches.iter().flat_map(|both| [&both.base, &both.other]) {
            *shares.entry(operand.tensor.id).or_default() += operand.share();
        }
        shares.values().all(|share| *share > 1.0 - 1e-9)
    }

    /// The weights that it accounts for, those of the base first.
    pub fn tensors(&self) -> Vec<TensorRef<'a>> {
        match self {
            Self::Matched(both) => vec![both.base.tensor, both.other.tensor],
            Self::Group { matches, .. } => {
                let of_side = |side| matches.iter().map(move |both| both.operand(side).tensor);
                let mut tensors: Vec<_> = Side::BOTH.into_iter().flat_map(of_side).collect();
                tensors.sort_by_key(|tensor| tensor.id);
                tensors.dedup_by_key(|tensor| tensor.id);
                tensors
            }
            Self::Tied { copy: tensor, .. }
            | Self::Unsure(tensor, _)
            | Self::Excluded(tensor, _)
            | Self::Lone(tensor) => {
                vec![*tensor]
            }
        }
    }
}

pub struct Pairing<'a> {
    /// Each weight of either side is in exactly one of these, once all rules are done.
    pub pairs: Vec<Pair<'a>>,
    pub renames: Vec<Rename<'a>>,
    /// What the user's options did, or failed to do.
    pub findings: Vec<Finding>,
    /// The patterns of `--ignore` that match no weight. They may still name a setting.
    pub unused_ignores: Vec<&'a str>,
    options: &'a PairingOptions,
    sides: [&'a Checkpoint; 2],
    /// For each side, which of its weights are in a pair.
    is_paired: [Vec<bool>; 2],
}

impl<'a> Pairing<'a> {
    pub fn new(sides: [&'a Checkpoint; 2], options: &'a PairingOptions, rules: &[Rule]) -> Self {
        Self::starting_with(Vec::new(), sides, options, rules)
    }

    /// For a proof: takes `tensors` out of scope, and pairs the others anew, as rules may have guessed at those.
    pub fn exclude(&mut self, tensors: &[TensorRef<'a>], reason: &str) {
        if tensors.is_empty() {
            return;
        }
        let excluded = tensors.iter().map(|&tensor| Pair::Excluded(tensor, reason.to_owned())).collect();
        let unused_ignores = std::mem::take(&mut self.unused_ignores);
        *self = Self { unused_ignores, ..Self::starting_with(excluded, self.sides, self.options, &rules_of_proof()) };
    }

    fn starting_with(
        given: Vec<Pair<'a>>,
        sides: [&'a Checkpoint; 2],
        options: &'a PairingOptions,
        rules: &[Rule],
    ) -> Self {
        let is_paired = sides.map(|checkpoint| vec![false; checkpoint.weights.all.len()]);
        let mut pairing = Self {
            pairs: Vec::with_capacity(sides[0].weights.all.len()),
            renames: Vec::new(),
            findings: Vec::new(),
            unused_ignores: Vec::new(),
            options,
            sides,
            is_paired,
        };
        for pair in given {
            pairing.add(pair);
        }
        for rule in rules {
            rule(&mut pairing);
        }
        for tensor in Side::BOTH.map(|side| pairing.unpaired(side)).concat() {
            pairing.add(Pair::Lone(tensor));
        }
        pairing.pairs.sort_by_cached_key(|pair| pair.tensors()[0].id);
        pairing
    }

    fn checkpoint(&self, side: Side) -> &'a Checkpoint {
        self.sides[side as usize]
    }

    fn is_unpaired(&self, tensor: TensorRef) -> bool {
        !self.is_paired[tensor.id.side as usize][tensor.id.index]
    }

    /// The weights of `side` that no rule has taken yet.
    fn unpaired(&self, side: Side) -> Vec<TensorRef<'a>> {
        self.checkpoint(side).tensors(side).filter(|&tensor| self.is_unpaired(tensor)).collect()
    }

    fn matches(&self) -> impl Iterator<Item = &Match<'a>> {
        self.pairs.iter().filter_map(|pair| if let Pair::Matched(both) = pair { Some(both) } else { None })
    }

    /// Takes the weights of `pair`, unless one of them is taken already, or only partly compared.
    fn add(&mut self, pair: Pair<'a>) -> bool {
        let tensors = pair.tensors();
        let is_free = tensors.iter().all(|&tensor| self.is_unpaired(tensor)) && pair.is_covered();
        if is_free {
            for tensor in tensors {
                self.is_paired[tensor.id.side as usize][tensor.id.index] = true;
            }
            self.pairs.push(pair);
        }
        is_free
    }
}
