//! One side is a Diffusers folder, and the other has the same model in a single file, under its original names.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::{Match, Operand, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::diffusion::{Component, Depths, Form, Key};
use crate::name::path;
use crate::tensor::Step;

const LAYOUT: &str = "laid out as single files have it";
const NOT_IN_FOLDER: &str = "single files keep this schedule, buffer or average, and Diffusers does not";
const NOT_IN_FILE: &str = "a single file of this kind does not hold this component";

/// What a single file has beside its components.
const EXTRAS: [&str; 11] = [
    "betas",
    "alphas_",
    "sqrt_",
    "log_one_minus_",
    "posterior_",
    "logvar",
    "model_ema.",
    "denoiser.sigmas",
    "v_pred",
    "ztsnr",
    "loss.",
];

pub fn apply(pairing: &mut Pairing) {
    for side in Side::BOTH {
        let with_keys = |side| -> Vec<(Key, TensorRef)> {
            pairing.unpaired(side).into_iter().map(|tensor| (Key::new(tensor.name()), tensor)).collect()
        };
        let is_single_file = |tensors: &[(Key, TensorRef)]| tensors.iter().any(|(key, _)| key.is_of_single_file());
        let of_file = with_keys(side);
        if is_single_file(&of_file) {
            let of_folder = with_keys(side.opposite());
            if !is_single_file(&of_folder) && pair(pairing, &of_folder, &of_file) {
                exclude_the_rest(pairing, &of_folder, &of_file);
            }
        }
    }
}

/// Returns whether any weight was paired.
fn pair<'a>(pairing: &mut Pairing<'a>, of_folder: &[(Key, TensorRef<'a>)], of_file: &[(Key, TensorRef<'a>)]) -> bool {
    let depths = Depths::of(of_folder.iter().map(|(key, _)| key));
    let by_key: HashMap<&Key, usize> = of_file.iter().map(|(key, _)| key).zip(0..).collect();
    let mut parts_by_whole: IndexMap<usize, Vec<(Form, TensorRef)>> = IndexMap::new();
    for (key, tensor) in of_folder {
        let moved = key.in_single_file(depths).and_then(|place| Some((*by_key.get(&place.key)?, place.form)));
        if let Some((whole, form)) = moved.or(by_key.get(key).map(|&whole| (whole, Form::Whole))) {
            parts_by_whole.entry(whole).or_default().push((form, *tensor));
        }
    }
    let pairs_before = pairing.pairs.len();
    for (whole, mut parts) in parts_by_whole {
        let whole = of_file[whole].1;
        parts.sort_by_key(|(form, _)| *form);
        pairing.add(match parts[..] {
            [(form @ (Form::Whole | Form::Transposed | Form::HalvesSwapped), only), ..] => {
                Pair::Matched(laid_out(only, form, whole))
            }
            _ => match super::fused_projections::stacked_rows(whole, &Vec::from_iter(parts.iter().map(|it| it.1))) {
                Some(matches) => Pair::Group { matches, doubt: None },
                None => continue,
            },
        });
    }
    pairing.pairs.len() > pairs_before
}

/// The folder's `tensor` is seen as the single file's `whole` has it.
fn laid_out<'a>(tensor: TensorRef<'a>, form: Form, whole: TensorRef<'a>) -> Match<'a> {
    let rows = tensor.shape.first().copied().unwrap_or(0);
    let steps: Vec<Step> = match form {
        Form::Transposed => vec![Step::Transpose(0, 1)],
        Form::HalvesSwapped if rows <= MOST_ROWS => {
            vec![Step::Take { axis: 0, indices: (rows / 2..rows).chain(0..rows / 2).collect() }]
        }
        // The attention of the original VAE is made of convolutions.
        _ if *whole.shape == [&*tensor.shape, &[1, 1]].concat() => vec![Step::AppendAxis; 2],
        _ => return Match::new(tensor, whole),
    };
    Match::new(Operand { tensor, steps: steps.into() }, whole).laid_out(LAYOUT)
}

/// No modulation has more rows.
const MOST_ROWS: u64 = 1 << 20;

fn exclude_the_rest<'a>(
    pairing: &mut Pairing<'a>,
    of_folder: &[(Key, TensorRef<'a>)],
    of_file: &[(Key, TensorRef<'a>)],
) {
    // A UNet, a transformer or a VAE is often published alone.
    let paired = of_file.iter().filter(|(_, tensor)| !pairing.is_unpaired(*tensor));
    let components: HashSet<Component> = paired.map(|(key, _)| key.component).collect();
    for &(_, tensor) in of_file {
        let is_buffer = matches!(path::last_segment(tensor.name()), "position_ids" | "logit_scale");
        let name = tensor.name().trim_start_matches("state_dict.");
        if is_buffer || EXTRAS.iter().any(|start| name.starts_with(start)) {
            pairing.add(Pair::Excluded(tensor, NOT_IN_FOLDER.to_owned()));
        }
    }
    for (key, tensor) in of_folder {
        if tensor.name().starts_with("safety_checker/") || components.len() == 1 && !components.contains(&key.component)
        {
            pairing.add(Pair::Excluded(*tensor, NOT_IN_FILE.to_owned()));
        }
    }
}
