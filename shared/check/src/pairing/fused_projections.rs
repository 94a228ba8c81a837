//! One side joins the rows of several projections in one weight, as Phi-3 does with q, k and v.

use foldhash::HashMap;

use super::{Match, Operand, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::layouts::FUSED;
use crate::tensor::Step;

const DOUBT: &str = "one side fuses these projections, in no order that is known";

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let opposite: HashMap<&str, TensorRef> =
            pairing.unpaired(side.opposite()).into_iter().map(|tensor| (tensor.name(), tensor)).collect();
        for whole in pairing.unpaired(side) {
            let Some(parts) = pairing.names_opposite(whole).iter().find_map(|name| find_parts(name, &opposite)) else {
                continue;
            };
            if let Some(matches) = stacked_rows(whole, &parts) {
                pairing.add(Pair::Group { matches, doubt: Some(DOUBT) });
            }
        }
    }
}

/// The separate weights, or biases, for what the `opposite` side would call `name` if it fused them.
fn find_parts<'a>(name: &str, opposite: &HashMap<&str, TensorRef<'a>>) -> Option<Vec<TensorRef<'a>>> {
    let (module, role) = name.rsplit_once('.')?;
    FUSED.iter().find_map(|(fused, parts)| {
        let parent = module.strip_suffix(fused)?;
        parts.iter().map(|part| opposite.get(format!("{parent}{part}.{role}").as_str()).copied()).collect()
    })
}

/// Matches each of `parts` with its rows of `whole`, if their shapes add up to it.
pub(super) fn stacked_rows<'a>(whole: TensorRef<'a>, parts: &[TensorRef<'a>]) -> Option<Vec<Match<'a>>> {
    let (mut matches, mut first_row) = (Vec::new(), 0);
    for &part in parts {
        let rows = first_row..first_row + part.shape.first()?;
        first_row = rows.end;
        let of_whole = Operand { tensor: whole, steps: [Step::slice(0, rows)].into() };
        if of_whole.shape() != *part.shape {
            return None;
        }
        matches.push(Match::new(of_whole, part).laid_out("one side fuses the projections"));
    }
    Some(matches)
}
