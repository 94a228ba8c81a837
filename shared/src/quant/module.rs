//! What a format is shown when it is asked whether a stored tensor is its own.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::config::Config;
use super::{Groups, Layout, Levels, Part, Recipe, matrix};
use crate::dtype::DType;
use crate::finding::{Code, Finding};
use crate::header::{Header, Tensor};
use crate::human;
use crate::source::Location;

/// A tensor in its file.
pub struct Stored<'a> {
    pub tensor: &'a Tensor,
    pub dtype: DType,
    pub file: &'a Arc<str>,
    pub header: &'a Header,
    pub at: &'a Arc<Location>,
    /// Why its bytes cannot be trusted.
    pub damage: Option<&'static str>,
}

impl std::ops::Deref for Stored<'_> {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        self.tensor
    }
}

/// Why a module has no recipe.
pub enum Refusal {
    /// Its tensors contradict one another or the config.
    Broken(Finding),
    /// It may be right, but we cannot tell how it is packed.
    Unknown(String),
}

/// What a format made of some stored tensors, or why it could not.
pub type Reading<T> = Result<T, Refusal>;

pub fn misfit(message: impl Into<String>) -> Refusal {
    Refusal::Broken(Finding::error(Code::ScaleShape, message))
}

impl Stored<'_> {
    pub fn part(&self) -> Part {
        Part { at: self.at.clone(), offset: self.header.data_start.saturating_add(self.start), bytes: self.bytes() }
    }

    pub fn is(&self, dtype: DType) -> bool {
        self.dtype == dtype
    }

    /// The last part of its name.
    pub fn role(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub fn count(&self) -> u64 {
        self.elements().unwrap_or(u64::MAX)
    }

    /// Its own values, as a matrix of `size`, which has as many.
    pub fn values(&self, size: [u64; 2]) -> Reading<Recipe> {
        let unknown =
            || Refusal::Unknown(format!("{} has the dtype {}, which is not decoded", self.role(), self.tensor.dtype));
        let (levels, bits) = Levels::of(&self.dtype).ok_or_else(unknown)?;
        Ok(Recipe::new(size, self.part(), Layout::in_rows(bits, size[1] * u64::from(bits)), levels))
    }

    /// Codes of `bits` each, packed along its rows, for a weight of this `shape`.
    pub fn codes(&self, shape: &[u64], bits: u8, levels: Levels) -> Recipe {
        let size = matrix(shape);
        Recipe::new(size, self.part(), Layout::in_rows(bits, self.bytes() * 8 / size[0].max(1)), levels)
    }

    /// Its shape, with the last dimension counted in codes of `bits`.
    pub fn unpacked(&self, bits: u8) -> Reading<Vec<u64>> {
        let width = crate::header::dtype_bits(&self.tensor.dtype).unwrap_or(8);
        match self.shape.split_last() {
            Some((last, leading @ ([_] | [_, _]))) if (last * width).is_multiple_of(bits.into()) => {
                Ok([leading, &[last * width / u64::from(bits)]].concat())
            }
            _ => Err(misfit(format!(
                "{} has the shape {}, which is no matrix of {bits}-bit codes",
                self.role(),
                human::shape(&self.shape)
            ))),
        }
    }

    pub fn expect_shape(&self, needed: &[u64]) -> Reading<()> {
        if self.shape == needed { Ok(()) } else { Err(self.wrong_shape(&human::shape(needed))) }
    }

    pub fn wrong_shape(&self, needed: &str) -> Refusal {
        misfit(format!(
            "{} has the shape {}, where the weight needs {needed}; export it again",
            self.role(),
            human::shape(&self.shape)
        ))
    }

    /// As one value for each run of `length` in the rows of a weight of this `shape`.
    pub fn per_run(&self, shape: &[u64], length: u64) -> Reading<(Groups, Recipe)> {
        let mut needed = shape.to_vec();
        needed.last_mut().into_iter().for_each(|columns| *columns = columns.div_ceil(length));
        self.expect_shape(&needed)?;
        Ok((Groups::in_rows(length), self.values(matrix(&needed))?))
    }

    /// As one value for a whole matrix of `size`, or for each of its stacked `slices`.
    pub fn per_slice(&self, size: [u64; 2], slices: u64) -> Reading<(Groups, Recipe)> {
        let count = self.count();
        if count != 1 && count != slices {
            return Err(self.wrong_shape("a single value"));
        }
        let height = size[0] / count;
        Ok((Groups::Tiles { height, width: size[1], slice: height }, self.values([count, 1])?))
    }
}

