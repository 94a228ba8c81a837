//! Reports of a format conversion: a list of the shards written, and where they came from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Detail, Family, Manifest, generic};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversion {
    /// Each field that names a revision, with its value.
    pub revisions: Vec<(String, String)>,
    pub global_scale: Option<f64>,
    /// The source's block scales are the powers of two between these exponents.
    pub scale_exponents: Option<(i32, i32)>,
    pub note: Option<String>,
}

impl Conversion {
    /// The range of the converted block scales, which are the source's over the global scale.
    pub fn block_scales(&self) -> Option<(f64, f64)> {
        let ((low, high), global) = (self.scale_exponents?, self.global_scale.filter(|&scale| scale > 0.0)?);
        Some((2f64.powi(low) / global, 2f64.powi(high) / global))
    }

    /// The scale range in a sentence, with whether E4M3 holds every block scale exactly.
    pub fn scale_range(&self) -> Option<String> {
        let (low, high) = self.scale_exponents?;
        let source = format!("source scales run from 2^{low} to 2^{high}");
        let Some((least, most)) = self.block_scales() else { return Some(source) };
        // E4M3 has three fraction bits, steps of 2^-9 at the bottom, and ends at 448.
        let exact = |scale: f64| {
            let step = 2f64.powi((scale.log2().floor() as i32).saturating_sub(3).max(-9));
            scale > 0.0 && scale <= 448.0 && (scale / step).fract() == 0.0
        };
        let verdict = if exact(least) && exact(most) { "all exact in E4M3" } else { "not all exact in E4M3" };
        Some(format!("{source}, so block scales run from {least} to {most}, {verdict}"))
    }
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let fields = root.as_object()?;
    if !["shard_reports", "shards_written", "bytes_written"].iter().any(|key| fields.contains_key(*key)) {
        return None;
    }
    let manifest = generic::read(root);
    let named = |part: &'static str| fields.iter().filter(move |(key, _)| key.contains(part));
    let exponent = |value: &Value| i32::try_from(value.as_i64()?).ok();
    let conversion = Conversion {
        revisions: named("revision")
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect(),
        global_scale: named("global").find(|(key, _)| key.contains("scale")).and_then(|(_, value)| value.as_f64()),
        scale_exponents: named("exponent_range").find_map(|(_, range)| exponent(&range[0]).zip(exponent(&range[1]))),
        note: named("note").find_map(|(_, value)| value.as_str()).map(str::to_owned),
    };
    (!manifest.files.is_empty()).then_some(Manifest {
        family: Family::Conversion,
        detail: Detail::Conversion(conversion),
        ..manifest
    })
}
