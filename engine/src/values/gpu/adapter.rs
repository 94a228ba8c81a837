//! Picks the graphics adapter, among those that this process is meant to use.

use wgpu::DeviceType;

use crate::error::{Error, Result};
use crate::platform::{bus_ids_from_cuda, has_nvidia_driver};

const NVIDIA: u32 = 0x10de;

const BEST_FIRST: [DeviceType; 5] =
    [DeviceType::DiscreteGpu, DeviceType::IntegratedGpu, DeviceType::VirtualGpu, DeviceType::Other, DeviceType::Cpu];

const USUAL_ADVICE: &str =
    "Run on a node that has one, or install a Vulkan driver (mesa-vulkan-drivers has a software one)";
const NVIDIA_ADVICE: &str = "An NVIDIA card is here, but not its Vulkan driver. Install the driver's graphics part \
    (nvidia-vulkan-icd on Debian, libnvidia-gl-<version> on Ubuntu) and libvulkan1; in a container, set \
    NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility";
const HIDDEN_ADVICE: &str = "CUDA_VISIBLE_DEVICES names none of this machine's cards. Ask the scheduler for one";

pub fn best() -> Result<wgpu::Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = futures::executor::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    let (cards, others): (Vec<_>, Vec<_>) = adapters.into_iter().partition(|it| it.get_info().vendor == NVIDIA);
    let bus_ids: Vec<String> = cards.iter().map(|card| card.get_info().device_pci_bus_id).collect();
    let named = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    let is_in_job = crate::system::variable("SLURM_JOB_ID").is_some();
    let card = first_visible(&bus_ids, named.as_deref(), is_in_job, bus_ids_from_cuda);
    let card = card.map(|position| cards[position].clone());

    let trouble = match (&card, cards.is_empty()) {
        (None, false) => Some(HIDDEN_ADVICE),
        (None, true) if has_nvidia_driver() => Some(NVIDIA_ADVICE),
        _ => None,
    };
    let rank = |adapter: &wgpu::Adapter| BEST_FIRST.iter().position(|kind| *kind == adapter.get_info().device_type);
    let best = card.into_iter().chain(others).min_by_key(rank);
    let best = best.ok_or_else(|| Error::NoGpu(trouble.unwrap_or(USUAL_ADVICE).to_owned()))?;
    if let Some(trouble) = trouble.filter(|_| best.get_info().device_type == DeviceType::Cpu) {
        tracing::warn!("{trouble}");
    }
    Ok(best)
}

/// Which of the NVIDIA cards with these `bus_ids` to use. Vulkan shows them all, also those that a scheduler
/// has given to others. Only the CUDA driver knows which cards the value of `CUDA_VISIBLE_DEVICES` has `named`.
fn first_visible(
    bus_ids: &[String],
    named: Option<&str>,
    is_in_job: bool,
    ask_cuda: impl Fn() -> Option<Vec<String>>,
) -> Option<usize> {
    if bus_ids.is_empty() {
        return None;
    }
    // Slurm unsets the variable when it grants no GPU. Anywhere else, unset means all of them.
    let Some(named) = named else { return (!is_in_job).then_some(0) };
    let position_of =
        |visible: &String| bus_ids.iter().position(|id| numbers(id).is_some() && numbers(id) == numbers(visible));
    match (ask_cuda(), bus_ids) {
        (Some(visible), [only]) if only.is_empty() => (!visible.is_empty()).then_some(0),
        (Some(visible), _) => visible.iter().find_map(position_of),
        // Without an answer, a card is certain only if there is no other.
        (None, [_]) => (!matches!(named.trim(), "" | "-1" | "NoDevFiles")).then_some(0),
        (None, _) => None,
    }
}

/// The parts of `domain:bus:device.function`, which drivers spell with different widths and letter cases.
fn numbers(bus_id: &str) -> Option<Vec<u32>> {
    bus_id.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_card_that_cuda_shows_is_used() {
        let cards = ["0000:1b:00.0", "0000:9a:00.0"].map(str::to_owned);
        let second = || Some(vec!["00000000:9A:00.0".to_owned()]);
        assert_eq!(first_visible(&cards, None, false, second), Some(0));
        assert_eq!(first_visible(&cards, Some("1"), false, second), Some(1));
        assert_eq!([None, Some("1")].map(|named| first_visible(&cards, named, true, second)), [None, Some(1)]);
        assert_eq!(first_visible(&cards, Some(""), false, || Some(Vec::new())), None);
        assert_eq!(first_visible(&cards, Some("1"), false, || None), None);
        assert_eq!(
            [Some("0"), Some("")].map(|named| first_visible(&cards[..1], named, false, || None)),
            [Some(0), None]
        );
    }
}
