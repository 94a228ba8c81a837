//! Groups the stored tensors of one model into weights, module by module.

use arcstr::ArcStr;
use foldhash::{HashMap, HashSet};

use super::builder::{Builder, of_unknown_packing};
use super::config::Config;
use super::module::{Context, MarkerData, Module, Recognised};
use super::stored::{Decodable, Refusal, Stored, missing};
use super::{Fetcher, Weight, formats, matrix};
use crate::container::Holds;
use crate::dtype::DType;
use crate::human;
use crate::name::Role;
use crate::source::{Prefetched, Source};
use crate::tensor::{TensorView, Unread};
use crate::verdict::Code;

/// Tensors grouped between two pauses for the page.
const BETWEEN_PAUSES: usize = 8192;

/// Markers are smaller than this.
const MARKER_BYTES: u64 = 4096;

/// The markers that are read together, and the requests that are in flight for them. Neighbours share a
/// request, so the first bounds the memory for the bytes between them.
const MARKERS_AT_ONCE: usize = 512;
const REQUESTS_AT_ONCE: usize = 64;

/// Whether a tensor could be the codes of a quantized weight.
pub fn may_hold_codes(stored: &Stored) -> bool {
    let is_matrix = stored.shape.len() > 1 && !stored.shape.contains(&0);
    let is_narrow_matrix = stored.dtype.may_hold_codes() && is_matrix && !stored.role().contains("scale");
    // bitsandbytes may store its bytes under any dtype, as one column.
    let is_one_column = matches!(stored.shape[..], [(2..), 1]) && stored.role() == "weight";
    let is_codes = is_narrow_matrix || is_one_column || formats::gguf::may_have_global_scale(stored);
    is_codes && !matches!(stored.file.listing.holds, Holds::Data | Holds::OptimizerState)
}

/// Whether a tensor's entry can be believed. That of one whose file is cut short still can.
pub fn is_described(stored: &Stored) -> bool {
    matches!(stored.elements, Ok(_) | Err(Unread::CutShort))
}

/// The weights that the `stored` tensors of one model stand for, in no order. `is_complete` says that no
/// tensor is hidden, so that a scale that is not seen is missing.
pub async fn group<'a>(
    source: &dyn Source,
    mut stored: Vec<Stored<'a>>,
    config: &'a Config,
    is_complete: bool,
) -> Vec<Weight> {
    source.yield_now().await;
    let is_flag = |stored: &mut Stored| matches!(stored.shape[..], [0 | 2]) && formats::is_flag(stored.role());
    let flags = stored.extract_if(.., is_flag).map(|flag| flag.name.as_str()).collect();
    let mut builder = Builder::default();
    let mut weights = Vec::new();
    if stored.iter().any(may_hold_codes) {
        // Formats compute with sizes, so absurd ones are kept from them.
        let absurd: Vec<Stored> = stored.extract_if(.., |stored| !is_described(stored) || stored.bytes == 0).collect();
        source.yield_now().await;
        let data = read_markers(source, &stored).await;
        source.yield_now().await;
        let context = Context::new(stored, flags, config, data);
        source.yield_now().await;
        let taken;
        (weights, taken) = Claims::new(&context, &mut builder, is_complete).into_weights(source).await;
        stored = context.stored;
        stored.retain(|stored| !taken[stored.part]);
        stored.extend(absurd);
    }
    let is_quantized = config.is_quantized() || weights.iter().any(|weight| !weight.stored.is_empty());
    weights.reserve_exact(stored.len());
    for (n, stored) in stored.iter().enumerate() {
        pause_now_and_then(source, n).await;
        let mut weight = builder.plain(stored);
        // In a quantized model, markers and the scales of activations and caches are no parameters.
        if is_quantized && formats::is_no_parameter(stored.role()) {
            weight.parameters = weight.parameters.and(Some(0));
        }
        weights.push(weight);
    }
    weights
}

