//! `rank_pattern` and `alpha_pattern`, which give single modules a value of their own. One may name thousands.

use foldhash::HashMap;
use regex_lite::Regex;
use serde_json::Value;

use super::endings;

/// The keys of one such setting, each with its position and its value. The first that matches decides.
pub struct Overrides {
    setting: &'static str,
    /// Those that are just the last segments of a name.
    endings: HashMap<String, (usize, Value)>,
    /// Each as a regular expression, or as it was written if that is not understood.
    expressions: Vec<(usize, Result<Regex, String>, Value)>,
}

impl Overrides {
    pub fn from_setting(settings: &Value, setting: &'static str) -> Self {
        let mut overrides = Self { setting, endings: HashMap::default(), expressions: Vec::new() };
        for (position, (key, value)) in settings[setting].as_object().into_iter().flatten().enumerate() {
            let plain = key.replace(r"\.", ".");
            if plain.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter)) {
                overrides.endings.entry(plain).or_insert((position, value.clone()));
            } else {
                let regex = Regex::new(&format!(r"^(.*\.)?({key})$")).map_err(|_| key.clone());
                overrides.expressions.push((position, regex, value.clone()));
            }
        }
        overrides
    }

    /// The value that they give the module or parameter `name`, if any.
    pub fn get(&self, name: &str) -> Result<Option<&Value>, String> {
        let by_ending = endings(name).filter_map(|it| self.endings.get(it)).min_by_key(|(position, _)| position);
        let last = by_ending.map_or(usize::MAX, |(position, _)| *position);
        for (_, regex, value) in self.expressions.iter().take_while(|(position, ..)| *position < last) {
            let regex = regex.as_ref().map_err(|key| super::not_understood(self.setting, key))?;
            if regex.is_match(name) {
                return Ok(Some(value));
            }
        }
        Ok(by_ending.map(|(_, value)| value))
    }
}
