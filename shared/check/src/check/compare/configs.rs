//! What a comparison makes of the configs of its two sides.

use indexmap::IndexSet;

use super::planner::{Planner, Results, UnitRange};
use super::settings::{self, ChangedSetting};
use super::tokenizers::{self, Party};
use super::{CheckpointPair, Purpose, gguf_settings};
use crate::checkpoint::Content;
use crate::ids::Side;
use crate::llama_cpp::Architecture;
use crate::model::config::setting::{Effect, LAYERS, TIED_HEAD};
use crate::model::config::shown_key;
use crate::model::{Checkpoint, ModelConfig, Tie};
use crate::pairing::{Pair, Pairing};
use crate::verdict::{Code, Finding, Severity};

struct Change {
    setting: ChangedSetting,
    /// The converter that wrote one side is not known, and may state the setting in its own way.
    may_be_converted: bool,
    /// A changed tie does nothing if the base's head equals its embedding. These units compare the two.
    head_against_embedding: Option<UnitRange>,
}

/// The differences between the configs of the models whose weights are paired.
#[derive(Default)]
pub struct ConfigChanges {
    changes: Vec<Change>,
    findings: Vec<Finding>,
    of_tokenizers: Vec<Finding>,
}

impl ConfigChanges {
    pub fn plan(checkpoints: &CheckpointPair, pairing: &Pairing, planner: &mut Planner) -> Self {
        let matches = pairing.pairs.iter().flat_map(Pair::matches);
        let mut models: IndexSet<[usize; 2]> =
            matches.map(|both| [both.base.tensor.model(), both.other.tensor.model()]).collect();
        let [base_configs, other_configs] = checkpoints.sides().map(configs_in_force);
        if base_configs.len() == 1 && other_configs.len() == 1 {
            models.insert([0, 0]);
        }
        let mut planned = Self::default();
        // Several precisions of one model share a config.
        let mut compared = IndexSet::new();
        for [base_model, other_model] in models {
            let party = |checkpoint, config, model| Party { checkpoint, config, reading: checkpoint.tokenizer(model) };
            let parties = [
                party(&checkpoints.base, base_configs[base_model], base_model),
                party(&checkpoints.other, other_configs[other_model], other_model),
            ];
            planned.of_tokenizers.extend(tokenizers::compare(parties, checkpoints.may_have_gained_tokens));
            let Some(base) = base_configs[base_model] else { continue };
            match other_configs[other_model] {
                Some(other) if compared.insert((&base.file, &other.file)) => {
                    planned.add(base, other);
                    planned.add_tie([base, other], [base_model, other_model], checkpoints, planner);
                }
                None if checkpoints.other.tie(other_model) != Tie::Unknown => {
                    planned.findings.push(lost_config(base, &checkpoints.other));
                }
                _ => {}
            }
        }
        planned.findings.dedup();
        let mut seen = IndexSet::new();
        planned.of_tokenizers.retain(|finding| seen.insert(finding.message.clone()));
        planned
    }

    fn add(&mut self, base: &ModelConfig, other: &ModelConfig) {
        let is_unknown = |config: &ModelConfig| config.is_gguf && Architecture::of(config).name.is_none();
        let may_be_converted = base.is_gguf != other.is_gguf && (is_unknown(base) || is_unknown(other));
        let has_gguf = base.is_gguf || other.is_gguf;
        let compare = if has_gguf { gguf_settings::changed_settings } else { settings::changed_settings };
        for setting in compare(base, other) {
            self.changes.push(Change { setting, may_be_converted, head_against_embedding: None });
        }
    }

    /// Where the tied side stores no head, the pairing holds the other's head against the embedding already.
    fn add_tie(
        &mut self,
        configs: [&ModelConfig; 2],
        models: [usize; 2],
        checkpoints: &CheckpointPair,
        planner: &mut Planner,
    ) {
        let (tied_side, before, after) = match configs.map(ModelConfig::tie) {
            [Tie::Tied, Tie::Untied] => (Side::Base, "true", "false"),
            [Tie::Untied, Tie::Tied] => (Side::Other, "false", "true"),
            _ => return,
        };
        let tensors = |side: Side| {
            let all = checkpoints.sides()[side as usize].tensors(side);
            all.filter(move |tensor| tensor.model() == models[side as usize])
        };
        if !tensors(tied_side).any(|tensor| tensor.role.is_head()) {
            return;
        }
        let Some(head) = tensors(Side::Base).find(|tensor| tensor.role.is_head()) else { return };
        let embedding = tensors(Side::Base).find(|tensor| tensor.role.is_embedding() && tensor.shape == head.shape);
        self.changes.push(Change {
            setting: ChangedSetting::new(&TIED_HEAD, TIED_HEAD.keys[0].to_owned(), [before, after].map(str::to_owned)),
            may_be_converted: false,
            head_against_embedding: embedding.map(|embedding| planner.compare(&head.into(), &embedding.into())),
        });
    }

