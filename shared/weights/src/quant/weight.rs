//! A logical tensor, and the way to its values.

use std::sync::Arc;

use arcstr::ArcStr;
use thin_vec::ThinVec;

use super::formats::SMOOTHING;
use super::{Part, Recipe};
use crate::container::{Holds, column_major_strides};
use crate::dtype::{DType, element_count};
use crate::name::Role;
use crate::tensor::{Step, Stored, TensorView, Unread};
use crate::verdict::Finding;

/// A logical tensor. Its texts, its shape and its recipe are shared, so a clone costs little.
#[derive(Clone, Debug, PartialEq)]
pub struct Weight {
    /// In a source with several models, all but the main one put their own name before this.
    pub name: ArcStr,
    pub role: Role,
    /// A quantization format, or the name of a dtype.
    pub format: ArcStr,
    /// [`DType::Other`] unless it is stored as just itself.
    pub dtype: DType,
    pub shape: Arc<[u64]>,
    /// `None` if the packing is unknown or broken.
    pub parameters: Option<u64>,
    /// Of all its stored tensors.
    pub bytes: u64,
    /// The file that holds its codes.
    pub file: ArcStr,
    /// What that file holds.
    pub holds: Holds,
    /// The names of its stored tensors, unless it is stored as just itself.
    pub stored: ThinVec<ArcStr>,
    /// The scales for activations that are stored with it, by role.
    pub activation_scales: ThinVec<(&'static str, TensorView)>,
    pub(super) values: Result<TensorView, Box<Undecoded>>,
}

/// What there is of a weight whose values cannot be had.
#[derive(Clone, Debug, PartialEq)]
pub struct Undecoded {
    why: Unread,
    /// Its bytes, if they can stand for its values in a comparison.
    bytes: Option<(Part, ByteMeaning)>,
}

/// What decides the meaning of a tensor's bytes, beside its format and shape.
#[derive(Clone, Debug, PartialEq)]
struct ByteMeaning {
    is_big_endian: bool,
    is_column_major: bool,
    /// NumPy's description of the fields of a record.
    fields: Option<String>,
}

impl From<Unread> for Box<Undecoded> {
    fn from(why: Unread) -> Self {
        Self::new(Undecoded { why, bytes: None })
    }
}

impl Undecoded {
    /// For a tensor whose meaning is unknown, for the reason `why`. Damage to it is the graver reason.
    pub fn from_stored(stored: &Stored, why: Unread) -> Box<Self> {
        let placement = stored.tensor.placement();
        let is_column_major = placement.strides == Some(column_major_strides(&stored.shape));
        let is_in_one_piece = placement.inflated.is_none() && placement.chunk.is_none();
        let (part, is_column_major) = match &stored.elements {
            Ok(part) => (part.clone(), false),
            // Elements of an unknown size cannot be put in order, but their bytes are all there.
            Err(Unread::UnknownDtype(_)) if is_column_major && is_in_one_piece => {
                (stored.file.range_of(stored.tensor).into(), true)
            }
            Err(damage) => return damage.clone().into(),
        };
        let fields =
            stored.file.listing.metadata.text("descr").filter(|_| stored.is(DType::Records)).map(str::to_owned);
        let meaning = ByteMeaning { is_big_endian: placement.is_big_endian, is_column_major, fields };
        // An array of pickled objects has elements, but no known length in bytes.
        let has_known_length = part.bytes() > 0 || stored.shape.contains(&0);
        Box::new(Self { why, bytes: has_known_length.then_some((part, meaning)) })
    }
}

impl Weight {
    /// A weight of which a receipt tells. It is in no file that can be read.
    pub fn from_receipt(name: &str, format: &str, shape: &[u64], file: &str) -> Self {
        Self {
            name: name.into(),
            role: Role::from_name(name),
            format: format.into(),
            dtype: DType::from_name(format),
            shape: shape.into(),
            parameters: element_count(shape),
            bytes: 0,
            file: file.into(),
            holds: Holds::from_name(file),
            stored: Default::default(),
            activation_scales: Default::default(),
            values: Err(Unread::OnlyDigest.into()),
        }
    }

    /// Takes the `name` of the weight that it was made from, and if it `is_transposed`, that one's order.
    pub fn adopt(&mut self, name: &str, is_transposed: bool) {
        (self.name, self.role) = (name.into(), Role::from_name(name));
        if is_transposed
            && let Some(turned) = self.values().ok().and_then(|view| view.apply(&Step::Transpose(0, 1)).ok())
        {
            self.shape = turned.shape().into();
            self.values = Ok(turned);
        }
    }

    /// Its values, or why they cannot be had.
    pub fn values(&self) -> Result<&TensorView, &Unread> {
        self.values.as_ref().map_err(|undecoded| &undecoded.why)
    }

    /// What decodes it, if it is stored just as it is seen.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.values().ok()?.recipe()
    }

    /// The error in its stored tensors, if that is why it has no values. The finding does not name it.
    pub fn fault(&self) -> Option<&Finding> {
        if let Err(Unread::Broken(fault)) = self.values() { Some(fault) } else { None }
    }

    pub fn has_unknown_packing(&self) -> bool {
        matches!(self.values(), Err(Unread::UnknownPacking(_)))
    }

    pub fn is_quantized(&self) -> bool {
        self.dtype.bits().is_none()
    }

    pub fn bits_per_weight(&self) -> Option<f64> {
        self.parameters.filter(|&count| count > 0).map(|count| self.bytes as f64 * 8.0 / count as f64)
    }

    /// Whether calibration left it a scale with which to quantize its inputs.
    pub fn has_input_scale(&self) -> bool {
        self.activation_scales.iter().any(|(role, _)| ![SMOOTHING, "output_scale"].contains(role))
    }

    /// AWQ and SmoothQuant divide each column of a weight by a factor, and multiply its input by that.
    /// This gives the weight times those factors, if any are stored. That is what the layer computes
    /// with, and so what has to agree with another checkpoint.
    pub fn unsmoothed(&self) -> Option<TensorView> {
        let (_, factors) = self.activation_scales.iter().find(|(role, _)| *role == SMOOTHING)?;
        let unsmoothed = self.values().ok()?.stored_matrix()?.times_columns(factors.stored_matrix()?)?;
        TensorView::stored(self.shape.clone(), unsmoothed).ok()
    }

    /// The bytes of two weights that cannot be decoded, if equal bytes would mean equal values.
    pub fn comparable_bytes(&self, other: &Self) -> Option<[TensorView; 2]> {
        let (own_part, own_meaning) = self.values.as_ref().err()?.bytes.as_ref()?;
        let (other_part, other_meaning) = other.values.as_ref().err()?.bytes.as_ref()?;
        let is_alike = self.format == other.format
            && self.shape == other.shape
            && own_part.bytes() == other_part.bytes()
            && own_meaning == other_meaning;
        is_alike.then(|| [own_part, other_part].map(|part| TensorView::from_bytes(part.clone())))
    }

    /// A finding about this weight, which names it.
    pub fn blame(&self, finding: Finding) -> Finding {
        Finding { file: Some(self.file.to_string()), ..finding.about_tensor(&self.name) }
    }
}
