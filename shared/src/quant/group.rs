//! Groups the stored tensors of one model into weights, module by module.

use std::collections::HashSet;

use foldhash::HashMap;

use super::module::{Context, Module, Recognised};
use super::stored::{Decodable, Refusal, Stored, missing, unknown};
use super::{Axis, ByteRange, Codebook, Recipe, UNKNOWN, Values, Weight, formats, matrix};
use crate::dtype::DType;
use crate::name::Role;
use crate::source::Source;
use crate::verdict::{Code, Finding};

/// Tensors grouped between two pauses for the page.
const BETWEEN_PAUSES: usize = 8192;

const LISTED: &str = "it was only listed";

/// Whether a tensor could be the codes of a quantized weight.
pub fn may_hold_codes(stored: &Stored) -> bool {
    let is_matrix = stored.shape.len() > 1 && !stored.shape.contains(&0);
    let is_narrow_matrix = stored.dtype.may_hold_codes() && is_matrix && !stored.role().contains("scale");
    // bitsandbytes may store its bytes under any dtype, as one column.
    let is_one_column = matches!(stored.shape[..], [(2..), 1]) && stored.role() == "weight";
    is_narrow_matrix || is_one_column || formats::gguf::may_have_global_scale(stored)
}

/// What is taken for granted about a model.
#[derive(Clone, Copy)]
pub struct Assumptions {
    /// No shard is unread, so a scale that is not seen is missing.
    pub is_complete: bool,
    /// The manifest says that its `U16` arrays hold bfloat16.
    pub u16_is_bf16: bool,
    /// No value will be read, so the recipes of quantized weights need not be kept. They are most of the memory.
    pub is_listing: bool,
}

/// The values of a weight whose inputs were rotated before it was quantized.
pub struct Rotated {
    pub name: String,
    /// Gives the rotated weight.
    pub recipe: Recipe,
    /// The inputs that were rotated together.
    pub length: u64,
}

#[derive(Default)]
pub struct Grouped {
    pub weights: Vec<Weight>,
    pub rotated: Vec<Rotated>,
}

/// Codes, with the tensors that belong to them.
struct Claim<'a> {
    module: Module<'a>,
    recognised: Recognised,
    activation_scales: Vec<(String, Recipe)>,
}

struct Claims<'a> {
    context: &'a Context<'a>,
    /// Boxed, so that the memory of each is free for the weights as soon as it has become one.
    #[allow(clippy::vec_box)]
    all: Vec<Box<Claim<'a>>>,
    is_listing: bool,
    /// For each stored tensor, whether it is part of one of them.
    taken: Vec<bool>,
}

pub async fn group(source: &dyn Source, context: &Context<'_>, assumptions: Assumptions) -> Grouped {
    let mut claims = Claims {
        context,
        all: Vec::new(),
        is_listing: assumptions.is_listing,
        taken: vec![false; context.stored.len()],
    };
    claims.add(source, formats::by_marker).await;
    // A file with markers says which of its weights are scaled, so they tell nothing about the others.
    let marked = claims.all.len();
    claims.add(source, formats::without_marker).await;
    let scaled_dtypes: HashSet<&DType> = claims.all[marked..].iter().map(|claim| &claim.module.codes.dtype).collect();
    claims.add(source, |module| unrecognised(module, scaled_dtypes.contains(&module.codes.dtype))).await;
    claims.add_strangers();

    let mut grouped = Grouped::default();
    for (n, claim) in claims.all.into_iter().enumerate() {
        pause_now_and_then(source, n).await;
        grouped.add(*claim, assumptions);
    }
    for (n, stored) in context.stored.iter().enumerate().filter(|(n, _)| !claims.taken[*n]) {
        pause_now_and_then(source, n).await;
        grouped.weights.push(plain(stored, assumptions));
    }
    grouped
}

async fn pause_now_and_then(source: &dyn Source, n: usize) {
    if n % BETWEEN_PAUSES == BETWEEN_PAUSES - 1 {
        source.yield_now().await;
    }
}

impl<'a> Claims<'a> {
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

    fn push(&mut self, mut module: Module<'a>, mut recognised: Recognised) {
        let scale = |role: &str| {
            let stored = module.take(role)?;
            Some((role.to_owned(), stored.values(matrix(&stored.shape)).ok()?))
        };
        let mut activation_scales: Vec<_> = formats::activation_scales().filter_map(scale).collect();
        activation_scales.shrink_to_fit();
        if let (Ok(Decodable { recipe, .. }), true) = (&mut recognised.reading, self.is_listing) {
            recipe.scaling = None;
        }
        module.claimed.get_mut().retain(|&n| !std::mem::replace(&mut self.taken[n], true));
        self.all.push(Box::new(Claim { module, recognised, activation_scales }));
    }

    /// A tensor that lies beside codes and is no part of their format may change what they mean.
    /// So their packing is unknown, however well the rest fits.
    fn add_strangers(&mut self) {
        let owners: HashMap<&str, usize> = self.all.iter().map(|claim| claim.owner()).zip(0..).collect();
        let is_left = |&(n, stored): &(usize, &Stored)| !self.taken[n] && !formats::is_bystander(stored.role());
        let with_owner = |(n, stored): (usize, &Stored)| {
            Some((n, *possible_owners(&stored.name).find_map(|owner| owners.get(owner))?))
        };
        let strangers: Vec<(usize, usize)> =
            self.context.stored.iter().enumerate().filter(is_left).filter_map(with_owner).collect();
        for (n, owner) in strangers {
            let Claim { module, recognised, .. } = &mut *self.all[owner];
            self.taken[n] = true;
            module.claimed.get_mut().push(n);
            if !matches!(recognised.reading, Err(Refusal::Unknown(_))) {
                let role = crate::human::clip(self.context.stored[n].role(), 60);
                recognised.reading = Err(unknown(format!("no known format stores {role} beside such codes")));
            }
        }
    }
}

