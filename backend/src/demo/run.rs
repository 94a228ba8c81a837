//! A training run whose loss spikes, one of whose layers then blows up, and which ends in NaN.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::Files;
use super::tensors::{self, Dice, Tensor};

const LAYERS: usize = 4;
const WIDTH: usize = 48;
const PARTS: [&str; 4] = ["self_attn.q_proj", "self_attn.o_proj", "mlp.up_proj", "mlp.down_proj"];

const SAVED_STEPS: [u64; 6] = [200, 400, 600, 800, 1000, 1200];
const SPIKE_STEP: u64 = 870;
const BLOWN_UP: &str = "model.layers.2.mlp";

/// Gives the run's folder.
pub fn add(files: &mut Files, folder: &Path) -> Result<PathBuf> {
    let mut dice = Dice(5);
    let names = (0..LAYERS).flat_map(|layer| PARTS.map(|part| format!("model.layers.{layer}.{part}.weight")));
    let mut weights: Vec<(String, Vec<f32>)> = names.map(|name| (name, dice.weights(WIDTH * WIDTH, 0.02))).collect();
    let history: Vec<_> = (1..=120).map(|n| json!({ "step": 10 * n, "loss": loss(10 * n, &mut dice) })).collect();

    for step in SAVED_STEPS {
        for (name, values) in &mut weights {
            let has_blown_up = step > SPIKE_STEP && name.starts_with(BLOWN_UP);
            let moves = dice.weights(values.len(), if has_blown_up { 0.9 } else { 0.8 / step as f32 });
            values.iter_mut().zip(moves).for_each(|(value, moved)| *value += moved);
            if has_blown_up && Some(&step) == SAVED_STEPS.last() {
                values[..3 * WIDTH].fill(f32::NAN);
            }
        }
        let model: Vec<Tensor> =
            weights.iter().map(|(name, values)| Tensor::bf16(name, &[WIDTH, WIDTH], values)).collect();
        let checkpoint = folder.join(format!("checkpoint-{step}"));
        files.put(checkpoint.join("model.safetensors"), &tensors::serialize(&model)?);
        let state = json!({ "global_step": step, "log_history": history[..step as usize / 10] });
        files.put_json(checkpoint.join("trainer_state.json"), &state);
    }
    Ok(folder.to_owned())
}

fn loss(step: u64, dice: &mut Dice) -> f64 {
    let falling = 2.0 + 900.0 / (step as f64 + 150.0) + f64::from(dice.byte()) / 2000.0;
    let spike = step.saturating_sub(SPIKE_STEP) as f64 / 25.0;
    ((falling + spike) * 1000.0).round() / 1000.0
}
