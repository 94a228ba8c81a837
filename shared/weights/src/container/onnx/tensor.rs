//! A `TensorProto`: where its elements are, in the file or beside it.

use std::ops::Range;

use super::wire::{Reader, Value};
use crate::container::{Placement, Stop, StoredTensor};
use crate::dtype::element_count;
use crate::{human, limits};

/// The names of ONNX's data types, by their numbers.
#[rustfmt::skip]
const DTYPES: [&str; 25] = [
    "undefined", "F32", "U8", "I8", "U16", "I16", "I32", "I64", "string", "BOOL", "F16", "F64", "U32", "U64", "C64",
    "C128", "BF16", "F8_E4M3", "F8_E4M3FNUZ", "F8_E5M2", "F8_E5M2FNUZ", "U4", "I4", "F4", "F8_E8M0",
];

pub struct Initializer {
    /// Its bytes are counted in the file that has them.
    pub tensor: StoredTensor,
    /// That file, relative to the model's folder, unless it is the model's own.
    pub location: Option<String>,
}

#[derive(Default)]
struct Fields {
    name: String,
    dtype: u64,
    shape: Vec<u64>,
    /// Raw data and packed floats are both little-endian elements. Floats that are not packed come one by one.
    runs: Vec<Range<u64>>,
    /// Integers, and the bits of small floats.
    varints: Vec<u64>,
    external: Vec<(String, String)>,
    is_external: bool,
}

pub async fn read(reader: &mut Reader<'_>, mut message: Range<u64>) -> Result<Initializer, Stop> {
    let mut fields = Fields::default();
    reader.spend(size_of::<Initializer>() as u64)?;
    while let Some(field) = reader.next(&mut message).await? {
        match field {
            (1, value) => reader.varints(value, &mut fields.shape).await?,
            (2, Value::Varint(dtype)) => fields.dtype = dtype,
            (4 | 9 | 10, Value::Bytes(run)) => {
                reader.spend(size_of_val(&run) as u64)?;
                fields.runs.push(run);
            }
            (5 | 7 | 11, value) => reader.varints(value, &mut fields.varints).await?,
            (8, Value::Bytes(name)) => fields.name = reader.text(name).await?,
            (13, Value::Bytes(entry)) => fields.external.push(reader.entry(entry).await?),
            (14, Value::Varint(location)) => fields.is_external = location == 1,
            _ => {}
        }
    }
    if fields.shape.len() > limits::TENSOR_AXES {
        return Err(fields.damaged("has more axes than any tensor"));
    }
    fields.locate(reader).await
}

impl Fields {
    async fn locate(self, reader: &mut Reader<'_>) -> Result<Initializer, Stop> {
        let dtype = usize::try_from(self.dtype).ok().and_then(|number| DTYPES.get(number)).unwrap_or(&DTYPES[0]);
        let mut tensor = StoredTensor::new(&self.name, dtype, self.shape.as_slice().into(), 0..0);
        let bits = if matches!(*dtype, "U4" | "I4") { Some(4) } else { tensor.dtype.bits() };
        let Some(bits) = bits else {
            tensor.set_placement(Placement {
                refusal: Some("its data type is not decoded".into()),
                ..Placement::default()
            });
            return Ok(Initializer { tensor, location: None });
        };
        let needed = element_count(&self.shape).and_then(|count| count.checked_mul(bits));
        let needed = needed.ok_or_else(|| self.damaged("has an impossible shape"))?.div_ceil(8);

        let mut location = None;
        let length = if self.is_external {
            let (file, offset, length) = self.external_place(needed)?;
            (location, tensor.start, tensor.end) = (Some(file), offset, offset.saturating_add(length));
            length
        } else if let [run] = &self.runs[..] {
            (tensor.start, tensor.end) = (run.start, run.end);
            tensor.bytes()
        } else {
            let decoded = self.decode(reader, bits.div_ceil(8) as usize).await?;
            let length = decoded.len() as u64;
            tensor.set_placement(Placement { decoded: Some(decoded.into()), ..Placement::default() });
            length
        };
        if length != needed {
            let (length, shape) = (human::count(length, "byte"), human::shape(&self.shape));
            return Err(self.damaged(&format!("has {length}, where {dtype} {shape} needs {}", human::number(needed))));
        }
        Ok(Initializer { tensor, location })
    }

    /// The file, the offset and the length of its external data.
    fn external_place(&self, needed: u64) -> Result<(String, u64, u64), Stop> {
        let text = |key: &str| self.external.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
        let number = |key: &str, default: u64| {
            text(key).map_or(Ok(default), |text| text.parse().map_err(|_| self.damaged(&format!("has no valid {key}"))))
        };
        let file = text("location").unwrap_or_default().replace('\\', "/");
        let leaves_folder = file.starts_with('/') || file.contains(':') || file.split('/').any(|part| part == "..");
        if file.is_empty() || leaves_folder {
            return Err(self.damaged("has its data in no file within the model's folder"));
        }
        Ok((file.trim_start_matches("./").to_owned(), number("offset", 0)?, number("length", needed)?))
    }

    /// Its elements, of `width` bytes each, where they do not lie in one run.
    async fn decode(&self, reader: &mut Reader<'_>, width: usize) -> Result<Vec<u8>, Stop> {
        let mut bytes = Vec::from_iter(self.varints.iter().flat_map(|it| it.to_le_bytes().into_iter().take(width)));
        for run in &self.runs {
            reader.spend(run.end - run.start)?;
            bytes.extend(reader.bytes(run.clone()).await?);
        }
        Ok(bytes)
    }

    fn damaged(&self, fault: &str) -> Stop {
        Stop::damaged(format!("{:?} {fault}", human::clip(&self.name, 200)))
    }
}
