//! What a producer's config says must hold of the tensors.

use super::config::Config;
use super::formats;
use super::patterns::{ModuleList, Syntax, entries};
use crate::verdict::Severity;

/// Says whether something holds of a module.
pub type ModuleTest<'a, Answer = bool> = Box<dyn Fn(&str) -> Answer + 'a>;

pub struct Rules<'a> {
    /// The scheme, in the config's own word.
    pub scheme: &'a str,
    /// How the names of the scheme's formats begin.
    pub formats: Vec<&'static str>,
    /// The key that lists the modules left plain.
    pub exclusion_key: &'static str,
    pub excluded: ModuleList<'a>,
    /// Whether loaders expect codes in a linear layer that is not excluded.
    pub expects_codes: ModuleTest<'a>,
    /// Whether its loader leaves alone the experts that transformers holds in one stacked parameter.
    pub may_skip_experts: bool,
    /// How grave it is if such a layer is plain.
    pub if_plain: Severity,
    /// Whether a quantized module should have a scale for its inputs.
    pub expects_input_scale: ModuleTest<'a>,
    /// Whether loaders may take a module's zero points to be the middle of its codes, and not read them.
    pub is_symmetric: ModuleTest<'a>,
    /// Whether a module's columns are dealt to their groups by a stored index; `None` if the config leaves that open.
    pub reorders_groups: ModuleTest<'a, Option<bool>>,
}

impl<'a> Rules<'a> {
    /// `None` unless a known producer says that weights are stored quantized.
    pub fn of(config: &'a Config) -> Option<Self> {
        (formats::named_by(config)?.rules)(config)
    }

    /// Rules that say only that some weights are in one of `formats`.
    pub fn new(scheme: &'a str, formats: &[&'static str]) -> Self {
        Self {
            scheme,
            formats: formats.to_vec(),
            exclusion_key: "",
            excluded: ModuleList::new(Syntax::NamesOrRegex, []),
            expects_codes: Box::new(|_| false),
            may_skip_experts: false,
            if_plain: Severity::Error,
            expects_input_scale: Box::new(|_| false),
            is_symmetric: Box::new(|_| false),
            reorders_groups: Box::new(|_| None),
        }
    }

    /// The same for the scheme that `quant_method` names.
    pub fn of_method(config: &'a Config, formats: &[&'static str]) -> Self {
        Self::new(config["quant_method"].as_str().unwrap_or_default(), formats)
    }

    /// Adds that every linear layer is quantized, unless it is listed under one of `keys`.
    pub fn all_but(self, config: &'a Config, keys: &[&'static str], syntax: Syntax) -> Self {
        Self {
            exclusion_key: keys.iter().copied().find(|key| config.has(key)).unwrap_or(keys[0]),
            excluded: ModuleList::new(syntax, keys.iter().flat_map(|&key| entries(&config[key]))),
            // Settings for single modules may leave them plain in ways of their own.
            expects_codes: Box::new(move |_| !config.varies_by_module()),
            ..self
        }
    }
}
