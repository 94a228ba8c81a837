//! The ways in which formats read a stored tensor.

use super::{Axis, Codebook, Field, Groups, Layout, Recipe, Scaling, matrix};
use crate::dtype::{DType, element_count};
use crate::human;
pub use crate::tensor::Stored;
use crate::verdict::{Code, Finding};

/// Why a module has no recipe.
pub enum Refusal {
    /// Its tensors contradict one another or the config.
    Broken(Finding),
    /// It may be right, but we cannot tell how it is packed.
    Unknown(String),
}

/// A weight that a format has understood.
pub struct Decodable {
    pub shape: Vec<u64>,
    pub recipe: Recipe,
}

impl Decodable {
    pub fn scaled(self, scaling: Scaling) -> Self {
        Self { recipe: self.recipe.scaled(scaling), ..self }
    }
}

/// What a format made of some stored tensors, or why it could not.
pub type Reading<T> = Result<T, Refusal>;

pub fn misfit(message: impl Into<String>) -> Refusal {
    Refusal::Broken(Finding::error(Code::ScaleShape, message))
}

pub fn missing(what: &str) -> Refusal {
    Refusal::Broken(Finding::error(
        Code::ScaleMissing,
        format!("it is quantized, but has no {what}, so it cannot be decoded; export it again"),
    ))
}

pub fn unknown(why: impl Into<String>) -> Refusal {
    Refusal::Unknown(why.into())
}

impl Stored<'_> {
    pub fn is(&self, dtype: DType) -> bool {
        self.dtype == dtype
    }

    /// The last part of its name.
    pub fn role(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub fn count(&self) -> u64 {
        element_count(&self.shape).unwrap_or(u64::MAX)
    }

    /// Its own values, as a matrix of `size`, which has as many.
    pub fn values(&self, size: [u64; 2]) -> Reading<Recipe> {
        let unknown =
            || Refusal::Unknown(format!("{} has the dtype {}, which is not decoded", self.role(), self.dtype_name()));
        let (levels, bits) = Codebook::from_dtype(self.dtype).ok_or_else(unknown)?;
        Ok(Recipe::new(size, self.part, Layout::in_rows(bits, size[1] * u64::from(bits)), levels))
    }

    /// The same, where bytes that are labelled as plain ones have these `levels`.
    pub fn values_or_bytes(&self, size: [u64; 2], levels: Codebook) -> Reading<Recipe> {
        let values = self.values(size)?;
        Ok(if self.is(DType::U8) { Recipe { levels, ..values } } else { values })
    }

    /// Codes of `bits` each, packed along its rows, for a weight of this `shape`.
    pub fn codes(&self, shape: &[u64], bits: u8, levels: Codebook) -> Recipe {
        let size = matrix(shape);
        Recipe::new(size, self.part, Layout::in_rows(bits, self.bytes * 8 / size[0].max(1)), levels)
    }

    /// Its bytes as two codes each, one above the other, and the shape that this gives.
    pub fn nibbles_down(&self, levels: Codebook) -> Reading<Decodable> {
        let mut shape = self.shape.to_vec();
        let ([rows, _] | [_, rows, _]) = &mut shape[..] else {
            return Err(self.wrong_shape("a matrix, or a stack of them"));
        };
        *rows *= 2;
        let size = matrix(&shape);
        let down = Axis::repeating(size[1] * 8, 2, |row| Field::new(row * 4, 4));
        Ok(Decodable { recipe: Recipe::new(size, self.part, Layout::new(4, down, Axis::every(8)), levels), shape })
    }

    /// Its shape, with the last dimension counted in codes of `bits`.
    pub fn unpacked(&self, bits: u8) -> Reading<Vec<u64>> {
        let width = self.dtype.bits().unwrap_or(8);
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
        if *self.shape == *needed { Ok(()) } else { Err(self.wrong_shape(&human::shape(needed))) }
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

    /// As one value for each block of a weight of this `shape`, with no block left partial.
    pub fn stretched(&self, shape: &[u64]) -> Reading<(Groups, Recipe)> {
        let size = matrix(shape);
        if self.count() == 1 {
            return self.per_slice(size, 1);
        }
        let divides = |(own, whole): (&u64, &u64)| whole.is_multiple_of(*own);
        let is_even = self.shape.len() == shape.len() && self.shape.iter().zip(shape).all(divides);
        if !is_even || shape.len() > 3 || slices(&self.shape) != slices(shape) {
            return Err(self.wrong_shape(&format!("a grid that divides {}", human::shape(shape))));
        }
        let grid = matrix(&self.shape);
        let height = size[0] / grid[0];
        Ok((Groups::Tiles { height, width: size[1] / grid[1], slice: height }, self.values(grid)?))
    }

    /// As the group of each of these `columns`.
    pub fn group_index(&self, columns: u64) -> Reading<Recipe> {
        self.expect_shape(&[columns])?;
        self.values([1, columns])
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
