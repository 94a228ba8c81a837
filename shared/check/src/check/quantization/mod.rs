//! The tensors against the quantization config.
//!
//! A loader builds each layer as the config says, and only then looks for its tensors. Where the two
//! disagree it stops, or it runs with scales that were never filled in.

mod layers;
mod operands;
mod transforms;

use self::layers::Exclusions;
pub(super) use self::operands::{check_output, check_values};
use crate::human;
use crate::model::config::setting::LAYERS;
use crate::model::{Checkpoint, DeclaredQuantization, ModelPart};
use crate::name::{Tower, layouts, path, words};
use crate::quant::{Groups, Rules, Syntax, Weight};
use crate::source::split_name;
use crate::verdict::{Code, Finding, Severity};

pub(super) fn findings(checkpoint: &Checkpoint) -> Vec<Finding> {
    let (all, mut findings) = (&checkpoint.weights.all, Vec::new());
    for model in models(checkpoint) {
        if model.weights.iter().any(|weight| model.follows_scheme(weight)) {
            findings.extend(model.excluded_but_packed());
            findings.extend(model.plain_but_not_excluded());
            findings.extend(model.lacking_input_scales());
            findings.extend(model.lacking_group_indices());
        } else if !all.iter().any(|weight| model.may_be_described(weight)) {
            findings.extend(model.stale_config());
        }
    }
    // A model may be rotated and not quantized.
    for (part, described) in described_parts(checkpoint).filter(|(_, described)| !described.config.is_unreadable) {
        if let Some(config) = part.own_config() {
            findings.extend(transforms::findings(&all[part.weights], part.prefix, described, &config.file));
        }
    }
    findings
}

/// The models that loaders would take with the configs beside them, and what those say of quantization.
fn described_parts(checkpoint: &Checkpoint) -> impl Iterator<Item = (ModelPart<'_>, &DeclaredQuantization)> {
    let parts = checkpoint.models().into_iter().zip(&checkpoint.quantization);
    let described = parts.filter_map(|(part, described)| Some((part, described.as_ref()?)));
    // A model whose prefix names its file is not the one that loaders take from its folder.
    described.filter(|(part, _)| !part.prefix.ends_with(':'))
}

/// Those of them whose config is that of a known producer.
fn models(checkpoint: &Checkpoint) -> impl Iterator<Item = Model<'_>> {
    described_parts(checkpoint).filter_map(|(part, described)| {
        let rules = Rules::of(&described.config)?;
        let layers = part.config.and_then(|config| Some(config.main().number(&LAYERS)?.value));
        Some(Model { weights: &checkpoint.weights.all[part.weights], prefix: part.prefix, described, layers, rules })
    })
}

struct Model<'a> {
    weights: &'a [Weight],
    prefix: &'a str,
    described: &'a DeclaredQuantization,
    /// The layers that are loaded. Any after them predict further tokens.
    layers: Option<u64>,
    rules: Rules<'a>,
}

impl<'a> Model<'a> {
    fn follows_scheme(&self, weight: &Weight) -> bool {
        !weight.stored.is_empty() && self.rules.formats.iter().any(|format| weight.format.starts_with(format))
    }

    /// Whether the config may be about `weight`, which is of this model or of any other.
    fn may_be_described(&self, weight: &Weight) -> bool {
        let is_not_understood = weight.parameters.is_none();
        let is_beside = |own: &Weight| split_name(&own.file).0 == split_name(&weight.file).0;
        (is_not_understood || self.follows_scheme(weight)) && self.weights.first().is_some_and(is_beside)
    }

