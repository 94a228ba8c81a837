//! Shares files out among threads, and picks the kernel for them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;
use std::time::Instant;

use super::kernel::{self, Block, Kernel, Lane};

/// Opening a file costs about as much as hashing this many bytes.
const OPENING_BYTES: u64 = 32 << 10;

/// Splits the positions of `sizes` into `bins` of about equal bytes, each with its largest first.
pub fn balance(sizes: &[u64], bins: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..sizes.len()).collect();
    order.sort_by_key(|&n| Reverse(sizes[n]));
    let mut shares = vec![Vec::new(); bins.min(sizes.len())];
    let mut loads: BinaryHeap<_> = (0..shares.len()).map(|bin| Reverse((0u64, bin))).collect();
    for n in order {
        let Some(mut lightest) = loads.peek_mut() else { break };
        let Reverse((load, bin)) = &mut *lightest;
        *load = load.saturating_add(sizes[n]).saturating_add(OPENING_BYTES);
        shares[*bin].push(n);
    }
    shares
}

/// The kernels to choose from, with the seconds that each takes for a step of all its lanes.
pub struct KernelSpeeds(Vec<(Kernel, f64)>);

impl KernelSpeeds {
    pub fn only(kernel: Kernel) -> Self {
        Self(vec![(kernel, 1.0)])
    }

    /// Times each kernel, for under a millisecond in all: their ranking differs from one
    /// processor to the next.
    pub fn measure() -> Self {
        let blocks: Vec<Block> = vec![[0x5a; 64]; 128];
        let time = |kernel: Kernel| {
            let mut states = vec![kernel::INITIAL; kernel.lanes()];
            let mut lanes: Vec<Lane> = states.iter_mut().map(|state| (state, &blocks[..])).collect();
            let started = Instant::now();
            kernel.compress(black_box(&mut lanes));
            started.elapsed().as_secs_f64()
        };
        // Lanes must win clearly, to pay for the extra open files.
        let handicap = |kernel| if kernel == Kernel::Single { 1.0 } else { 1.1 };
        let best_of_five = |kernel| (0..5).map(|_| time(kernel)).fold(f64::MAX, f64::min);
        Self(Kernel::supported().map(|kernel| (kernel, best_of_five(kernel) * handicap(kernel))).collect())
    }

    /// The kernel that gets most done with this many streams. A lane is far slower than a whole
    /// core, so a kernel whose lanes would be mostly empty loses.
    pub fn best(&self, streams: usize) -> Kernel {
        let rate = |&(kernel, seconds): &(Kernel, f64)| streams.min(kernel.lanes()) as f64 / seconds;
        self.0.iter().max_by(|a, b| rate(a).total_cmp(&rate(b))).map_or(Kernel::Single, |&(kernel, _)| kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_gets_a_bin_to_itself() {
        assert_eq!(balance(&[1 << 20, 1 << 30, 2 << 20, 0], 2), [vec![1], vec![2, 0, 3]]);
        assert_eq!(balance(&[0; 4], 2), [[0, 2], [1, 3]]);
        assert_eq!(balance(&[5], 8), [[0]]);
    }

    #[test]
    fn lanes_are_used_only_when_enough_of_them_are_full() {
        let ice_lake = KernelSpeeds(vec![(Kernel::Single, 1.0), (Kernel::ShaNiPair, 2.2), (Kernel::Avx512, 6.3)]);
        let chosen = [1, 2, 6, 7, 40].map(|streams| ice_lake.best(streams));
        assert_eq!(chosen, [Kernel::Single, Kernel::Single, Kernel::Single, Kernel::Avx512, Kernel::Avx512]);
    }
}
