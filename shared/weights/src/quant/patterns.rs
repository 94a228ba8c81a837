//! Lists of modules in a config: names, wildcards and regular expressions.

use std::cell::RefCell;

use foldhash::HashMap;
use regex_lite::Regex;
use serde_json::Value;

/// How a producer reads the entries of its lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// Regular expressions that are anchored at the start.
    Regex,
    /// Whole names, or `re:` and such an expression.
    NamesOrRegex,
    /// The same, and `*` in a name stands for any characters.
    Wildcards,
    /// As transformers has it: an entry may also name a parent, or the end of a name, and may be a
    /// regular expression without saying so.
    Transformers,
}

enum Pattern<'a> {
    Wildcard(&'a str),
    /// Regular expressions are slow, so answers are kept. Unless it has digits of its own, one answer
    /// serves for all layers.
    Regex {
        regex: Regex,
        has_digits: bool,
        answers: RefCell<HashMap<String, bool>>,
    },
}

pub struct ModuleList<'a> {
    pub syntax: Syntax,
    entries: Vec<&'a str>,
    /// Names and patterns each have their position among the entries.
    names: HashMap<&'a str, usize>,
    patterns: Vec<(usize, Pattern<'a>)>,
    /// The first entry whose regular expression cannot be run here.
    pub not_understood: Option<&'a str>,
    /// The entry that takes in each name with its expert's number left out, since a model may have
    /// tens of thousands of experts. `None` if some entry may tell experts apart.
    of_experts: Option<RefCell<HashMap<String, Option<usize>>>>,
}

/// The strings in a list.
pub fn entries(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

impl<'a> ModuleList<'a> {
    pub fn new(syntax: Syntax, entries: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut names, mut patterns, mut not_understood) = (HashMap::default(), Vec::new(), None);
        let entries = Vec::from_iter(entries);
        for (position, &entry) in entries.iter().enumerate() {
            if let Some(expression) = expression_in(syntax, entry) {
                match Pattern::regex(&expression) {
                    Some(pattern) => patterns.push((position, pattern)),
                    None => not_understood = not_understood.or(Some(entry)),
                }
            } else if syntax != Syntax::NamesOrRegex && entry.contains('*') {
                patterns.push((position, Pattern::Wildcard(entry)));
            } else {
                names.insert(entry, position);
            }
        }
        let numbers_experts = |entry: &str| entry.split_once("experts").is_some_and(|(_, rest)| has_digits(rest));
        let of_experts = (!entries.iter().any(|entry| numbers_experts(entry))).then(RefCell::default);
        Self { syntax, entries, names, patterns, not_understood, of_experts }
    }

    /// The entries that are no patterns.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.names.keys().copied()
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    /// The entry that takes in `module`, if any does.
    pub fn find(&self, module: &str) -> Option<&'a str> {
        if self.entries.is_empty() {
            return None;
        }
        let position = match self.of_experts.as_ref().and_then(|answers| Some((answers, any_expert(module)?))) {
            Some((answers, name)) => *answers.borrow_mut().entry(name).or_insert_with(|| self.position(module)),
            None => self.position(module),
        };
        Some(self.entries[position?])
    }

    fn position(&self, module: &str) -> Option<usize> {
        let dots = module.match_indices('.').take_while(|_| self.syntax == Syntax::Transformers);
        let parts = dots.flat_map(|(dot, _)| [&module[..dot], &module[dot + 1..]]);
        let by_name = [module].into_iter().chain(parts).find_map(|name| self.names.get(name));
        let by_pattern = || self.patterns.iter().find(|(_, pattern)| pattern.matches(module));
        by_name.or_else(|| Some(&by_pattern()?.0)).copied()
    }
}

/// The name of a numbered expert's module without that number.
fn any_expert(module: &str) -> Option<String> {
    let (expert, own) = module.rsplit_once('.')?;
    let experts = expert.trim_end_matches(|c: char| c.is_ascii_digit());
    experts.ends_with(".experts.").then(|| [experts, own].concat())
}

/// The regular expression that `entry` stands for, if it is one.
fn expression_in(syntax: Syntax, entry: &str) -> Option<String> {
    if let Some(expression) = if syntax == Syntax::Regex { Some(entry) } else { entry.strip_prefix("re:") } {
        return Some(format!("^(?:{expression})"));
    }
    let is_expression = entry.contains(['*', '\\', '(', '[', '|', '^', '$', '+', '?']) && !entry.starts_with('*');
    (syntax == Syntax::Transformers && is_expression).then(|| format!(r"^(?:{entry})(?:\.|$)"))
}

fn has_digits(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

impl Pattern<'_> {
    fn regex(expression: &str) -> Option<Self> {
        let regex = Regex::new(expression).ok()?;
        Some(Self::Regex { regex, has_digits: has_digits(expression), answers: RefCell::default() })
    }

    fn matches(&self, module: &str) -> bool {
        match self {
            Self::Wildcard(pattern) => crate::name::family::matches_wildcard(pattern, module),
            Self::Regex { regex, has_digits: true, .. } => regex.is_match(module),
            Self::Regex { regex, answers, .. } => {
                let any_layer = module.replace(|c: char| c.is_ascii_digit(), "0");
                *answers.borrow_mut().entry(any_layer).or_insert_with(|| regex.is_match(module))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn takes_in(syntax: Syntax, entry: &str) -> bool {
        let list = ModuleList::new(syntax, [entry]);
        // Its answer for another expert must not be reused wrongly.
        list.find("model.layers.12.mlp.experts.4.gate_proj");
        list.find("model.layers.12.mlp.experts.3.gate_proj").is_some()
    }

    #[test]
    fn each_producer_reads_entries_its_own_way() {
        for (entry, by_regex, by_wildcards, by_transformers) in [
            ("model.layers.12.mlp.experts.3.gate_proj", true, true, true),
            ("re:.*gate", true, true, true),
            ("re:.*gate$", false, false, false),
            ("re:gate_proj", false, false, false),
            (r"re:.*experts\.3\.", true, true, true),
            ("*.experts.3.*", false, true, true),
            ("*.experts.4.*", false, false, false),
            ("model.layers.*.mlp", false, false, true),
            ("model.layers.12", false, false, true),
            ("model.layers.1", false, false, false),
            ("gate_proj", false, false, true),
            ("gate", false, false, false),
        ] {
            let found = [Syntax::NamesOrRegex, Syntax::Wildcards, Syntax::Transformers].map(|it| takes_in(it, entry));
            assert_eq!(found, [by_regex, by_wildcards, by_transformers], "{entry}");
        }
    }

    #[test]
    fn a_lookahead_is_not_understood() {
        assert_eq!(ModuleList::new(Syntax::NamesOrRegex, ["re:(?!mtp).*"]).not_understood, Some("re:(?!mtp).*"));
    }
}
