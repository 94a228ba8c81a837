//! The keys and values that a weights file holds beside its tensors.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::human;

/// In the order of the file. In JSON, each value is shown as text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata(pub Vec<(String, MetaValue)>);

/// Only GGUF has values other than text.
#[derive(Clone, Debug, PartialEq)]
pub enum MetaValue {
    Text(String),
    Integer(i128),
    Single(f32),
    Double(f64),
    Bool(bool),
    /// Of a long one, such as a vocabulary, only the `first` items are kept.
    Array {
        length: u64,
        first: Vec<MetaValue>,
    },
}

impl Metadata {
    pub fn get(&self, key: &str) -> Option<&MetaValue> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    /// The value of `key`, if that is a whole number and not negative.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.to_json().as_u64()
    }

    pub fn from_texts(texts: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(texts.into_iter().map(|(key, text)| (key, MetaValue::Text(text))).collect())
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value.to_string())))
    }
}

impl MetaValue {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// Its length, if it is an array.
    pub fn length(&self) -> Option<u64> {
        if let Self::Array { length, .. } = self { Some(*length) } else { None }
    }

    /// Its length, if it is an array of which only the start was kept.
    pub fn cut_length(&self) -> Option<u64> {
        match self {
            Self::Array { length, first } if *length > first.len() as u64 => Some(*length),
            _ => None,
        }
    }

    /// As a config would state it. An array that was cut is null.
    pub fn to_json(&self) -> Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Integer(value) => serde_json::Number::from_i128(*value).into(),
            // The shortest decimal that gives it is what its writer typed: 1e-5, and not 9.99999974e-6.
            Self::Single(value) => Self::Double(value.to_string().parse().unwrap_or((*value).into())).to_json(),
            Self::Double(value) if *value as i64 as f64 == *value => (*value as i64).into(),
            Self::Double(value) => (*value).into(),
            Self::Bool(value) => (*value).into(),
            Self::Array { .. } if self.cut_length().is_some() => Value::Null,
            Self::Array { first, .. } => first.iter().map(Self::to_json).collect(),
        }
    }
}

impl fmt::Display for MetaValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value}"),
            Self::Double(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Array { first, .. } => {
                let mut items: Vec<String> = first.iter().map(Self::to_string).collect();
                if let Some(length) = self.cut_length() {
                    items = items.iter().map(|item| human::clip(item, 80).into_owned()).collect();
                    items.push(format!("… {} in all", human::number(length)));
                }
                write!(f, "[{}]", items.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_float_of_32_bits_is_the_number_that_a_config_states() {
        let values = [1e-5, 500_000.0, 0.1].map(MetaValue::Single);
        assert_eq!(values.each_ref().map(MetaValue::to_json), [json!(1e-5), json!(500_000), json!(0.1)]);
        assert_eq!(values[0].to_string(), "0.00001");
    }

    #[test]
    fn text_that_looks_like_a_cut_array_is_none() {
        let cut = MetaValue::Array { length: 32_000, first: vec![MetaValue::Text("a".into()), MetaValue::Integer(-1)] };
        assert_eq!((cut.to_string().as_str(), cut.cut_length()), ("[a, -1, … 32,000 in all]", Some(32_000)));
        assert_eq!(MetaValue::Text(cut.to_string()).cut_length(), None);
    }
}