    /// Whether a pattern of `--ignore` names the tokenizer, or a setting that changed.
    pub fn are_named_by(&self, pattern: &str) -> bool {
        pattern == tokenizers::PATTERN || self.changes.iter().any(|change| change.setting.is_named_by(pattern))
    }

    pub fn findings(&self, purpose: Purpose, ignored: &[String], results: Results) -> Vec<Finding> {
        let of_changes = self.changes.iter().map(|change| change.finding(purpose, ignored, results));
        let is_tokenizer_ignored = ignored.iter().any(|pattern| pattern == tokenizers::PATTERN);
        let of_tokenizers =
            self.of_tokenizers.iter().map(if is_tokenizer_ignored { tokenizers::ignored } else { Finding::clone });
        of_changes.chain(self.findings.iter().cloned()).chain(of_tokenizers).collect()
    }
}

impl Change {
    fn finding(&self, purpose: Purpose, ignored: &[String], results: Results) -> Finding {
        let change = self.setting.describe();
        let is_ignored = ignored.iter().any(|pattern| self.setting.is_named_by(pattern));
        let head = self.head_against_embedding.as_ref().and_then(|units| results.total(units).ok());
        let is_head_equal = results.shortfall.is_none() && head.is_some_and(|found| found.difference.changed == 0);
        let fix = format!("restore it, or pass --ignore {} if that is meant", shown_key(&self.setting.key));
        if is_ignored {
            Finding::note(Code::SettingChanged, format!("{change}, which is ignored as asked"))
        } else if is_head_equal {
            Finding::note(Code::SettingChanged, format!("{change}, and the head equals the embedding"))
        } else if self.setting.is_converters_choice {
            let changes_numbers =
                self.setting.setting.effect == Effect::ChangesNumbers && self.setting.setting != &LAYERS;
            let severity = if changes_numbers { Severity::Warning } else { Severity::Note };
            Finding::new(
                Code::SettingChanged,
                severity,
                format!("{change}, as llama.cpp's converter does not carry it over"),
            )
        } else if self.setting.setting.effect == Effect::ChangesCode {
            let message = format!("{change}, so other code runs the weights; {fix}");
            if purpose == Purpose::Diff {
                Finding::warning(Code::SettingChanged, message)
            } else {
                Finding::not_checked(message)
            }
        } else if self.setting.setting.effect != Effect::ChangesNumbers {
            Finding::warning(Code::SettingChanged, format!("{change}, which changes what the model accepts"))
        } else if purpose == Purpose::Diff {
            Finding::warning(Code::SettingChanged, format!("{change}, which changes the model's output"))
        } else if self.setting.values.contains(&None) {
            Finding::not_checked(format!("{change}, so loaders take a default that may differ; {fix}"))
        } else if self.may_be_converted {
            Finding::not_checked(format!("{change}, and what the converter for this architecture writes is not known"))
        } else {
            Finding::error(Code::SettingChanged, format!("{change}, which changes the model's output; {fix}"))
        }
    }
}

/// For each model, the config with which it would be run. A folder's only model has it under any name.
fn configs_in_force(checkpoint: &Checkpoint) -> Vec<Option<&ModelConfig>> {
    let models = checkpoint.models();
    let is_alone =
        checkpoint.expected.content == Content::Folder && models.iter().filter(|it| it.is_readable()).count() == 1;
    models.iter().map(|model| if is_alone { model.config } else { model.own_config() }).collect()
}

/// A single file is often meant to stand alone, but libraries cannot load a folder without its config.
fn lost_config(base: &ModelConfig, other: &Checkpoint) -> Finding {
    let message = format!("the other side has no config, so no setting of {} is compared", base.name());
    if other.expected.content == Content::Folder && !base.is_gguf {
        Finding::warning(Code::SettingChanged, format!("{message}; copy it there if a library is to load the model"))
    } else {
        Finding::note(Code::SettingChanged, message)
    }
}
