//! What each task asks Slurm for, unless the user has asked for it in some way of their own.

use std::num::NonZeroUsize;

use crate::config::Config;
use crate::system::variable;

/// In megabytes. Without `--mem`, a task may reserve all of its node's memory.
const BASE_MEMORY: usize = 512;
const MEMORY_FOR_EACH_CPU: usize = 256;
const MEMORY_FOR_GPU_DRIVER: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resources {
    cpus: Option<NonZeroUsize>,
    megabytes: Option<usize>,
    needs_gpu: bool,
}

impl Resources {
    /// `asked` has the user's own options for `sbatch`.
    pub fn new(config: &Config, uses_gpu: bool, asked: &[String]) -> Self {
        let has_option = |start: &str| asked.iter().any(|option| option.starts_with(start));
        let has_variable = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
        let asks_for_gpu = has_option("--gpus")
            || has_option("-G")
            || asked.iter().any(|option| option.contains("gpu") && option.starts_with("--gres"))
            || has_variable(&["SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GRES"]);
        // Slurm refuses two ways of asking for memory, and a whole node has as many CPUs as it happens to have.
        let asks_for_memory = ["--mem=", "--mem-per-", "--exclusive"].into_iter().any(has_option)
            || asked.iter().any(|option| option == "--mem")
            || has_variable(&["SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"]);

        let cpus = config.threads.map(usize::from).or_else(|| cpus_asked_for(asked)).unwrap_or(1);
        let megabytes = BASE_MEMORY + cpus * MEMORY_FOR_EACH_CPU + if uses_gpu { MEMORY_FOR_GPU_DRIVER } else { 0 };
        Self {
            cpus: config.threads,
            megabytes: (!asks_for_memory).then_some(megabytes),
            needs_gpu: uses_gpu && !asks_for_gpu,
        }
    }

    /// A site that does not schedule memory may not have told Slurm how much its nodes have, and then
    /// any `--mem` is too much.
    pub fn within(self, node_megabytes: Option<usize>) -> Self {
        Self { megabytes: self.megabytes.filter(|&needed| node_megabytes.is_none_or(|most| needed <= most)), ..self }
    }

    pub fn options(self) -> Vec<String> {
        let cpus = self.cpus.map(|cpus| format!("--cpus-per-task={cpus}"));
        let memory = self.megabytes.map(|megabytes| format!("--mem={megabytes}M"));
        let gpu = self.needs_gpu.then(|| "--gpus=1".to_owned());
        [cpus, memory, gpu].into_iter().flatten().collect()
    }
}

/// The number may be part of its option, or the next one.
fn cpus_asked_for(asked: &[String]) -> Option<usize> {
    let number = |(n, option): (usize, &String)| {
        let rest = option.strip_prefix("--cpus-per-task").or_else(|| option.strip_prefix("-c"))?;
        if rest.is_empty() { asked.get(n + 1)?.parse().ok() } else { rest.trim_start_matches('=').parse().ok() }
    };
    asked.iter().enumerate().rev().find_map(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(uses_gpu: bool, asked: &[&str]) -> String {
        let asked: Vec<String> = asked.iter().map(|&option| option.to_owned()).collect();
        Resources::new(&Config::new("state"), uses_gpu, &asked).options().join(" ")
    }

    #[test]
    fn the_user_has_the_last_word() {
        assert_eq!(options(false, &[]), "--mem=768M");
        assert_eq!(options(false, &["-c", "8"]), "--mem=2560M");
        assert_eq!(options(true, &["--cpus-per-task=2"]), "--mem=3072M --gpus=1");
        assert_eq!(options(true, &["--mem-per-cpu=1G", "--gres=gpu:h100:1"]), "");
    }
}
