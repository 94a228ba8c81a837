//! Some exports change weights on purpose, and stay the same model. Such a change is excused only with evidence.
//!
//! AWQ and SmoothQuant move a factor for each channel from a norm or projection into the next matrix. Rotated
//! exports fold the norms into the matrices, and mix the hidden dimension. Pruning sets values to zero. What
//! `proof::smoothing` cannot undo is left not checked here.

use foldhash::{HashMap, HashSet};

use super::diagnosis::{CORNER, WHOLE_ROWS};
use super::sample::Sample;
use super::{Diagnosis, Matches, Tolerance};
use crate::ids::TensorId;
use crate::model::config::is_in_use;
use crate::model::{Checkpoint, TensorRef};
use crate::name::{Block, Kind, Module, Tower, words};
use crate::pairing::{Doubt, Match, Operand};
use crate::quant::Fetcher;
use crate::report::Cause;
use crate::source::Source;
use crate::values::Channels;

const SMOOTHED: &str =
    "it was rescaled channel by channel, as AWQ and SmoothQuant do on purpose, and its factors could not be undone";
const PRUNED: &str = "the export is sparse, and pruning may also move the values that it keeps, so no rule applies";
const ROTATED: &str =
    "it was rotated, or had a norm folded into it, as some quantizers do on purpose, which is not undone";

const PRUNING_MODIFIERS: [&str; 4] =
    ["SparseGPTModifier", "WandaPruningModifier", "MagnitudePruningModifier", "ConstantPruningModifier"];

/// So many of a layer's matrices are tried as the readers of a norm. A mixture has hundreds.
const MOST_READERS: usize = 12;

/// A weight that differs by more than its format explains.
#[derive(Clone, Copy)]
pub struct Deviation<'a> {
    /// As the base has it, if it does.
    pub tensor: TensorRef<'a>,
    pub cause: Cause,
}

/// The position of a model, a tower of it, and a layer of that.
type Layer = (usize, Tower, Option<u32>);

fn layer_of(tensor: TensorRef) -> Layer {
    (tensor.model(), tensor.role.tower, tensor.role.layer)
}

/// What the files of a checkpoint say was done to its weights.
#[derive(Clone, Copy, Default)]
pub struct Declared {
    pub smoothing: bool,
    pub rotation: bool,
    pub sparsity: bool,
}

impl Declared {
    pub fn from_checkpoint(checkpoint: &Checkpoint) -> Self {
        let models = checkpoint.models();
        let applied = |methods: &[&str]| {
            let mut modifiers = models.iter().filter_map(|model| model.config).flat_map(|config| &config.modifiers);
            modifiers.any(|modifier| methods.contains(&modifier.as_str()))
        };
        let mut declared = Self {
            smoothing: applied(&["AWQModifier", "SmoothQuantModifier"]),
            rotation: applied(&["SpinQuantModifier", "QuIPModifier"]),
            sparsity: applied(&PRUNING_MODIFIERS),
        };
        for config in checkpoint.quantization.iter().flatten().map(|declared| &declared.config) {
            // ModelOpt names its methods as in `W4A16_AWQ` and `W8A8_SQ_PER_CHANNEL`.
            let algorithm = config.text("quant_algo").unwrap_or_default();
            declared.smoothing |=
                config.has_method(&["awq"]) || algorithm.split('_').any(|word| matches!(word, "awq" | "sq"));
            declared.rotation |= is_in_use(&config["transform_config"]);
            declared.sparsity |= is_in_use(&config["sparsity_config"]);
        }
        declared.smoothing |= checkpoint.weights.all.iter().any(|weight| weight.format == "AWQ");
        declared
    }

    /// What only the other side declares, and so was done on the way from the base.
    pub fn between([base, other]: [&Checkpoint; 2]) -> Self {
        let (before, after) = (Self::from_checkpoint(base), Self::from_checkpoint(other));
        Self {
            smoothing: after.smoothing && !before.smoothing,
            rotation: after.rotation && !before.rotation,
            sparsity: after.sparsity && !before.sparsity,
        }
    }
}

/// The evidence that changes were meant.
#[derive(Default)]
pub struct Intent {
    declared: Declared,
    /// The norms and matrices between which factors have moved, and the layers that have such.
    cancelling: HashSet<TensorId>,
    smoothed_layers: HashSet<Layer>,
    /// Most matrices have changed, one is rotated, and every norm that the rotation passes through is all ones.
    has_folded_norms: bool,
}

