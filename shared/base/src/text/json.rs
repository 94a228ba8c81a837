//! JSON as scripts and people write it: with comments, trailing commas, `NaN`, or a value a line.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::TextError;
use crate::limits;

/// Parses `text`. JSON Lines becomes an array, and `NaN` and the infinities become null.
pub fn parse_json(text: &str) -> Result<Value, TextError> {
    super::room::ensure_json_fits(text)?;
    // Most documents are already strict, and the large ones always are.
    strict(text).or_else(|_| {
        let clean = to_strict(text);
        strict(&clean).or_else(|error| json_lines(&clean).unwrap_or(Err(error)))
    })
}

fn strict(text: &str) -> Result<Value, TextError> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let value = Nested(0).deserialize(&mut parser).and_then(|value| parser.end().map(|()| value));
    value.map_err(|error| {
        let message = error.to_string();
        let cause = match message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause) {
            _ if error.is_eof() => "the JSON stops in the middle; the document is cut off".to_owned(),
            "invalid escape" => r"invalid escape; write each backslash of a Windows path as \\".to_owned(),
            "trailing characters" => "more text follows the end of the JSON".to_owned(),
            cause => cause.to_owned(),
        };
        TextError::At { line: error.line(), column: error.column().max(1), cause }
    })
}

/// `None` unless the first line is a whole value and another value follows.
fn json_lines(text: &str) -> Option<Result<Value, TextError>> {
    let lines = || text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    strict(lines().next()?.1).ok()?;
    lines().nth(1).filter(|(_, line)| line.trim_start().starts_with(['{', '[']))?;
    let parse = |(number, line): (usize, &str)| {
        strict(line).map_err(|error| match error {
            TextError::At { column, cause, .. } => TextError::At { line: number + 1, column, cause },
            whole => whole,
        })
    };
    Some(lines().map(parse).collect())
}

/// Blanks out comments and trailing commas, and writes non-finite numbers as null.
fn to_strict(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut open_comma = None;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = if let Some(length) = comment_length(rest) {
            clean.extend(rest[..length].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
            length
        } else if first.is_whitespace() {
            // Pasted text often has no-break spaces, which JSON does not allow.
            clean.push(if first.is_ascii() { first } else { ' ' });
            first.len_utf8()
        } else {
            if let (Some(comma), '}' | ']') = (open_comma, first) {
                clean.replace_range(comma..=comma, " ");
            }
            open_comma = (first == ',').then_some(clean.len());
            copy_token(rest, first, &mut clean)
        };
        rest = &rest[length..];
    }
    clean
}

fn comment_length(text: &str) -> Option<usize> {
    if let Some(inside) = text.strip_prefix("/*") {
        return inside.find("*/").map(|end| end + 4).or(Some(text.len()));
    }
    (text.starts_with("//") || text.starts_with('#')).then(|| text.find('\n').unwrap_or(text.len()))
}

/// Copies the token at the start of `text`, and returns its length there.
fn copy_token(text: &str, first: char, clean: &mut String) -> usize {
    if let Some(word) = ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| text.starts_with(word)) {
        // `null` is longer than `NaN`; a space before it pays for that.
        if word == "NaN" && clean.ends_with(' ') {
            clean.pop();
        }
        clean.push_str(&format!("{:1$}", "null", word.len()));
        return word.len();
    }
    let length = if first == '"' { string_length(text) } else { first.len_utf8() };
    clean.push_str(&text[..length]);
    length
}

fn string_length(text: &str) -> usize {
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !escaped {
            return at + 1;
        }
        escaped = byte == b'\\' && !escaped;
    }
    text.len()
}

/// Builds a [`Value`] at the given depth. Unlike `Value`'s own reader it refuses a key that
/// has two different values, since keeping either would silently drop a claim.
struct Nested(usize);

impl Nested {
    fn child<E: de::Error>(&self) -> Result<Self, E> {
        if self.0 >= limits::NESTING {
            return Err(E::custom(format_args!("nested deeper than the limit of {} levels", limits::NESTING)));
        }
        Ok(Self(self.0 + 1))
    }
}

impl<'de> DeserializeSeed<'de> for Nested {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Nested {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(item) = items.next_element_seed(self.child()?)? {
            array.push(item);
        }
        // A list starts with room for four, and most in a large document are shorter.
        array.shrink_to_fit();
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = entries.next_value_seed(self.child()?)?;
            match object.entry(key) {
                serde_json::map::Entry::Vacant(slot) => _ = slot.insert(value),
                serde_json::map::Entry::Occupied(earlier) if *earlier.get() == value => {}
                serde_json::map::Entry::Occupied(earlier) => {
                    let key = earlier.key();
                    return Err(de::Error::custom(format_args!("the key {key:?} has two different values")));
                }
            }
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn leniency_stops_at_strings() {
        let text = "{ // note\n \"a\": \"x, ] // NaN \\\" #\", /* b */ \"b\": [NaN,-Infinity,], # end\n}";
        assert_eq!(parse_json(text), Ok(json!({"a": "x, ] // NaN \" #", "b": [null, null]})));
    }

    #[test]
    fn errors_keep_their_place_after_clean_up() {
        let error = parse_json("/* é\n*/ {\"a\": NaN, \"b\" 1}").unwrap_err();
        assert_eq!(error.to_string(), "line 2, column 19: expected `:`");
    }

    #[test]
    fn json_lines_name_the_bad_line() {
        assert_eq!(parse_json("{\"a\":1}\n\n{\"a\":2}\n"), Ok(json!([{"a": 1}, {"a": 2}])));
        assert!(parse_json("{}\n{}\n{\"a\":").unwrap_err().to_string().starts_with("line 3,"));
    }

    #[test]
    fn ambiguous_and_oversized_documents_are_refused() {
        assert!(parse_json(r#"{"a":1,"a":2}"#).unwrap_err().to_string().contains("two different values"));
        assert!(parse_json(&"[".repeat(100_000)).unwrap_err().to_string().contains("100 levels"));
    }
}
