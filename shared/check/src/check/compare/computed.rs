//! The tensors that llama.cpp's converter computes from a config. Each is computed again, and compared.

use crate::human;
use crate::ids::{Side, TensorId};
use crate::llama_cpp::rope;
use crate::model::{ModelConfig, TensorRef};
use crate::name::{family, path};
use crate::pairing::{self, Pair, Pairing};
use crate::quant::Fetcher;
use crate::source::Source;
use crate::verdict::{self, Code, Finding, Inventory, State};

/// The converter works in 32 bits, and a blend of two factors multiplies the error of a wavelength.
const LARGEST_ERROR: f64 = 1e-4;

/// None of these tensors is longer than a head.
const MOST_VALUES: u64 = 1 << 16;

#[derive(Default)]
pub struct Computed<'a> {
    /// Each tensor of the file, with the values that it should have. No values mean that it should change nothing.
    expected: Vec<(TensorRef<'a>, Option<Vec<f64>>)>,
    /// The names of those that the source calls for, and that the file lacks.
    absent: Vec<&'static str>,
    states: Vec<(TensorId, State)>,
    findings: Vec<Finding>,
}

impl<'a> Computed<'a> {
    pub fn plan(pairing: &mut Pairing<'a>, ignored: &[String]) -> Self {
        let Some((source, of_file)) = source_and_file(pairing) else { return Self::default() };
        let factors = rope::factors(source);
        let mut computed = Self::default();
        for pair in &pairing.pairs {
            let Pair::Excluded(tensor, why) = pair else { continue };
            if why == pairing::COMPUTED {
                let of_rope = rope::TENSORS.iter().position(|name| is_called(*tensor, name));
                let values = of_rope.map_or_else(|| head_norm(source, *tensor), |position| factors[position].clone());
                computed.expected.push((*tensor, values));
            }
        }
        let is_whole = of_file.checkpoint.models()[of_file.model()].is_whole();
        for (name, values) in rope::TENSORS.into_iter().zip(factors) {
            let is_needed = values.is_none_or(|values| values.iter().any(|&value| value != 1.0));
            if is_needed
                && is_whole
                && !of_file.checkpoint.tensors(of_file.id.side).any(|tensor| is_called(tensor, name))
            {
                pairing.unused_ignores.retain(|pattern| !family::matches_start(pattern, name));
                computed
                    .absent
                    .extend(Some(name).filter(|name| !ignored.iter().any(|it| family::matches_start(it, name))));
            }
        }
        computed
    }

    /// Reads their values, which are few.
    pub async fn check(&mut self, source: &dyn Source) {
        let mut fetcher = Fetcher::new(source);
        for (tensor, expected) in &self.expected {
            let fault = match difference(&mut fetcher, *tensor, expected.as_deref()).await {
                Ok(None) => None,
                Ok(Some(how)) => Some(Finding::error(Code::SettingChanged, format!("{how}; convert the model again"))),
                Err(why) => Some(Finding::not_checked(why)),
            };
            self.states.push((tensor.id, State::after(fault.as_slice())));
            self.findings.extend(fault.map(|fault| fault.about_tensor(tensor.name())));
        }
    }

    pub fn record(&self, inventory: &mut Inventory) -> Vec<Finding> {
        for (id, state) in &self.states {
            inventory.record(*id, state.clone());
        }
        let lack = |name: &&str| {
            let message =
                format!("the source scales RoPE by factors, but the file has no {name}; convert the model again");
            Finding::error(Code::SettingChanged, message)
        };
        verdict::fold_tensors(self.findings.clone()).into_iter().chain(self.absent.iter().map(lack)).collect()
    }
}

/// The source's config, and a tensor of the GGUF file that was made from it.
fn source_and_file<'a>(pairing: &Pairing<'a>) -> Option<(&'a ModelConfig, TensorRef<'a>)> {
    pairing.pairs.iter().flat_map(Pair::matches).filter(|both| both.base.tensor.role.layer.is_some()).find_map(|both| {
        Side::BOTH.into_iter().find_map(|side| {
            let (source, of_file) = (both.operand(side).tensor.config()?, both.operand(side.opposite()).tensor);
            (of_file.config()?.is_gguf && !source.is_gguf).then_some((source, of_file))
        })
    })
}

/// A file beside others has its own name before those of its tensors.
fn is_called(tensor: TensorRef, name: &str) -> bool {
    tensor.name().rsplit(':').next() == Some(name)
}

fn head_norm(source: &ModelConfig, norm: TensorRef) -> Option<Vec<f64>> {
    let is_of_queries = path::ends_with(norm.name(), "attn_q_norm.weight");
    let factor = if is_of_queries { source.value("qk_scale_factor")?.as_f64()? } else { 1.0 };
    Some(vec![factor; (rope::head_size(source)? as u64).min(MOST_VALUES) as usize])
}

/// How `tensor` differs from what is `expected`, or why that is not known.
async fn difference(
    fetcher: &mut Fetcher<'_>,
    tensor: TensorRef<'_>,
    expected: Option<&[f64]>,
) -> Result<Option<String>, String> {
    let (view, expected) = (tensor.view()?, expected.ok_or("the source's config does not say enough to compute it")?);
    let length = view.whole().elements();
    if length > MOST_VALUES || !expected.is_empty() && length != expected.len() as u64 {
        return Ok(Some(format!(
            "it has {}, where the source's config gives {}",
            human::count(length, "value"),
            expected.len()
        )));
    }
    let values = view.read(fetcher, &view.whole()).await.map_err(|error| error.message)?;
    let wanted = |position: usize| expected.get(position).copied().unwrap_or(1.0);
    let is_right = |position: &usize| (f64::from(values[*position]) / wanted(*position) - 1.0).abs() <= LARGEST_ERROR;
    Ok((0..values.len()).find(|position| !is_right(position)).map(|position| {
        let [found, wanted] = [values[position].into(), wanted(position)].map(human::real);
        format!("its value {position} is {found}, where the source's config gives {wanted}")
    }))
}