impl Intent {
    /// Reads samples of the norms, and of the matrices beside those that changed.
    pub async fn gather(
        source: &dyn Source,
        declared: Declared,
        matches: &Matches<'_, '_>,
        deviations: &[Deviation<'_>],
    ) -> Self {
        let mut intent = Self { declared, ..Self::default() };
        let fetcher = &mut Fetcher::new(source);
        let changed: HashSet<TensorId> = deviations.iter().map(|deviation| deviation.tensor.id).collect();
        if let Some(rotated) = deviations.iter().find(|deviation| deviation.cause == Cause::Rotated) {
            let matrices = matches
                .all
                .iter()
                .map(|both| both.base.tensor)
                .filter(|tensor| tensor.shape.len() > 1 && tensor.role.tower == rotated.tensor.role.tower);
            let (touched, untouched): (Vec<_>, Vec<_>) = matrices.partition(|tensor| changed.contains(&tensor.id));
            intent.has_folded_norms =
                touched.len() > untouched.len() && are_norms_folded(fetcher, matches, rotated.tensor).await;
        }
        if deviations.iter().any(|deviation| rules_out_smoothing(deviation.tensor)) {
            return intent;
        }
        let changed_layers: HashSet<Layer> = deviations.iter().map(|deviation| layer_of(deviation.tensor)).collect();
        let mut by_layer: HashMap<Layer, Vec<&Match>> = HashMap::default();
        for &both in matches.all.iter().filter(|both| changed_layers.contains(&layer_of(both.base.tensor))) {
            by_layer.entry(layer_of(both.base.tensor)).or_default().push(both);
        }
        for (layer, members) in by_layer {
            let is_changed_vector =
                |both: &&&Match| both.base.tensor.shape.len() == 1 && changed.contains(&both.base.tensor.id);
            for norm in members.iter().filter(is_changed_vector) {
                let readers = readers_that_cancel(fetcher, norm, &members).await.unwrap_or_default();
                if !readers.is_empty() {
                    intent.cancelling.extend(readers.into_iter().chain([norm.base.tensor.id]));
                    intent.smoothed_layers.insert(layer);
                }
            }
            if intent.smoothed_layers.contains(&layer) {
                intent.cancelling.extend(rescaled_projections(&members, &changed));
            }
        }
        intent
    }

    /// Why `deviation` is not known to be a fault, if there is evidence that it was meant.
    pub fn excuse(&self, Deviation { tensor, cause }: Deviation) -> Option<&'static str> {
        let may_be_factors = match cause {
            Cause::ChannelsScaled | Cause::Scaled | Cause::Noisy | Cause::OtherSource | Cause::Unexplained => true,
            // Gemma's norms are stored less one, so factors change even their signs.
            Cause::Unrelated | Cause::Offset => tensor.shape.len() < 2,
            _ => false,
        };
        let is_rotated = self.declared.rotation || self.has_folded_norms;
        if is_rotated && (may_be_factors || matches!(cause, Cause::Rotated | Cause::Unrelated)) {
            return Some(ROTATED);
        }
        if self.declared.sparsity && may_be_factors && tensor.shape.len() > 1 && !tensor.role.is_embedding() {
            return Some(PRUNED);
        }
        let is_understood = tensor.role.module == Module::Norm || tensor.role.module.is_known_part();
        let has_evidence = if self.declared.smoothing {
            !tensor.role.is_embedding()
        } else if is_understood && tensor.role.kind == Kind::Weight && !tensor.role.is_routed_expert() {
            self.cancelling.contains(&tensor.id)
        } else {
            self.smoothed_layers.contains(&layer_of(tensor)) && !tensor.role.is_embedding()
        };
        (has_evidence && may_be_factors).then_some(SMOOTHED)
    }
}

/// Whether smoothing leaves this weight alone, so that a change in it shows another model. A fine-tune's norms and
/// matrices also trade factors, and would otherwise look smoothed.
pub fn rules_out_smoothing(changed: TensorRef) -> bool {
    let is_outer_norm = changed.role.is_weight_of(Module::Norm) && changed.role.layer.is_none();
    let has_layers = || changed.checkpoint.weights.all.iter().any(|weight| weight.role.layer.is_some());
    changed.role.is_embedding() || is_outer_norm && has_layers()
}

async fn sample(fetcher: &mut Fetcher<'_>, operand: &Operand<'_>, size: [u64; 2]) -> Option<Sample> {
    Sample::read(fetcher, &operand.view().ok()?, size).await.ok()
}

