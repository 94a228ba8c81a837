//! A small sound language model with its config, for tests to spoil.

use serde_json::{Value, json};

use super::support::{Files, Tensor, floats, noise};

#[derive(Clone)]
pub struct Transformer {
    pub config: Value,
    pub tensors: Vec<Tensor>,
}

impl Transformer {
    /// Four layers of width 32, with 4 heads of which 2 have keys, and 80 tokens.
    pub fn dense() -> Self {
        let mut model = Self::without_feed_forward();
        (0..4).for_each(|layer| model.add_feed_forward(&format!("model.layers.{layer}.mlp")));
        model
    }

    /// The same with four experts in each layer.
    pub fn mixture() -> Self {
        let mut model = Self::without_feed_forward().set("num_experts", 4);
        for layer in 0..4 {
            model.add(&format!("model.layers.{layer}.mlp.gate.weight"), &[4, 32]);
            (0..4).for_each(|expert| model.add_feed_forward(&format!("model.layers.{layer}.mlp.experts.{expert}")));
        }
        model
    }

    /// A mixture whose layers each keep `experts` in one tensor.
    pub fn stacked(experts: usize) -> Self {
        let mut model = Self::without_feed_forward().set("num_experts", 4);
        for layer in 0..4 {
            model.add(&format!("model.layers.{layer}.mlp.gate.weight"), &[4, 32]);
            model.add(&format!("model.layers.{layer}.mlp.experts.up_proj"), &[experts, 48, 32]);
            model.add(&format!("model.layers.{layer}.mlp.experts.down_proj"), &[experts, 32, 48]);
        }
        model
    }

    fn without_feed_forward() -> Self {
        let config = json!({
            "architectures": ["LlamaForCausalLM"], "num_hidden_layers": 4, "hidden_size": 32, "intermediate_size": 48,
            "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 80, "tie_word_embeddings": false,
        });
        let mut model = Self { config, tensors: Vec::new() };
        model.add("model.embed_tokens.weight", &[80, 32]);
        model.add("model.norm.weight", &[32]);
        model.add("lm_head.weight", &[80, 32]);
        for layer in 0..4 {
            model.add(&format!("model.layers.{layer}.input_layernorm.weight"), &[32]);
            for (module, rows) in [("q", 32), ("k", 16), ("v", 16), ("o", 32)] {
                model.add(&format!("model.layers.{layer}.self_attn.{module}_proj.weight"), &[rows, 32]);
            }
        }
        model
    }

    fn add_feed_forward(&mut self, module: &str) {
        self.add(&format!("{module}.up_proj.weight"), &[48, 32]);
        self.add(&format!("{module}.down_proj.weight"), &[32, 48]);
    }

    fn add(&mut self, name: &str, shape: &[usize]) {
        let values = noise(shape.iter().product(), self.tensors.len() as u64 + 1);
        self.tensors.push(floats(name, shape, &values.iter().map(|value| value / 50.0).collect::<Vec<_>>()));
    }

    /// With a new tensor, in place of any of that name.
    pub fn with(mut self, name: &str, shape: &[usize]) -> Self {
        let earlier = self.tensors.iter().position(|tensor| tensor.name == name);
        self.add(name, shape);
        earlier.map(|position| self.tensors.swap_remove(position));
        self
    }

    /// Without the tensors whose names have `part`.
    pub fn without(mut self, part: &str) -> Self {
        self.tensors.retain(|tensor| !tensor.name.contains(part));
        self
    }

    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.config[key] = value.into();
        self
    }

    pub fn values(&self, name: &str) -> Vec<f32> {
        let tensor = self.tensors.iter().find(|tensor| tensor.name == name).unwrap();
        tensor.data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
    }

    /// With the values of each tensor whose name has `part` changed.
    pub fn change(mut self, part: &str, change: impl Fn(&mut Vec<f32>)) -> Self {
        for position in 0..self.tensors.len() {
            let Tensor { name, shape, .. } = self.tensors[position].clone();
            if name.contains(part) {
                let mut values = self.values(&name);
                change(&mut values);
                self.tensors[position] = floats(&name, &shape, &values);
            }
        }
        self
    }

    /// In the folder `m`.
    pub fn files(&self) -> Files {
        Files::default().with_model("m", &self.tensors).with("m/config.json", self.config.to_string())
    }
}
