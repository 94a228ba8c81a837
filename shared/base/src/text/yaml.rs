//! YAML as a JSON value, for DVC files and manifests like them.

use std::collections::HashMap;

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::{Marker, TScalarStyle};

use super::TextError;
use crate::{human, limits};

/// What a value takes in memory beside its text. It is fixed, so that every platform has one limit.
const VALUE_BYTES: usize = 100;

/// Parses the one document in `text`, with its aliases and merge keys expanded.
pub fn parse_yaml(text: &str) -> Result<Value, TextError> {
    super::room::ensure_cells_fit(text)?;
    let mut builder = Builder { parser: Parser::new_from_str(text), anchors: HashMap::new(), copied_bytes: 0 };
    let root = loop {
        match builder.next()? {
            (Event::StreamStart | Event::DocumentStart, _) => {}
            (Event::StreamEnd, _) => return Ok(Value::Null),
            first => break builder.value(first, 0)?,
        }
    };
    let _document_end = builder.next()?;
    match builder.next()? {
        (Event::DocumentStart, at) => Err(error(&at, "a second document starts here; open one at a time")),
        _ => Ok(root),
    }
}

/// Builds values from the parser's events. The parser's own loader puts no bound on aliases.
struct Builder<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// The value of each anchor, by the parser's id for it.
    anchors: HashMap<usize, Value>,
    copied_bytes: usize,
}

impl Builder<'_> {
    fn next(&mut self) -> Result<(Event, Marker), TextError> {
        self.parser.next_token().map_err(|fault| error(fault.marker(), fault.info()))
    }

    /// The value that starts with `event`, at `depth` levels below the top.
    fn value(&mut self, (event, at): (Event, Marker), depth: usize) -> Result<Value, TextError> {
        check_depth(depth, &at)?;
        let (value, anchor) = match event {
            Event::Scalar(text, TScalarStyle::Plain, anchor, _) => (plain(text), anchor),
            Event::Scalar(text, _, anchor, _) => (text.into(), anchor),
            Event::SequenceStart(anchor, _) => (self.sequence(depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?, anchor),
            Event::Alias(anchor) => {
                let value =
                    self.anchors.get(&anchor).ok_or_else(|| error(&at, "this alias is inside its own anchor"))?;
                return copy(value, depth, &mut self.copied_bytes, &at);
            }
            _ => return Err(error(&at, "a value is missing")),
        };
        // The parser gives the id 0 to a value with no anchor.
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&value, depth, &mut self.copied_bytes, &at)?);
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, TextError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(items.into()),
                item => items.push(self.value(item, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, TextError> {
        let (mut object, mut merged) = (Map::new(), Map::new());
        loop {
            let (event, at) = self.next()?;
            if event == Event::MappingEnd {
                // The mapping's own keys win over merged ones.
                merged.extend(object);
                return Ok(merged.into());
            }
            let is_merge_key = matches!(&event, Event::Scalar(key, TScalarStyle::Plain, ..) if key == "<<");
            let key = self.key((event, at), depth)?;
            let first = self.next()?;
            let value = self.value(first, depth + 1)?;
            if is_merge_key {
                merge(&mut merged, value, &at)?;
            } else if object.insert(key.clone(), value).is_some() {
                return Err(error(&at, format!("the key {key:?} appears twice")));
            }
        }
    }

    fn key(&mut self, (event, at): (Event, Marker), depth: usize) -> Result<String, TextError> {
        match event {
            Event::Scalar(key, _, 0, _) => Ok(key),
            other => match self.value((other, at), depth + 1)? {
                Value::String(key) => Ok(key),
                Value::Number(key) => Ok(key.to_string()),
                _ => Err(error(&at, "a key must be plain text")),
            },
        }
    }
}

/// Adds the mapping, or list of mappings, after a `<<` key. An earlier mapping wins over a later one.
fn merge(merged: &mut Map<String, Value>, value: Value, at: &Marker) -> Result<(), TextError> {
    let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
    for source in sources {
        let Value::Object(fields) = source else { return Err(error(at, "only mappings can be merged with <<")) };
        for (key, value) in fields {
            merged.entry(key).or_insert(value);
        }
    }
    Ok(())
}

/// A copy of `value` for use at `depth`, unless it would pass a limit.
fn copy(value: &Value, depth: usize, copied_bytes: &mut usize, at: &Marker) -> Result<Value, TextError> {
    let mut pending = vec![(value, depth)];
    while let Some((inner, depth)) = pending.pop() {
        check_depth(depth, at)?;
        *copied_bytes += VALUE_BYTES + inner.as_str().map_or(0, str::len);
        pending.extend(inner.as_array().into_iter().flatten().map(|item| (item, depth + 1)));
        for (key, field) in inner.as_object().into_iter().flatten() {
            *copied_bytes += key.len();
            pending.push((field, depth + 1));
        }
        if *copied_bytes > limits::YAML_COPY_BYTES {
            let limit = human::bytes(limits::YAML_COPY_BYTES as u64);
            return Err(error(at, format!("its aliases expand to more than the limit of {limit}")));
        }
    }
    Ok(value.clone())
}

fn check_depth(depth: usize, at: &Marker) -> Result<(), TextError> {
    if depth > limits::NESTING {
        return Err(error(at, format!("nested deeper than the limit of {} levels", limits::NESTING)));
    }
    Ok(())
}

fn error(at: &Marker, cause: impl Into<String>) -> TextError {
    TextError::At { line: at.line(), column: at.col() + 1, cause: cause.into() }
}

/// Only a number that prints back unchanged is one: a digest may be all digits, or hold one `e`.
fn plain(text: String) -> Value {
    match (text.as_str(), text.parse::<u64>()) {
        ("" | "~" | "null", _) => Value::Null,
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn aliases_and_merge_keys_are_expanded() {
        let text =
            "a: &a {size: 1, md5: x}\nb: &b {size: 2, dir: &d y}\nc:\n  md5: z\n  <<: [*a, *b]\n*d : *a\n'<<': 3\n";
        let root = parse_yaml(text).unwrap();
        assert_eq!(root["c"], json!({ "size": 1, "md5": "z", "dir": "y" }));
        assert_eq!((&root["y"], &root["<<"]), (&root["a"], &json!(3)));
    }

    #[test]
    fn expansion_is_bounded() {
        let chain = |first: &str, links: usize, width: usize| {
            let link = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(width));
            parse_yaml(&format!("- &a0 {first}\n{}", (0..links).map(link).collect::<String>())).unwrap_err().to_string()
        };
        assert!(chain(&"x".repeat(10_000), 12, 9).contains("limit of 256 MB"));
        assert!(chain("x", 200, 1).contains("100 levels"));
        assert!(parse_yaml("&a [*a]").unwrap_err().to_string().contains("its own anchor"));
    }
}
