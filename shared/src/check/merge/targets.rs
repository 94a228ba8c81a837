//! What an adapter should have made of each weight of the base.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::adapter::{Adapter, Contents, Lora};
use crate::check::diff::pairing::{cuts, is_embedding, is_head};
use crate::finding::{Code, Finding};
use crate::human;
use crate::quant::{Axis, Recipe, Weight, Weights};

/// `scale * left · right`, for each matrix of a stack.
#[derive(Clone)]
pub struct Product {
    pub factors: Vec<[Recipe; 2]>,
    pub scale: f32,
}

#[derive(Clone, Default)]
pub struct Target<'a> {
    /// Stands in for the base's weight.
    pub saved: Option<&'a Weight>,
    /// What is added, or why that cannot be computed.
    pub product: Option<Result<Product, String>>,
}

#[derive(Default)]
pub struct Targets<'a> {
    /// By name in the base, or in the adapter for a saved tensor that the base lacks.
    pub by_name: HashMap<String, Target<'a>>,
    pub findings: Vec<Finding>,
}

/// A pair of factors, and the weight that they adapt.
struct Match<'a> {
    /// The name that `alpha_pattern` is matched against.
    key: String,
    lora: &'a Lora<'a>,
    weight: &'a Weight,
}

impl Match<'_> {
    fn slices(&self) -> u64 {
        if let [slices, _, _] = self.weight.shape[..] { slices.max(1) } else { 1 }
    }

    /// Whether the factors fit the weight as they are, and whether they fit its transpose.
    fn fits(&self) -> [bool; 2] {
        let size = |weight: &Weight| crate::quant::matrix(&weight.shape);
        let (Some([ranks, inputs]), Some([outputs, b_ranks])) = (self.lora.a.map(size), self.lora.b.map(size)) else {
            return [false; 2];
        };
        let [rows, columns] = size(self.weight);
        let is_sound = ranks == b_ranks && ranks > 0 && ranks.is_multiple_of(self.slices());
        [[outputs, inputs], [inputs, outputs]].map(|fitting| is_sound && fitting == [rows / self.slices(), columns])
    }

    /// `usual` is whether other weights of its kind are transposed, if they tell.
    fn product(&self, adapter: &Adapter, usual: Option<bool>) -> Result<Product, String> {
        if let Some(variant) = adapter.variant().or(self.lora.foreign.map(str::to_owned)) {
            return Err(format!("the adapter uses {variant}, which is not computed"));
        }
        let (Some(a), Some(b)) = (self.lora.a, self.lora.b) else {
            return Err("the adapter has only one of its two factors".to_owned());
        };
        let is_transposed = match self.fits() {
            [false, false] => {
                return Err(format!(
                    "the adapter's factors {} and {} do not fit its shape",
                    human::shape(&b.shape),
                    human::shape(&a.shape)
                ));
            }
            [true, true] if self.lora.is_embedding => true,
            [true, true] if self.weight.shape.len() == 3 => {
                usual.ok_or("its experts are square, so the order of their axes is unknown")?
            }
            [true, true] => usual.unwrap_or(adapter.says_transposed()),
            [_, fits_transposed] => fits_transposed,
        };
        let (a, b, slices) = (a.recipe()?, b.recipe()?, self.slices());
        if a.scaling.is_some() || b.scaling.is_some() {
            return Err("the adapter is quantized".to_owned());
        }
        let rank = a.size[0] / slices;
        // A has the experts' rows one expert after another, and B interleaves their columns.
        let of_slice = |slice: u64| {
            let (mut left, mut right) =
                (Recipe { size: [b.size[0], rank], ..b.clone() }, Recipe { size: [rank, a.size[1]], ..a.clone() });
            right.layout.origin = slice * rank * a.layout.rows.stride;
            left.layout.origin = slice * b.layout.columns.stride;
            left.layout.columns = Axis::every(slices * b.layout.columns.stride);
            if is_transposed { [right.transposed(), left.transposed()] } else { [left, right] }
        };
        Ok(Product { factors: (0..slices).map(of_slice).collect(), scale: adapter.scale(&self.key, rank)? })
    }
}

/// The base's weights by name.
struct Base<'a> {
    by_name: BTreeMap<&'a str, &'a Weight>,
    is_tied: bool,
}

