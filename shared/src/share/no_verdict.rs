//! What a command leaves in the files that it was asked for when it comes to no verdict.

use serde::{Deserialize, Serialize};

use super::html;
use super::markdown::TITLE;
use crate::redact::{Choices, Redactor};
use crate::table::{Cell, Table, markdown_text};
use crate::verdict::Status;

/// Why nothing was checked. It takes the place of a result, so that an earlier pass is not taken for this run's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoVerdict {
    #[serde(rename = "nothing_was_checked")]
    cause: String,
}

impl NoVerdict {
    pub fn new(cause: &str, choices: &Choices) -> Self {
        let mut cause = cause.to_owned();
        Redactor::new(choices).message(&mut cause);
        Self { cause }
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    fn sentence(&self) -> String {
        format!("Nothing was checked: {}", self.cause)
    }

    pub fn markdown(&self) -> String {
        format!("{TITLE}{}\n\n{}\n", Status::Incomplete, markdown_text(&self.sentence()))
    }

    pub fn html(&self) -> String {
        html::incomplete_page(&self.sentence())
    }

    pub fn table(&self) -> Table {
        Table::new(["status", "reason"], [[Cell::of_text(Status::Incomplete), Cell::of_text(self.sentence())]])
    }
}
