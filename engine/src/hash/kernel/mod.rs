//! SHA-256 compression of several streams at once. One stream cannot be split, but the streams of
//! different files can share the lanes of a core.

#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod sha_ni;

use sha2::block_api::compress256;

pub type State = [u32; 8];
pub type Block = [u8; 64];

/// The leading fraction bits of the `degree`th roots of the first primes, from which the
/// standard takes its constants.
const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let (mut fractions, mut found, mut candidate) = ([0; N], 0, 2u128);
    while found < N {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(degree) <= candidate << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        candidate += 1;
    }
    fractions
}

pub const INITIAL: State = root_fractions(2);

#[cfg(target_arch = "x86_64")]
const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

/// A way to compute SHA-256. All give the same digests.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    /// One stream at a time, through the `sha2` crate.
    Single,
    /// Two interleaved streams on the SHA extensions.
    ShaNiPair,
    /// Sixteen streams in the lanes of AVX-512.
    Avx512,
}

/// A stream's state, and the blocks to add to it.
pub type Lane<'a> = (&'a mut State, &'a [Block]);

impl Kernel {
    pub(crate) fn supported() -> impl Iterator<Item = Self> {
        [Self::Single, Self::ShaNiPair, Self::Avx512].into_iter().filter(|kernel| kernel.is_supported())
    }

    /// Whether this processor has the instructions for it.
    pub fn is_supported(self) -> bool {
        match self {
            Self::Single => true,
            #[cfg(target_arch = "x86_64")]
            Self::ShaNiPair => sha_ni::is_supported(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx512::is_supported(),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Single => 1,
            Self::ShaNiPair => 2,
            Self::Avx512 => 16,
        }
    }

    /// Takes from one lane up to [`Kernel::lanes`], each with as many blocks as the first.
    pub(crate) fn compress(self, lanes: &mut [Lane]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::ShaNiPair => fill_lanes(lanes, sha_ni::compress),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => fill_lanes(lanes, avx512::compress),
            _ => lanes.iter_mut().for_each(|(state, blocks)| compress256(state, blocks)),
        }
    }
}

/// Lanes without a stream repeat the first, and their result is dropped.
#[cfg(target_arch = "x86_64")]
fn fill_lanes<const N: usize>(lanes: &mut [Lane], kernel: fn(&mut [State; N], [&[Block]; N])) {
    assert!(lanes.len() <= N && lanes.iter().all(|(_, blocks)| blocks.len() == lanes[0].1.len()));
    let lane = |n: usize| lanes.get(n).unwrap_or(&lanes[0]);
    let mut states = std::array::from_fn(|n| *lane(n).0);
    kernel(&mut states, std::array::from_fn(|n| lane(n).1));
    lanes.iter_mut().zip(states).for_each(|((state, _), new)| **state = new);
}

/// The digest of `length` bytes, of which all but `tail` are in `state`.
pub fn finish(mut state: State, tail: &[u8], length: u64) -> String {
    let mut padded = [0; 128];
    let end = (tail.len() + 9).next_multiple_of(64);
    padded[..tail.len()].copy_from_slice(tail);
    padded[tail.len()] = 0x80;
    padded[end - 8..end].copy_from_slice(&length.wrapping_mul(8).to_be_bytes());
    compress256(&mut state, padded[..end].as_chunks().0);
    hex::encode(state.map(u32::to_be_bytes).as_flattened())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small enough for Miri, which runs the AVX-512 kernel on any processor.
    #[test]
    fn every_kernel_agrees_with_sha2_at_every_width() {
        let bytes: Vec<u8> = (0..64 * 3 * 16).map(|n| (n % 251) as u8).collect();
        let streams: Vec<&[Block]> = bytes.as_chunks().0.chunks(3).collect();
        for kernel in Kernel::supported() {
            for (width, blocks) in (1..=kernel.lanes()).zip([3, 0, 1, 2].into_iter().cycle()) {
                let mut states: Vec<State> = (0..width as u32).map(|n| INITIAL.map(|word| word ^ n)).collect();
                let mut expected = states.clone();
                expected.iter_mut().zip(&streams).for_each(|(state, stream)| compress256(state, &stream[..blocks]));
                let mut lanes: Vec<Lane> = states.iter_mut().zip(streams.iter().map(|all| &all[..blocks])).collect();
                kernel.compress(&mut lanes);
                assert_eq!(states, expected, "{kernel:?} with {width} lanes");
            }
        }
    }
}
