//! YAML as a JSON value, for DVC files and manifests like them.

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::{Marker, TScalarStyle};

use super::TextError;
use crate::limits;

/// Parses the one document in `text`. Aliases are refused, as they can multiply without bound.
pub fn parse_yaml(text: &str) -> Result<Value, TextError> {
    let mut parser = Parser::new_from_str(text);
    loop {
        match next(&mut parser)? {
            (Event::StreamStart | Event::DocumentStart, _) => {}
            (Event::StreamEnd, _) => return Ok(Value::Null),
            first => {
                let root = value(&mut parser, first, 0)?;
                return match [next(&mut parser)?, next(&mut parser)?] {
                    [_, (Event::DocumentStart, at)] => {
                        Err(error(&at, "a second document starts here; open one at a time"))
                    }
                    _ => Ok(root),
                };
            }
        }
    }
}

type Events<'a> = Parser<std::str::Chars<'a>>;

fn error(at: &Marker, cause: impl Into<String>) -> TextError {
    TextError::At { line: at.line(), column: at.col() + 1, cause: cause.into() }
}

fn next(parser: &mut Events) -> Result<(Event, Marker), TextError> {
    parser.next_token().map_err(|fault| error(fault.marker(), fault.info()))
}

fn value(parser: &mut Events, (event, at): (Event, Marker), depth: usize) -> Result<Value, TextError> {
    if depth > limits::NESTING {
        return Err(error(&at, format!("nested deeper than the limit of {} levels", limits::NESTING)));
    }
    match event {
        Event::Scalar(text, TScalarStyle::Plain, ..) => Ok(plain(text)),
        Event::Scalar(text, ..) => Ok(text.into()),
        Event::SequenceStart(..) => {
            let mut items = Vec::new();
            loop {
                match next(parser)? {
                    (Event::SequenceEnd, _) => return Ok(items.into()),
                    item => items.push(value(parser, item, depth + 1)?),
                }
            }
        }
        Event::MappingStart(..) => {
            let mut object = Map::new();
            loop {
                let (key, at) = match next(parser)? {
                    (Event::MappingEnd, _) => return Ok(object.into()),
                    (Event::Scalar(key, ..), at) => (key, at),
                    (_, at) => return Err(error(&at, "a key must be plain text")),
                };
                let first = next(parser)?;
                if object.insert(key.clone(), value(parser, first, depth + 1)?).is_some() {
                    return Err(error(&at, format!("the key {key:?} appears twice")));
                }
            }
        }
        _ => Err(error(&at, "YAML aliases are not supported")),
    }
}

/// Only a number that prints back unchanged is one: a digest may be all digits, or hold one `e`.
fn plain(text: String) -> Value {
    match (text.as_str(), text.parse::<u64>()) {
        ("" | "~" | "null", _) => Value::Null,
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}