async fn read_markers<'a>(source: &dyn Source, stored: &[Stored<'a>]) -> MarkerData<'a> {
    let is_marker = |stored: &&Stored| stored.bytes < MARKER_BYTES && formats::is_marker(stored.role());
    let markers = stored.iter().filter(is_marker);
    let markers: Vec<_> = markers.filter_map(|stored| Some((stored.name, stored.elements.as_ref().ok()?))).collect();
    let mut data = MarkerData::default();
    for some in markers.chunks(MARKERS_AT_ONCE) {
        let ranges = some.iter().flat_map(|(_, part)| part.byte_ranges()).filter(|range| range.bytes < MARKER_BYTES);
        let fetched = Prefetched::new(source, ranges.map(|it| (&*it.at, it.range())).collect(), REQUESTS_AT_ONCE).await;
        for &(name, part) in some {
            if let Ok(bytes) = Fetcher::new(&fetched).read(part, 0..part.bytes()).await {
                // A copy, so that the rest of the answer is freed.
                data.insert(name.as_str(), bytes::Bytes::copy_from_slice(&bytes));
            }
        }
    }
    data
}

async fn pause_now_and_then(source: &dyn Source, n: usize) {
    if n % BETWEEN_PAUSES == BETWEEN_PAUSES - 1 {
        source.yield_now().await;
    }
}

/// Codes, with the tensors that belong to them.
struct Claim<'a> {
    module: Module<'a>,
    /// Or why the packing is unknown.
    weight: Result<Weight, ArcStr>,
    /// What the names of the tensors beside it start with: `M.` for the weight of the module `M`, and
    /// `M.X` for its parameter `X`.
    owner: String,
}

struct Claims<'a, 'b> {
    context: &'a Context<'a>,
    builder: &'b mut Builder,
    is_complete: bool,
    all: Vec<Claim<'a>>,
    /// For each stored tensor, whether it is part of one of them.
    taken: Vec<bool>,
}

impl<'a, 'b> Claims<'a, 'b> {
    fn new(context: &'a Context<'a>, builder: &'b mut Builder, is_complete: bool) -> Self {
        Self { context, builder, is_complete, all: Vec::new(), taken: vec![false; context.stored.len()] }
    }

    /// The weights of all that formats claim, and for each stored tensor whether it is part of those.
    async fn into_weights(mut self, source: &dyn Source) -> (Vec<Weight>, Vec<bool>) {
        self.add(source, formats::by_marker).await;
        // A file with markers says which of its weights are scaled, so they tell nothing about the others.
        let marked = self.all.len();
        self.add(source, formats::without_marker).await;
        let scaled_dtypes: HashSet<DType> = self.all[marked..].iter().map(|claim| claim.module.codes.dtype).collect();
        self.add(source, |module| unrecognised(module, scaled_dtypes.contains(&module.codes.dtype))).await;
        self.add_strangers();

        let mut weights = Vec::with_capacity(self.all.len());
        for Claim { module, weight, .. } in self.all {
            match weight {
                Ok(weight) => weights.push(weight),
                Err(why) => weights.extend(module.parts().iter().map(|stored| of_unknown_packing(stored, &why))),
            }
        }
        (weights, self.taken)
    }

    /// Adds all that `recognise` claims among the tensors that are left.
    async fn add(&mut self, source: &dyn Source, recognise: impl Fn(&Module) -> Option<Recognised>) {
        for (n, codes) in self.context.stored.iter().enumerate() {
            pause_now_and_then(source, n).await;
            if !self.taken[n] && may_hold_codes(codes) {
                let module = Module::new(self.context, n);
                if let Some(recognised) = recognise(&module) {
                    self.push(module, recognised);
                }
            }
        }
    }