impl Claim<'_> {
    /// `M.` for the weight of the module `M`, and `M.X` for its parameter `X`.
    fn owner(&self) -> &str {
        if self.module.is_parameter { &self.recognised.name } else { self.module.stem() }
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

impl Grouped {
    fn add(&mut self, Claim { module, recognised, activation_scales }: Claim, assumptions: Assumptions) {
        let Recognised { format, name, reading, rotation } = recognised;
        let parts: Vec<&Stored> = module.claimed.take().into_iter().map(|n| &module.context.stored[n]).collect();
        let damaged = parts.iter().find_map(|stored| damage(stored));
        let (shape, parameters, values) = match reading {
            Ok(Decodable { shape, recipe }) => {
                let parameters = recipe.size[0] * recipe.size[1];
                let values = match rotation.filter(|_| damaged.is_none()) {
                    _ if assumptions.is_listing => {
                        Values::Opaque(ByteRange { bytes: 0, ..recipe.part }, LISTED.to_owned())
                    }
                    Some(length) => self.add_rotated(Rotated { name: name.clone(), recipe, length }),
                    None => Values::Decodable(recipe),
                };
                (shape, Some(parameters), values)
            }
            Err(Refusal::Unknown(why)) => {
                return self.weights.extend(parts.into_iter().map(|stored| of_unknown_packing(stored, &why)));
            }
            Err(Refusal::Broken(finding)) if finding.code == Code::ScaleMissing && !assumptions.is_complete => {
                let elsewhere =
                    Finding::note(Code::NotChecked, "its scales are not here, and may be in a shard that was not read");
                (module.codes.shape.clone(), None, Values::Broken(elsewhere.into()))
            }
            Err(Refusal::Broken(finding)) => (module.codes.shape.clone(), None, Values::Broken(finding.into())),
        };
        self.weights.push(Weight {
            role: Role::from_name(&name),
            name,
            format: format.into(),
            shape,
            parameters,
            bytes: parts.iter().map(|stored| stored.bytes()).fold(0, u64::saturating_add),
            file: module.codes.file.clone(),
            stored: parts.iter().map(|stored| stored.name.clone()).collect(),
            activation_scales,
            values: damaged.unwrap_or(values),
        });
    }

    /// Its weight gets no bytes, since equal codes would not mean equal values.
    fn add_rotated(&mut self, rotated: Rotated) -> Values {
        let no_bytes = ByteRange { bytes: 0, ..rotated.recipe.part.clone() };
        self.rotated.push(rotated);
        Values::Opaque(no_bytes, "its inputs were rotated, so it has no recipe".to_owned())
    }
}

fn of_unknown_packing(stored: &Stored, why: &str) -> Weight {
    let values = Values::Opaque(stored.part(), format!("its packing is unknown: {why}"));
    Weight { format: UNKNOWN.into(), parameters: None, ..single(stored, values) }
}

/// The file's own findings tell of the damage, so here it is only a reason.
fn damage(stored: &Stored) -> Option<Values> {
    Some(Values::Broken(Finding::note(Code::UnusableInput, stored.damage?).into()))
}

fn single(stored: &Stored, values: Values) -> Weight {
    Weight {
        name: stored.name.clone(),
        role: Role::from_name(&stored.name),
        format: stored.tensor.dtype.clone(),
        shape: stored.shape.clone(),
        parameters: stored.elements(),
        bytes: stored.bytes(),
        file: stored.file.clone(),
        stored: Vec::new(),
        activation_scales: Vec::new(),
        values: damage(stored).unwrap_or(values),
    }
}

pub fn plain(stored: &Stored, assumptions: Assumptions) -> Weight {
    let opaque = |why: String| Values::Opaque(stored.part(), why);
    let holds_bf16 = assumptions.u16_is_bf16 && stored.is(DType::U16);
    let size = matrix(&stored.shape);
    let recipe = match stored.damage {
        Some(_) => None,
        None => stored.values(size).ok().or_else(|| formats::gguf::recipe(stored)),
    };
    let values = match recipe {
        None => opaque(format!("the dtype {} is not decoded", stored.tensor.dtype)),
        Some(_) if stored.header.is_big_endian => opaque("big-endian data is not decoded".to_owned()),
        Some(_) if stored.header.is_column_major && stored.shape.len() > 2 => {
            opaque("Fortran order is decoded only for matrices".to_owned())
        }
        Some(mut recipe) => {
            if stored.header.is_column_major {
                let bits = u64::from(recipe.layout.bits);
                (recipe.layout.rows, recipe.layout.columns) = (Axis::every(bits), Axis::every(size[0] * bits));
            }
            Values::Decodable(if holds_bf16 { Recipe { levels: Codebook::BF16, ..recipe } } else { recipe })
        }
    };
    let weight = single(stored, values);
    if holds_bf16 { Weight { format: "BF16".into(), ..weight } } else { weight }
}
