//! The kinds of value in an address, and how each is spelled there.

use std::ops::Range;

use crate::preview::PairSide;
use crate::quant::Window;
pub use crate::tab::SourceTab;

/// Its default is spelled as nothing, and is what any text that is not understood gives.
pub(super) trait Field {
    fn text(&self) -> String;
    fn set(&mut self, text: &str);
}

impl Field for SourceTab {
    fn text(&self) -> String {
        let name = match self {
            Self::Overview => "",
            Self::Tensors => "tensors",
            Self::Structure => "structure",
            Self::Run => "run",
            Self::Scan => "scan",
            Self::Diff => "diff",
            Self::Fingerprint => "fingerprint",
            Self::Raw => "raw",
        };
        name.to_owned()
    }

    fn set(&mut self, text: &str) {
        *self = Self::ALL.iter().copied().find(|tab| tab.text() == text).unwrap_or_default();
    }
}

/// The order of a list.
#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    /// The column's title.
    pub by: String,
    pub is_descending: bool,
}

impl Field for Option<Sort> {
    fn text(&self) -> String {
        let spell = |Sort { by, is_descending }: &Sort| format!("{}{by}", if *is_descending { "-" } else { "" });
        self.as_ref().map(spell).unwrap_or_default()
    }

    fn set(&mut self, text: &str) {
        let by = text.trim_start_matches('-').to_owned();
        *self = (!by.is_empty()).then_some(Sort { by, is_descending: text.starts_with('-') });
    }
}

impl Field for String {
    fn text(&self) -> String {
        self.clone()
    }

    fn set(&mut self, text: &str) {
        text.clone_into(self);
    }
}

impl Field for Option<bool> {
    fn text(&self) -> String {
        self.map_or("", |is_so| if is_so { "yes" } else { "no" }).to_owned()
    }

    fn set(&mut self, text: &str) {
        *self = [Some(true), Some(false)].into_iter().find(|value| value.text() == text).flatten();
    }
}

impl Field for bool {
    fn text(&self) -> String {
        self.then_some(true).text()
    }

    fn set(&mut self, text: &str) {
        *self = text == true.text();
    }
}

impl Field for Option<PairSide> {
    fn text(&self) -> String {
        self.map_or("", |side| if side == PairSide::Base { "base" } else { "other" }).to_owned()
    }

    fn set(&mut self, text: &str) {
        *self = [PairSide::Base, PairSide::Other].into_iter().find(|side| Some(*side).text() == text);
    }
}

impl Field for Option<u64> {
    fn text(&self) -> String {
        self.map(|number| number.to_string()).unwrap_or_default()
    }

    fn set(&mut self, text: &str) {
        *self = text.parse().ok();
    }
}

impl Field for Option<Range<u64>> {
    fn text(&self) -> String {
        match self {
            None => String::new(),
            Some(Range { start, end: u64::MAX }) => format!("{start}:"),
            Some(Range { start, end }) => format!("{start}:{end}"),
        }
    }

    fn set(&mut self, text: &str) {
        *self = parse_range(text);
    }
}

impl Field for Option<Window> {
    fn text(&self) -> String {
        let spell = |it: &Window| format!("{}x{}", Some(it.rows.clone()).text(), Some(it.columns.clone()).text());
        self.as_ref().map(spell).unwrap_or_default()
    }

    fn set(&mut self, text: &str) {
        let parse = |(rows, columns)| Some(Window { rows: parse_range(rows)?, columns: parse_range(columns)? });
        *self = text.split_once('x').and_then(parse);
    }
}

/// Reads `from:to`, either of which may be left out.
pub fn parse_range(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once(':')?;
    let end = |text: &str, absent| if text.is_empty() { Some(absent) } else { text.parse().ok() };
    Some(end(from, 0)?..end(to, u64::MAX)?)
}
