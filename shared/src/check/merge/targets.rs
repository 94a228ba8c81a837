//! What an adapter should have made of each weight.

use std::collections::BTreeMap;

use super::adapter::{Adapter, Contents};
use super::locate::{Base, Match, Piece};
use crate::check::Sides;
use crate::check::diff::pairing::{is_embedding, is_head};
use crate::finding::{Code, Finding};
use crate::human;
use crate::quant::{Axis, Recipe, Weight};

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
    pub by_name: BTreeMap<String, Target<'a>>,
    pub findings: Vec<Finding>,
}

impl Product {
    /// `usual` is whether other weights of its kind are transposed, if they tell.
    fn new(found: &Match, adapter: &Adapter, usual: Option<bool>) -> Result<Self, String> {
        let Match { key, lora, shape, .. } = found;
        if let Some(variant) = adapter.variant().or(lora.foreign.map(str::to_owned)) {
            return Err(format!("the adapter uses {variant}, which is not computed"));
        }
        let (Some(a), Some(b)) = (lora.a, lora.b) else {
            return Err("the adapter has only one of its two factors".to_owned());
        };
        let is_transposed = match found.fits() {
            [false, false] => {
                return Err(format!(
                    "the adapter's factors {} and {} do not fit its shape",
                    human::shape(&b.shape),
                    human::shape(&a.shape)
                ));
            }
            [true, true] if lora.is_embedding => true,
            [true, true] if shape.len() == 3 => {
                usual.ok_or("its experts are square, so the order of their axes is unknown")?
            }
            [true, true] => usual.unwrap_or(adapter.says_transposed()),
            [_, fits_transposed] => fits_transposed,
        };
        let (a, b, slices) = (a.recipe()?, b.recipe()?, found.slices());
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
        Ok(Self { factors: (0..slices).map(of_slice).collect(), scale: adapter.scale(key, rank)? })
    }

    fn of_piece(&self, piece: &Piece) -> Self {
        let Some((slice, rows)) = &piece.share else { return self.clone() };
        let [mut left, right] = self.factors[*slice as usize].clone();
        left.layout.origin += rows.start * left.layout.rows.stride;
        left.size[0] = rows.end - rows.start;
        Self { factors: vec![[left, right]], scale: self.scale }
    }
}

impl<'a> Targets<'a> {
    pub fn new(adapter: &'a Adapter, contents: &Contents<'a>, sides: &'a Sides) -> Self {
        let weights = &sides.base.weights;
        let (base, mut targets) = (Base::new(weights, sides.tied[0]), Self::default());
        let modules: Vec<&str> = contents.loras.keys().copied().collect();
        let find = |name: &str, module: &str| base.find(adapter, name, &contents.loras[module], &contents.saved);
        let lost = |rename: &dyn Fn(&str) -> String| {
            let is_lost = |module: &&str| {
                find(&rename(module), module).is_none() && !weights.hidden.may_hold(&format!("{module}.weight"))
            };
            modules.iter().copied().filter(is_lost).collect::<Vec<&str>>()
        };
        let unmatched = lost(&str::to_owned);
        let (old, new) = base.better_prefix(&unmatched).unwrap_or_default();
        let rename = |name: &str| match name.strip_prefix(&old) {
            Some(ending)
                if unmatched.contains(&name) || !modules.contains(&name) && !base.by_name.contains_key(name) =>
            {
                format!("{new}{ending}")
            }
            _ => name.to_owned(),
        };
        targets.findings.extend(unmatched_findings(modules.len(), &unmatched, &lost(&rename), [&old, &new]));

        for (name, saved) in &contents.saved {
            let name = Some(rename(name))
                .filter(|renamed| base.by_name.contains_key(renamed.as_str()))
                .unwrap_or(name.clone());
            targets.by_name.entry(name).or_default().saved = Some(saved);
        }
        targets.add_products(
            adapter,
            &modules.iter().filter_map(|module| find(&rename(module), module)).collect::<Vec<_>>(),
        );
        targets.follow_ties(adapter, &base, sides);
        targets
    }

    fn add_products(&mut self, adapter: &Adapter, matches: &[Match]) {
        // Whether matrices, and whether stacks, are transposed, if all that are not square agree.
        let usual = [false, true].map(|is_stack| {
            let is_of_kind = |other: &&Match| {
                (other.shape.len() == 3) == is_stack
                    && !other.lora.is_embedding
                    && !is_head(&format!("{}.weight", other.key))
            };
            let telling = matches
                .iter()
                .filter(is_of_kind)
                .map(Match::fits)
                .filter(|[straight, transposed]| straight != transposed);
            let mut telling = telling.map(|[_, transposed]| transposed);
            telling.next().filter(|&first| telling.all(|other| other == first))
        });
        for found in matches {
            let whole = Product::new(found, adapter, usual[usize::from(found.shape.len() == 3)]);
            for piece in &found.pieces {
                let product = &mut self.by_name.entry(piece.name.clone()).or_default().product;
                *product = Some(match product {
                    Some(_) => Err("two of the adapter's modules share this weight".to_owned()),
                    None => whole.as_ref().map(|whole| whole.of_piece(piece)).map_err(Clone::clone),
                });
            }
            if found.lora.has_bias {
                self.by_name.entry(format!("{}.bias", found.key)).or_default().product =
                    Some(Err("lora_bias is not computed".to_owned()));
            }
        }
    }

    /// A head that is tied to the embedding changes with it, unless the adapter trains one of the
    /// two whole, which unties them.
    fn follow_ties(&mut self, adapter: &Adapter, base: &Base<'a>, sides: &'a Sides) {
        let all = || sides.base.weights.all.iter().chain(&sides.other.weights.all).map(|weight| &weight.name);
        let stored_head = all().find(|name| is_head(name));
        let head = stored_head.or(self.by_name.keys().find(|name| is_head(name))).cloned();
        let embedding = sides.base.weights.all.iter().find(|weight| is_embedding(&weight.name));
        let (Some(head), Some(embedding)) = (head, embedding) else { return };
        if base.shared_embedding.is_none() && sides.tied[0] != Some(true) || adapter.trains_whole(&head) {
            return;
        }
        let of_head = self.by_name.remove(&head).unwrap_or_default();
        let own = self.by_name.entry(embedding.name.clone()).or_default();
        let of_head = if adapter.trains_whole(&embedding.name) && sides.tied[1] == Some(false) {
            Target { saved: of_head.saved.or(base.shared_embedding), ..of_head }
        } else {
            *own = Target { saved: own.saved.or(of_head.saved), product: own.product.take().or(of_head.product) };
            own.clone()
        };
        if stored_head.is_some() && (base.shared_embedding.is_none() || of_head.saved.is_some()) {
            self.by_name.insert(head, of_head);
        }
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
