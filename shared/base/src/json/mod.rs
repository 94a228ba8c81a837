//! Reading our own types from JSON, in a way that adds little code.
//!
//! `serde_json` compiles a parser into every type that it reads, and `flatten` and `tag` compile each
//! type below them again. Those copies were a tenth of the viewer. Here text is parsed once, into a
//! [`Tree`], and every type is read from that.

mod reader;
mod tree;

use serde::de::{DeserializeOwned, Error as _};
use serde_json::Error;

pub use self::tree::Tree;

/// In place of `serde_json::from_slice`. A struct must be an object, and a map's keys must be text.
pub fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    T::deserialize(&parse(json)?)
}

fn parse(json: &[u8]) -> Result<Tree<'_>, Error> {
    serde_json::from_str(str::from_utf8(json).map_err(Error::custom)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Choice {
        Plain,
        Wrapping(Result<u64, String>),
        Pair(i8, f32),
        Named { field: Option<bool> },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Whole {
        choices: Vec<Choice>,
        pair: [f64; 2],
        #[serde(flatten)]
        rest: BTreeMap<String, Option<String>>,
    }

    #[test]
    fn it_reads_what_serde_json_writes() {
        let choices = vec![
            Choice::Plain,
            Choice::Wrapping(Ok(u64::MAX)),
            Choice::Wrapping(Err("a \"b\"\n".to_owned())),
            Choice::Pair(-3, 0.1),
            Choice::Named { field: None },
        ];
        let whole = Whole { choices, pair: [1e-300, 2.0], rest: [("é\t".to_owned(), None)].into() };
        assert_eq!(read::<Whole>(&serde_json::to_vec(&whole).unwrap()).unwrap(), whole);
    }

    #[test]
    fn it_refuses_what_does_not_fit() {
        for (json, cause) in [
            (r#"{"choices": [], "pair": [1, 2, 3]}"#, "invalid length 3"),
            (r#"{"choices": ["Other"], "pair": [1, 2]}"#, "unknown variant `Other`"),
            (r#"{"choices": [{"Pair": [300, 1]}], "pair": [1, 2]}"#, "expected i8"),
            (r#"{"choices": 7}"#, "invalid type: integer `7`, expected a sequence"),
            (r#"{"choices": []}"#, "missing field `pair`"),
            (r#"{"choices": []"#, "EOF"),
        ] {
            let error = read::<Whole>(json.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
