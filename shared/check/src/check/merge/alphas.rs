//! Which `lora_alpha` each module has. `alpha_pattern` may name every one of thousands.

use foldhash::HashMap;
use regex_lite::Regex;
use serde_json::Value;

/// The keys of `alpha_pattern`, each with its position and its alpha. The first that matches decides.
pub struct AlphaPatterns {
    /// Those that are just the last segments of a name.
    endings: HashMap<String, (usize, Value)>,
    /// Each as a regular expression, or as it was written if that is not understood.
    expressions: Vec<(usize, Result<Regex, String>, Value)>,
}

impl AlphaPatterns {
    pub fn of(config: &Value) -> Self {
        let mut patterns = Self { endings: HashMap::default(), expressions: Vec::new() };
        for (position, (key, alpha)) in config["alpha_pattern"].as_object().into_iter().flatten().enumerate() {
            let plain = key.replace(r"\.", ".");
            if plain.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter)) {
                patterns.endings.entry(plain).or_insert((position, alpha.clone()));
            } else {
                let regex = Regex::new(&format!(r"^(.*\.)?({key})$")).map_err(|_| key.clone());
                patterns.expressions.push((position, regex, alpha.clone()));
            }
        }
        patterns
    }

    /// The alpha that they give the module or parameter `name`, if any.
    pub fn alpha(&self, name: &str) -> Result<Option<&Value>, String> {
        let endings = [name].into_iter().chain(name.match_indices('.').map(|(dot, _)| &name[dot + 1..]));
        let by_ending = endings.filter_map(|ending| self.endings.get(ending)).min_by_key(|(position, _)| position);
        let last = by_ending.map_or(usize::MAX, |(position, _)| *position);
        for (_, regex, alpha) in self.expressions.iter().take_while(|(position, ..)| *position < last) {
            if regex.as_ref().map_err(|key| format!("the alpha_pattern {key:?} is not understood"))?.is_match(name) {
                return Ok(Some(alpha));
            }
        }
        Ok(by_ending.map(|(_, alpha)| alpha))
    }
}