    fn push(&mut self, mut module: Module<'a>, recognised: Recognised) {
        let scale = |role: &'static str| {
            let stored = module.take(role)?;
            let scale = self.builder.matrix(stored.values(matrix(&stored.shape)).ok()?, |_| stored).ok()?;
            Some((role, TensorView::stored(self.builder.shapes.share(&scale.recipe.size[..]), scale).ok()?))
        };
        let activation_scales = formats::activation_scales().filter_map(scale).collect();
        module.claimed.get_mut().retain(|&n| !std::mem::replace(&mut self.taken[n], true));
        let owner = if module.is_parameter { recognised.name.clone() } else { module.stem().to_owned() };
        let weight = self.weight(&module, recognised).map(|weight| Weight { activation_scales, ..weight });
        self.all.push(Claim { module, weight, owner });
    }

    /// The error is why the packing is unknown.
    fn weight(&mut self, module: &Module, recognised: Recognised) -> Result<Weight, ArcStr> {
        let Recognised { format, name, reading, rotation } = recognised;
        let (shape, parameters, values) = match reading {
            Ok(Decodable { shape, recipe }) => {
                let shape = self.builder.shapes.share(&shape[..]);
                let parameters = recipe.size[0] * recipe.size[1];
                let stored = self.builder.matrix(recipe, |part| &self.context.stored[part]);
                let values = stored.and_then(|stored| match rotation {
                    Some(length) => Ok(TensorView::from_rotated(stored, length)),
                    None => Ok(TensorView::stored(shape.clone(), stored)?),
                });
                (shape, Some(parameters), values)
            }
            Err(Refusal::Unknown(why)) => return Err(why.into()),
            Err(Refusal::Broken(fault)) if fault.code == Code::ScaleMissing && !self.is_complete => {
                (module.codes.shape.clone(), None, Err(Unread::ScalesElsewhere))
            }
            Err(Refusal::Broken(fault)) => (module.codes.shape.clone(), None, Err(Unread::Broken(fault.into()))),
        };
        let parts = module.parts();
        let damage = parts.iter().find_map(|stored| stored.elements.as_ref().err());
        let values = damage.cloned().map_or(values, Err);
        Ok(Weight {
            role: Role::from_name(&name),
            name: if *module.codes.name == name { module.codes.name.clone() } else { name.into() },
            format: self.builder.formats.share(format),
            dtype: DType::Other,
            shape,
            parameters,
            bytes: parts.iter().map(|stored| stored.bytes).fold(0, u64::saturating_add),
            stored: parts.iter().map(|stored| stored.name.clone()).collect(),
            file: module.codes.file.name.clone(),
            holds: module.codes.file.listing.holds,
            activation_scales: Default::default(),
            values: values.map_err(Into::into),
        })
    }

    /// A tensor that lies beside codes and is no part of their format may change what they mean.
    /// So their packing is unknown, however well the rest fits.
    fn add_strangers(&mut self) {
        let owners: HashMap<&str, usize> = self.all.iter().map(|claim| claim.owner.as_str()).zip(0..).collect();
        let is_left = |stored: &&Stored| !self.taken[stored.part] && !formats::is_bystander(stored.role());
        let with_owner =
            |stored: &'a Stored| Some((stored, *possible_owners(stored.name).find_map(|owner| owners.get(owner))?));
        let strangers: Vec<(&Stored, usize)> =
            self.context.stored.iter().filter(is_left).filter_map(with_owner).collect();
        for (stranger, owner) in strangers {
            let Claim { module, weight, .. } = &mut self.all[owner];
            self.taken[stranger.part] = true;
            module.claimed.get_mut().push(stranger.part);
            if weight.is_ok() {
                let role = human::clip(stranger.role(), 60);
                *weight = Err(format!("no known format stores {role} beside such codes").into());
            }
        }
    }
}

/// What a tensor may belong to: `M.y` and `M.weight.y` to `M.`, and `M.X_y` and `M.X.y` to `M.X`.
fn possible_owners(name: &str) -> impl Iterator<Item = &str> {
    let stem = &name[..name.rfind('.').map_or(0, |dot| dot + 1)];
    let joined = name[stem.len()..].match_indices('_').map(move |(joint, _)| &name[..stem.len() + joint]);
    let nested = [stem.strip_suffix("weight."), stem.strip_suffix('.')].into_iter().flatten();
    joined.chain([stem]).chain(nested).filter(|owner| !owner.is_empty())
}

/// Codes that no format knows are packed in an unknown way, or have lost their scales.
fn unrecognised(module: &Module, others_are_scaled: bool) -> Option<Recognised> {
    if !module.codes.dtype.may_hold_codes() {
        return None;
    }
    let has_scales = formats::scales().filter(|role| module.take(role).is_some()).count() > 0;
    let (config, role) = (module.config(), module.role);
    let should_have_scales = match module.context.producer {
        Some(producer) if producer.codes.contains(&role) => true,
        None if role == "weight_packed" => true,
        None => role == "weight" && (others_are_scaled || config.is_quantized()),
        Some(_) => role == "weight" && others_are_scaled,
    };
    let is_packed = !module.is_parameter && (role != "weight" || config.is_quantized());
    if should_have_scales && !has_scales {
        module.is("quantized", Err(missing("scales")))
    } else if has_scales || is_packed {
        module.is_unknown("no known format stores these tensors")
    } else {
        None
    }
}
