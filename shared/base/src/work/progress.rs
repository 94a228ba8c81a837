//! What a progress line shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;

/// How far a job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// What is being done, in a few words.
    pub stage: String,
    /// What `done` and `total` count, such as `file`.
    pub unit: String,
    pub done: usize,
    pub total: usize,
    pub bytes_done: u64,
    pub bytes: u64,
    /// Since reading began.
    pub seconds: f64,
}

impl Progress {
    pub fn new(stage: &str, unit: &str, total: usize) -> Self {
        Self { stage: stage.to_owned(), unit: unit.to_owned(), total, ..Self::default() }
    }

    pub fn of_headers(done: usize, total: usize) -> Self {
        Self { done, ..Self::new("reading headers", "file", total) }
    }

    /// Between zero and one.
    pub fn share(&self) -> f64 {
        let share = match self.bytes {
            0 => self.done as f64 / self.total.max(1) as f64,
            bytes => self.bytes_done as f64 / bytes as f64,
        };
        share.min(1.0)
    }

    /// `hashing: 3 of 48 files, 12.0 GB of 176 GB, 2.1 GB/s, 1 min 18 s left`.
    pub fn line(&self) -> String {
        let mut line = self.stage.clone();
        if self.total > 0 {
            line += &format!(": {} of {}", human::number(self.done as u64), human::count(self.total, &self.unit));
        }
        if self.bytes > 0 {
            line += &format!(", {} of {}", human::bytes(self.bytes_done), human::bytes(self.bytes));
        }
        if self.bytes_done > 0 && self.seconds > 0.0 {
            let rate = self.bytes_done as f64 / self.seconds;
            let left = self.bytes.saturating_sub(self.bytes_done) as f64 / rate;
            line += &format!(", {}/s, {} left", human::bytes(rate as u64), human::duration(left));
        }
        line
    }
}
