//! Whether a model's output head is tied to its embedding, and so may be saved only once.

use foldhash::HashMap;

use super::{Checkpoint, Config, TensorRef};
use crate::ids::Side;
use crate::name::family;

const HEADS: [&str; 4] = ["lm_head.weight", "output.weight", "head.weight", "embed_out.weight"];
const EMBEDDINGS: [&str; 8] = [
    "embed_tokens.weight",
    "wte.weight",
    "token_embd.weight",
    "tok_embeddings.weight",
    "word_embeddings.weight",
    "embed_in.weight",
    "embed.weight",
    "shared.weight",
];

pub fn is_head(name: &str) -> bool {
    is_outside_layers_and_named(name, &HEADS)
}

pub fn is_embedding(name: &str) -> bool {
    is_outside_layers_and_named(name, &EMBEDDINGS)
}

fn is_outside_layers_and_named(name: &str, endings: &[&str]) -> bool {
    let is_whole_segment = |before: &str| before.is_empty() || before.ends_with(['.', '/', ':']);
    endings.iter().any(|ending| name.strip_suffix(ending).is_some_and(is_whole_segment))
        && family::layer(name).is_none()
}

/// What a config says of `tie_word_embeddings`.
#[derive(Clone, Debug, PartialEq)]
pub enum Tie {
    Tied,
    Untied,
    /// Transformers leaves out the setting where it is the architecture's default.
    Unstated,
    /// The config is there but cannot be read, for this reason.
    Unknown(String),
}

impl Tie {
    pub fn of_config(config: &Config) -> Self {
        let settings = match &config.settings {
            Ok(settings) => settings,
            Err(why) => return Self::Unknown(format!("{}: {why}", config.name)),
        };
        let stated = |part: &serde_json::Value| part["tie_word_embeddings"].as_bool();
        match stated(settings).or(stated(&settings["text_config"])) {
            Some(true) => Self::Tied,
            Some(false) => Self::Untied,
            None => Self::Unstated,
        }
    }

    /// Why equal values would not prove that a model with this tie can do without a copy.
    pub fn doubt(&self) -> Option<String> {
        let Self::Unknown(why) = self else { return None };
        Some(format!("only one side has it, and whether the other ties it is unknown: {why}"))
    }
}

/// The tie of each model that has a config, by its side and position.
#[derive(Clone, Default)]
pub struct Ties(HashMap<(Side, usize), Tie>);

impl Ties {
    pub fn of_sides(sides: [&Checkpoint; 2]) -> Self {
        let mut ties = Self::default();
        for (side, checkpoint) in Side::BOTH.into_iter().zip(sides) {
            for (position, model) in checkpoint.models().iter().enumerate() {
                if let Some(config) = checkpoint.configs.beside(model.files[0]) {
                    ties.0.insert((side, position), Tie::of_config(config));
                }
            }
        }
        ties
    }

    /// That of the model which holds `tensor`.
    pub fn of(&self, tensor: TensorRef) -> &Tie {
        self.0.get(&(tensor.id.side, tensor.model())).unwrap_or(&Tie::Unstated)
    }
}