/// The matrices of its `layer` that have taken the factors which `norm` has given up. `None` if that cannot be read.
pub async fn readers_that_cancel(
    fetcher: &mut Fetcher<'_>,
    norm: &Match<'_>,
    layer: &[&Match<'_>],
) -> Option<Vec<TensorId>> {
    let before = sample(fetcher, &norm.base, CORNER).await?;
    let after = sample(fetcher, &norm.other, CORNER).await?;
    let factors = [0.0, 1.0].map(|offset| before.factors_given_up(&after, offset));
    let width = norm.base.shape().first().copied();
    let may_read_it = |both: &&&Match| {
        let shape = both.base.shape();
        shape.len() > 1 && shape.last().copied() == width && !both.is_reshaped()
    };
    let mut readers: Vec<&&Match> = layer.iter().filter(may_read_it).collect();
    readers.sort_by_key(|both| both.base.tensor.role.is_routed_expert());
    let (mut takers, mut others) = (Vec::new(), Vec::new());
    for reader in readers.into_iter().take(MOST_READERS) {
        let source = sample(fetcher, &reader.base, CORNER).await?;
        let converted = sample(fetcher, &reader.other, CORNER).await?;
        let tolerance = Tolerance::of(reader).relative_error().max(0.02);
        if factors.iter().any(|factors| source.has_taken_factors(&converted, factors, tolerance)) {
            takers.push(reader.base.tensor);
        } else {
            others.push(reader.base.tensor);
        }
    }
    // Queries and keys read one norm, so its factors cancel only if both have taken them.
    let has_query_or_key = |tensors: &[TensorRef]| {
        tensors
            .iter()
            .any(|it| it.role.block == Block::Attention && matches!(it.role.module, Module::Query | Module::Key))
    };
    if has_query_or_key(&takers) && has_query_or_key(&others) {
        return Some(Vec::new());
    }
    Some(takers.iter().map(|tensor| tensor.id).collect())
}

/// The error that is left in a corner of a matrix once each column has the factor that suits it best.
pub async fn error_after_column_factors(fetcher: &mut Fetcher<'_>, both: &Match<'_>) -> Option<f64> {
    let source = sample(fetcher, &both.base, CORNER).await?;
    Some(source.error_after_factors(&sample(fetcher, &both.other, CORNER).await?, &[Channels::Columns]))
}

/// AWQ also moves factors from the rows of one projection to the columns of the next. These are the pairs of a
/// `layer` in which both have `changed`, or may hide a change in their quantization.
fn rescaled_projections(layer: &[&Match], changed: &HashSet<TensorId>) -> Vec<TensorId> {
    const PAIRS: [[&[Module]; 2]; 2] = [
        [&[Module::Value, Module::QueryKeyValue], &[Module::Output]],
        [&[Module::Up, Module::GateUp], &[Module::Down]],
    ];
    let maybe_changed = |modules: &[Module]| -> Vec<TensorId> {
        let members = layer.iter().filter(|both| modules.contains(&both.base.tensor.role.module));
        let members = members.filter(|both| changed.contains(&both.base.tensor.id) || both.other.tensor.is_quantized());
        members.map(|both| both.base.tensor.id).collect()
    };
    let pairs = PAIRS.into_iter().map(|pair| pair.map(maybe_changed));
    pairs.filter(|pair| pair.iter().all(|side| !side.is_empty())).flatten().flatten().collect()
}

/// A rotation passes through a norm only if that treats all channels alike, so quantizers first fold each norm
/// into its readers and leave ones. The norms of other towers, and of single heads, are not in its way.
async fn are_norms_folded(fetcher: &mut Fetcher<'_>, matches: &Matches<'_, '_>, rotated: TensorRef<'_>) -> bool {
    let is_in_its_way = |both: &&&Match| {
        let norm = both.base.tensor;
        let is_of_other_medium =
            matches!(norm.role.tower, Tower::Vision | Tower::Audio) && norm.role.tower != rotated.role.tower;
        let has_its_width = matches!(norm.shape[..], [width] if rotated.shape.last() == Some(&width));
        norm.role.is_weight_of(Module::Norm)
            && has_its_width
            && !is_of_other_medium
            && !words::may_be_of_one_head(norm.name())
    };
    let mut norms = matches.all.iter().filter(is_in_its_way).peekable();
    let mut are_folded = norms.peek().is_some();
    for norm in norms {
        let values = sample(fetcher, &norm.other, WHOLE_ROWS).await;
        // Gemma's norms are stored less one.
        are_folded &= values.is_some_and(|values| values.is_all(1.0) || values.is_all(0.0));
        if !are_folded {
            break;
        }
    }
    are_folded
}

/// Why a weight that was paired with `doubt` is not known to be wrong, if its `diagnosis` leaves room for that.
pub fn excuse_by_doubt(doubt: Doubt, diagnosis: &Diagnosis) -> Option<String> {
    match (doubt, diagnosis.cause) {
        (_, Cause::Zeroed | Cause::NonFinite | Cause::Damaged) | (Doubt::UnknownCut, _) => None,
        (Doubt::UnknownConverter | Doubt::UnknownTransform, _) => {
            Some(format!("the converter for this architecture may intend this: {}", diagnosis.words))
        }
        (Doubt::GuessedName, _) => Some(doubt.reason().to_owned()),
    }
}
