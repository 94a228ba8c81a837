//! Any JSON value, as cheaply as it can be held.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// Unlike a `serde_json::Value`, it borrows its text and hashes no key, so a report of
/// 100,000 rows takes a third of the memory.
pub enum Tree<'a> {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Array(Vec<Self>),
    Object(Vec<(Self, Self)>),
}

impl<'de> Deserialize<'de> for Tree<'de> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Builder)
    }
}

struct Builder;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty => $variant:ident),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Tree<'de>, E> {
            Ok(Tree::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Builder {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(
        visit_bool: bool => Bool, visit_u64: u64 => Unsigned, visit_i64: i64 => Signed, visit_f64: f64 => Float,
        visit_borrowed_str: &'de str => Text
    );

    fn visit_str<E>(self, text: &str) -> Result<Tree<'de>, E> {
        Ok(Tree::Text(text.to_owned().into()))
    }

    fn visit_unit<E>(self) -> Result<Tree<'de>, E> {
        Ok(Tree::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree<'de>, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Tree::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Tree<'de>, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Object)
    }
}