/// How many matrices are stacked in a weight of this shape.
pub fn slices(shape: &[u64]) -> u64 {
    if let [slices, _, _] = shape { *slices } else { 1 }
}

/// All that is known of one model.
pub struct Context<'a> {
    pub stored: Vec<Stored<'a>>,
    pub by_name: HashMap<&'a str, usize>,
    pub config: Config,
    /// The data of the small tensors that hold shapes, by name.
    pub data: HashMap<String, Bytes>,
}

/// A stored tensor that may hold codes, and its neighbours.
pub struct Module<'a> {
    pub context: &'a Context<'a>,
    pub codes: &'a Stored<'a>,
    /// The positions of the tensors that a format has asked for.
    pub claimed: RefCell<Vec<usize>>,
    /// Whether a format has looked at the config, so that its reading depends on it.
    pub used_config: Cell<bool>,
}

impl<'a> Module<'a> {
    pub fn config(&self) -> &'a Config {
        self.used_config.set(true);
        &self.context.config
    }

    /// The name up to its last dot.
    pub fn name(&self) -> &'a str {
        crate::family::module(&self.codes.tensor.name)
    }

    /// The name of the neighbour with this `role`.
    pub fn sibling(&self, role: &str) -> String {
        format!("{}{role}", &self.codes.name[..self.codes.name.len() - self.codes.role().len()])
    }

    /// Stacked experts are parameters and not modules, so theirs are `X_scale` or `X_weight_scale`.
    fn position(&self, role: &str) -> Option<usize> {
        let find = |name: String| self.context.by_name.get(name.as_str()).copied();
        if matches!(self.codes.role(), "weight" | "weight_packed" | "qweight") {
            return find(self.sibling(role));
        }
        [role, role.strip_prefix("weight_").unwrap_or(role)]
            .into_iter()
            .find_map(|role| find(format!("{}_{role}", self.codes.name)))
    }

    /// Looks at a neighbour without claiming it.
    pub fn has(&self, role: &str) -> Option<&'a Stored<'a>> {
        self.position(role).map(|n| &self.context.stored[n])
    }

    fn claim(&self, position: usize) -> &'a Stored<'a> {
        self.claimed.borrow_mut().push(position);
        &self.context.stored[position]
    }

    /// Claims a neighbour as part of this weight.
    pub fn take(&self, role: &str) -> Option<&'a Stored<'a>> {
        self.position(role).map(|n| self.claim(n))
    }

    pub fn take_named(&self, name: &str) -> Option<&'a Stored<'a>> {
        self.context.by_name.get(name).map(|&n| self.claim(n))
    }

    /// Claims all of `roles` that are there, and refuses if any is not.
    pub fn need<const N: usize>(&self, roles: [&str; N]) -> Reading<[&'a Stored<'a>; N]> {
        let found = roles.map(|role| self.take(role));
        let absent: Vec<&str> =
            roles.into_iter().zip(found).filter(|(_, stored)| stored.is_none()).map(|(role, _)| role).collect();
        found.into_iter().flatten().collect::<Vec<_>>().try_into().map_err(|_| missing(&absent.join(" and ")))
    }

    /// The data of a neighbour that holds a shape.
    pub fn data(&self, stored: &Stored) -> Reading<&'a [u8]> {
        let data = self.context.data.get(&stored.name);
        data.map(|bytes| &bytes[..]).ok_or_else(|| Refusal::Unknown(format!("its {} cannot be read", stored.role())))
    }
}

pub fn missing(what: &str) -> Refusal {
    Refusal::Broken(Finding::error(
        Code::ScaleMissing,
        format!("it is quantized, but has no {what}, so it cannot be decoded; export it again"),
    ))
}

/// A weight that a format has understood.
pub struct Decodable {
    pub shape: Vec<u64>,
    pub recipe: Recipe,
}

/// A format's claim to a module.
pub struct Recognised {
    pub format: &'static str,
    pub name: String,
    pub reading: Reading<Decodable>,
}

impl Module<'_> {
    /// Claims the module for `format`, under the name that its weight has when it is not packed.
    pub fn is(&self, format: &'static str, decode: impl FnOnce() -> Reading<Decodable>) -> Option<Recognised> {
        let is_renamed = matches!(self.codes.role(), "weight_packed" | "qweight");
        let name = if is_renamed { self.sibling("weight") } else { self.codes.name.clone() };
        Some(Recognised { format, name, reading: decode() })
    }
}
