//! One side stacks a layer's experts in one tensor, and the other stores them one by one.

use foldhash::{HashMap, HashSet};

use super::{Match, Operand, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::layouts::{FUSED_EXPERTS, MOVED};
use crate::name::{Expert, path};
use crate::tensor::Step;

const DOUBT: &str =
    "one side fuses this layer's experts and the other stores them one by one, in no order that is known";

/// The separate matrices that make up a fused parameter. All have one shape.
pub struct ExpertWeights<'a> {
    /// For each expert, its parts in order.
    pub experts: Vec<Vec<TensorRef<'a>>>,
    pub rows: u64,
    pub columns: u64,
}

impl<'a> ExpertWeights<'a> {
    /// Looks up `{module}.{expert}.{part}.weight` for each of `parts`, from expert zero on.
    pub fn find(module: &str, parts: &[&str], look_up: impl Fn(&str) -> Option<TensorRef<'a>>) -> Option<Self> {
        let earlier_names = MOVED.map(|(earlier, later)| module.replace(later, earlier));
        let modules = [&[module.to_owned()][..], &earlier_names].concat();
        let weight = |expert: usize, part: &str| {
            modules.iter().find_map(|module| look_up(&format!("{module}.{expert}.{part}.weight")))
        };
        let [rows, columns] = weight(0, parts[0])?.shape[..] else { return None };
        let mut experts = Vec::new();
        while weight(experts.len(), parts[0]).is_some() {
            let part = |part: &&str| weight(experts.len(), part).filter(|weight| *weight.shape == [rows, columns]);
            let own = parts.iter().map(part).collect::<Option<Vec<_>>>()?;
            experts.push(own);
        }
        Some(Self { experts, rows, columns })
    }

    /// The shape of the fused parameter.
    pub fn fused_shape(&self) -> [u64; 3] {
        [self.experts.len() as u64, self.rows * self.experts[0].len() as u64, self.columns]
    }

    /// Each weight, with its expert and its rows in that expert's fused matrix.
    pub fn parts(&self) -> Vec<(TensorRef<'a>, u64, std::ops::Range<u64>)> {
        let mut parts = Vec::new();
        for (expert, weights) in (0..).zip(&self.experts) {
            for (position, &weight) in (0..).zip(weights) {
                parts.push((weight, expert, position * self.rows..(position + 1) * self.rows));
            }
        }
        parts
    }
}

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let opposite = pairing.unpaired(side.opposite());
        let by_name: HashMap<&str, TensorRef> = opposite.iter().map(|&tensor| (tensor.name(), tensor)).collect();
        for whole in pairing.unpaired(side) {
            if whole.role.expert == Expert::Stacked
                && let Some(matches) =
                    pairing.names_opposite(whole).iter().find_map(|name| split(whole, name, &by_name))
            {
                pairing.add(Pair::Group { matches, doubt: Some(DOUBT) });
            }
        }
    }
    set_aside_the_rest(pairing);
}

/// Matches each part of `whole` with a weight of the `opposite` side, which would call it `name`.
fn split<'a>(whole: TensorRef<'a>, name: &str, opposite: &HashMap<&str, TensorRef<'a>>) -> Option<Vec<Match<'a>>> {
    let (module, parameter) = path::module(name).rsplit_once('.')?;
    let find = |parts: &[&str]| ExpertWeights::find(module, parts, |name| opposite.get(name).copied());
    let mut known = FUSED_EXPERTS.iter().filter(|(fused, _)| *fused == parameter);
    let weights = known.find_map(|(_, parts)| find(parts)).or_else(|| find(&[parameter]))?;

    let [experts, rows, columns] = weights.fused_shape();
    let orientation = if *whole.shape == [experts, rows, columns] {
        None
    } else if *whole.shape == [experts, columns, rows] {
        Some(Step::Transpose(0, 1))
    } else {
        return None;
    };
    let to_match = |(weight, expert, rows)| {
        let mut steps = vec![Step::Select { axis: 0, index: expert }];
        steps.extend(orientation.clone());
        steps.push(Step::slice(0, rows));
        Match::new(Operand { tensor: whole, steps: steps.into() }, weight).laid_out("one side fuses the experts")
    };
    Some(weights.parts().into_iter().map(to_match).collect())
}

/// Experts that are left over are no loss while the opposite side has that layer's in the other form.
fn set_aside_the_rest(pairing: &mut Pairing) {
    // The layer of a routed expert, and whether it is stacked with the others.
    let form = |tensor: &TensorRef| {
        tensor.role.is_routed_expert().then_some((tensor.role.layer, tensor.role.expert == Expert::Stacked))
    };
    let unpaired = Side::BOTH.map(|side| pairing.unpaired(side));
    for (own, opposite) in unpaired.iter().zip(unpaired.iter().rev()) {
        let opposite: HashSet<_> = opposite.iter().filter_map(form).collect();
        for tensor in own {
            if form(tensor).is_some_and(|(layer, is_stacked)| opposite.contains(&(layer, !is_stacked))) {
                pairing.add(Pair::Unsure(*tensor, DOUBT.to_owned()));
            }
        }
    }
}
