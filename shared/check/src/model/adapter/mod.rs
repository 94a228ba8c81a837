//! A PEFT adapter, read as PEFT reads it: what its config asks for, and what each of its tensors is for.

mod config;
mod contents;
mod patterns;
mod selection;

pub use config::{AdapterConfig, Method};
pub use contents::{Contents, Lora};

use crate::human;

/// `name`, and all that follows each of its dots. PEFT matches the entries of its lists against these.
fn endings(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(name.match_indices('.').map(|(dot, _)| &name[dot + 1..]))
}

fn not_understood(setting: &str, expression: &str) -> String {
    format!("the {setting} {:?} is not understood", human::clip(expression, 200))
}