impl<'a> Base<'a> {
    fn embedding(&self) -> Option<&'a Weight> {
        self.by_name.values().copied().find(|weight| is_embedding(&weight.name))
    }

    /// The weight that the adapter's `module` stands for.
    fn find(
        &self,
        adapter: &Adapter,
        module: &str,
        lora: &'a Lora<'a>,
        saved: &IndexMap<String, &'a Weight>,
    ) -> Option<Match<'a>> {
        let module = module.trim_end_matches(".base_layer");
        let below = format!("{module}.");
        let parameters = self.by_name.range(below.as_str()..).take_while(|(name, _)| name.starts_with(&below));
        let mut parameters = parameters
            .filter(|(name, _)| adapter.targets_parameter(name))
            .map(|(name, weight)| Match { key: (*name).to_owned(), lora, weight })
            .filter(|candidate| candidate.fits() != [false; 2]);
        if let Some(parameter) = parameters.next() {
            return parameters.next().is_none().then_some(parameter);
        }
        let name = format!("{module}.weight");
        let weight = self
            .by_name
            .get(name.as_str())
            .copied()
            .or_else(|| self.embedding().filter(|_| self.is_tied && is_head(&name)))?;
        // A saved embedding may have grown.
        let weight = saved.get(&name).copied().filter(|saved| saved.shape != weight.shape).unwrap_or(weight);
        Some(Match { key: module.to_owned(), lora, weight })
    }

    /// The change of prefix that would make most of `modules` names of the base.
    fn better_prefix(&self, modules: &[&str]) -> Option<(String, String, usize)> {
        let mut by_ending: HashMap<&str, &str> = HashMap::new();
        let own = self.by_name.keys().filter_map(|name| Some(name.rsplit_once('.')?.0));
        own.flat_map(cuts).for_each(|(prefix, ending)| _ = by_ending.entry(ending).or_insert(prefix));
        let mut votes: IndexMap<(&str, &str), usize> = IndexMap::new();
        for module in modules {
            let rule = cuts(module.trim_end_matches(".base_layer"))
                .find_map(|(old, ending)| Some((old, *by_ending.get(ending)?)));
            rule.filter(|(old, new)| old != new).into_iter().for_each(|rule| *votes.entry(rule).or_default() += 1);
        }
        votes
            .into_iter()
            .max_by_key(|(_, count)| *count)
            .map(|((old, new), count)| (old.to_owned(), new.to_owned(), count))
    }
}

impl<'a> Targets<'a> {
    pub fn new(adapter: &'a Adapter, contents: &'a Contents<'a>, weights: &'a Weights, tied: Option<bool>) -> Self {
        let by_name = weights.all.iter().map(|weight| (weight.name.as_str(), weight)).collect();
        let base = Base { by_name, is_tied: tied != Some(false) };
        let mut targets = Self::default();
        let modules: Vec<&str> = contents.loras.keys().copied().collect();
        let lost = |rename: &dyn Fn(&str) -> String| {
            let is_lost = |module: &&str| {
                base.find(adapter, &rename(module), &contents.loras[*module], &contents.saved).is_none()
            };
            modules
                .iter()
                .copied()
                .filter(is_lost)
                .filter(|module| !weights.hidden.may_hold(&format!("{module}.weight")))
                .collect::<Vec<&str>>()
        };
        let unmatched = lost(&str::to_owned);
        let (old, new, _) = base.better_prefix(&unmatched).unwrap_or_default();
        let rename = |name: &str| match name.strip_prefix(&old) {
            Some(ending)
                if unmatched.contains(&name) || !modules.contains(&name) && !base.by_name.contains_key(name) =>
            {
                format!("{new}{ending}")
            }
            _ => name.to_owned(),
        };
        let still_lost = lost(&rename);
        targets.findings.extend(unmatched_findings(modules.len(), &unmatched, &still_lost, [&old, &new]));

        for (name, saved) in &contents.saved {
            let name = Some(rename(name))
                .filter(|renamed| base.by_name.contains_key(renamed.as_str()))
                .unwrap_or(name.clone());
            targets.by_name.entry(name).or_default().saved = Some(saved);
        }
        let matches: Vec<Match> = contents
            .loras
            .iter()
            .filter_map(|(module, lora)| base.find(adapter, &rename(module), lora, &contents.saved))
            .collect();
        // Whether matrices, and whether stacks, are transposed, if all that are not square agree.
        let usual = [false, true].map(|is_stack| {
            let telling = matches.iter().filter(|other| {
                (other.weight.shape.len() == 3) == is_stack
                    && !other.lora.is_embedding
                    && !is_head(&format!("{}.weight", other.key))
            });
            let mut telling = telling
                .map(Match::fits)
                .filter(|[straight, transposed]| straight != transposed)
                .map(|[_, transposed]| transposed);
            telling.next().filter(|&first| telling.all(|other| other == first))
        });
        for found in &matches {
            let name = if base.by_name.contains_key(found.weight.name.as_str()) {
                found.weight.name.clone()
            } else {
                format!("{}.weight", found.key)
            };
            let product = &mut targets.by_name.entry(name).or_default().product;
            *product = Some(match product {
                Some(_) => Err("two of the adapter's modules share this weight".to_owned()),
                None => found.product(adapter, usual[usize::from(found.weight.shape.len() == 3)]),
            });
            if found.lora.has_bias {
                targets.by_name.entry(format!("{}.bias", found.key)).or_default().product =
                    Some(Err("lora_bias is not computed".to_owned()));
            }
        }
        targets
    }
}

fn unmatched_findings(modules: usize, unmatched: &[&str], still_lost: &[&str], [old, new]: [&str; 2]) -> Vec<Finding> {
    let share = |names: &[&str]| {
        format!(
            "{} of the adapter's {} ({})",
            human::number(names.len() as u64),
            human::count(modules, "module"),
            human::some(names)
        )
    };
    let mut findings = Vec::new();
    if still_lost.len() < unmatched.len() {
        let message = format!(
            "{} match nothing in the base, and a merge that uses their names skips them. \
             With the prefix {new:?} in place of {old:?} they would match, and are checked so",
            share(unmatched)
        );
        findings.push(Finding::warning(Code::AdapterUnmatched, message));
    }
    if !still_lost.is_empty() {
        let message = format!(
            "{} match no one weight of the base, under any prefix; is this the adapter's base?",
            share(still_lost)
        );
        findings.push(Finding::warning(Code::AdapterUnmatched, message));
        findings.push(Finding::not_checked("what the unmatched modules should have changed is unknown"));
    }
    findings
}