    /// The name that a config has for the module of `weight`.
    fn module(&self, weight: &'a Weight) -> &'a str {
        path::module(&weight.name[self.prefix.len()..])
    }

    /// The weights that follow the scheme, with their modules.
    fn packed(&self) -> impl Iterator<Item = (&'a Weight, &'a str)> {
        self.weights.iter().filter(|weight| self.follows_scheme(weight)).map(|weight| (weight, self.module(weight)))
    }

    /// Loaders pass over the layers that predict further tokens, unless they are asked for them.
    fn is_loaded(&self, weight: &Weight) -> bool {
        let is_past_end = weight.role.layer.zip(self.layers).is_some_and(|(layer, count)| u64::from(layer) >= count);
        weight.role.tower != Tower::Prediction && !is_past_end
    }

    fn config_file(&self) -> String {
        format!("{}{}", self.prefix, self.described.config.file)
    }

    /// One finding for all of `weights`, if there are any. `describe` is given their list.
    fn blame(&self, severity: Severity, weights: &[&'a Weight], describe: impl Fn(&str) -> String) -> Option<Finding> {
        let first = weights.first()?;
        let modules: Vec<&str> = weights.iter().map(|weight| self.module(weight)).collect();
        let message = describe(&human::short_list(&modules));
        let finding = Finding::new(Code::QuantConfigMismatch, severity, message).on_tensor(&first.name);
        Some(Finding { file: Some(first.file.to_string()), ..finding })
    }

    fn stale_config(&self) -> Option<Finding> {
        let exclusions = Exclusions::new(&self.rules.excluded);
        let should_follow = |weight: &&'a Weight| {
            let module = self.module(weight);
            let is_matrix_of_layer = weight.shape.len() > 1 && weight.role.layer.is_some();
            is_matrix_of_layer && self.is_loaded(weight) && !exclusions.may_take_in(module)
        };
        let example = self.weights.iter().filter(|_| self.described.is_complete).find(should_follow)?;
        let example = self.weights.iter().find(|weight| !weight.stored.is_empty()).unwrap_or(example);
        let (file, count) = (self.config_file(), human::number(self.weights.len() as u64));
        let message = format!(
            "{file} says that the model is quantized as {}, but 0 of {count} weights are: {} is {}. The config is \
             probably left over from the checkpoint that this was made from; remove or replace its quantization part",
            self.rules.scheme, example.name, example.format
        );
        Some(Finding { file: Some(file), ..Finding::error(Code::QuantConfigMismatch, message) })
    }

    fn excluded_but_packed(&self) -> Option<Finding> {
        let Rules { excluded, exclusion_key, .. } = &self.rules;
        let is_excluded =
            |(weight, module): &(&Weight, &str)| excluded.find(module).is_some() && self.is_loaded(weight);
        let wrong: Vec<&Weight> = self.packed().filter(is_excluded).map(|(weight, _)| weight).collect();
        let entry = human::clip(excluded.find(self.module(wrong.first()?))?, 200);
        let is_missed = |weight: &&'a Weight| layouts::is_moved_on_loading(self.module(weight));
        let may_load = excluded.syntax == Syntax::Transformers && wrong.iter().all(is_missed);
        self.blame(if may_load { Severity::Warning } else { Severity::Error }, &wrong, |list| {
            format!(
                "{} excludes {} stored as {}: {list}. Loaders will expect plain weights there; remove or narrow \
                 {entry:?} in its {exclusion_key}",
                self.config_file(),
                human::count(wrong.len(), "module"),
                wrong[0].format
            )
        })
    }

    fn plain_but_not_excluded(&self) -> Option<Finding> {
        let Rules { scheme, excluded, exclusion_key, expects_codes, if_plain, .. } = &self.rules;
        let exclusions = Exclusions::new(excluded);
        let plain = self.weights.iter().filter(|weight| layers::is_plain_matrix(weight));
        let is_unexplained = |(weight, module): &(&Weight, &str)| {
            !layers::is_left_plain(weight.role)
                && self.is_loaded(weight)
                && expects_codes(module)
                && !exclusions.may_take_in(module)
        };
        let suspects: Vec<(&Weight, &str)> =
            plain.map(|weight| (weight, self.module(weight))).filter(is_unexplained).collect();
        let wrong = layers::surely_linear(suspects, self.packed(), self.rules.may_skip_experts);

        let (file, count) = (self.config_file(), human::count(wrong.len(), "linear layer"));
        if let Some(entry) = excluded.not_understood {
            let entry = human::clip(entry, 200);
            return self.blame(Severity::Note, &wrong, |list| {
                format!("{entry:?} in {file} is not understood; it may or may not exclude {count} left plain: {list}")
            });
        }
        let fix = match *exclusion_key {
            "quantized_layers" => "remove them from its quantized_layers".to_owned(),
            key => format!("add them to its {key}"),
        };
        self.blame(*if_plain, &wrong, |list| {
            format!(
                "{file} says {scheme} and does not exclude {count} stored as {}: {list}. Loaders will look for codes \
                 and scales there; quantize them, or {fix}",
                wrong[0].format
            )
        })
    }

    fn lacking_group_indices(&self) -> Option<Finding> {
        let lacks_one = |(weight, module): &(&Weight, &str)| {
            let Some(scaling) = weight.recipe().and_then(|recipe| recipe.scaling.as_ref()) else { return false };
            // With one group to a row, the order of the columns does not matter.
            let has_groups_in_order = scaling.scale.size[1] > 1 && !matches!(scaling.groups, Groups::Indexed(_));
            has_groups_in_order && self.is_loaded(weight) && (self.rules.reorders_groups)(module) == Some(true)
        };
        let candidates = self.packed().filter(|_| self.described.is_complete);
        let wrong: Vec<&Weight> = candidates.filter(lacks_one).map(|(weight, _)| weight).collect();
        self.blame(Severity::Error, &wrong, |list| {
            format!(
                "{} declares an activation order, but there is no g_idx for {} of {}: {list}. Without it columns get \
                 the scales of other groups; export the model again",
                self.config_file(),
                human::number(wrong.len() as u64),
                human::count(self.packed().count(), "quantized weight")
            )
        })
    }

    /// Only a warning, since kernels that quantize just the weights run without them.
    fn lacking_input_scales(&self) -> Option<Finding> {
        let lacks_one = |(weight, module): &(&Weight, &str)| {
            let takes_activations = || self.is_loaded(weight) && !words::may_be_embedding(module);
            !weight.has_input_scale() && (self.rules.expects_input_scale)(module) && takes_activations()
        };
        let candidates = self.packed().filter(|_| self.described.is_complete);
        let wrong: Vec<&Weight> = candidates.filter(lacks_one).map(|(weight, _)| weight).collect();
        self.blame(Severity::Warning, &wrong, |list| {
            format!(
                "{} says {} with calibrated activations, but there is no input scale for {} of {}: {list}. \
                 Calibration may have been skipped, or may not have reached them; calibrate again, or declare a \
                 scheme for weights only",
                self.config_file(),
                self.rules.scheme,
                human::number(wrong.len() as u64),
                human::count(self.packed().count(), "quantized weight")
            )
        })
    }
}
