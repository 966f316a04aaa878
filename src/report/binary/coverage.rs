//! Whether a unit's images can run on a GPU, by the runtimes' rules.

use super::found::{Image, State};
use crate::rewrite::arch::{AmdTarget, Target, amd};

pub fn runs_on(images: &[Image], gpu: &Target) -> bool {
    if let Some(gpu) = gpu.amd() {
        return devices(gpu)
            .iter()
            .all(|device| choice(images, device).is_some_and(|image| image.state == State::Code));
    }
    let code = images.iter().filter(|image| image.state == State::Code);
    let code: Vec<Target> = code.filter_map(|image| Target::parse(&image.target).ok()).collect();
    // SPIR-V is compiled for whichever Intel device is there.
    let has_spirv = code.iter().any(|image| matches!(image, Target::Sycl(name) if name == "spir64"));
    code.iter().any(|image| gpu.names(image)) || (has_spirv && gpu.is_spir())
}

/// Every real device that a name may stand for: a generic target's members, in each mode left open.
fn devices(gpu: AmdTarget) -> Vec<AmdTarget> {
    let member = |chip: &str| AmdTarget { processor: chip.to_owned(), modes: gpu.modes };
    let mut devices: Vec<AmdTarget> = amd::members(&gpu.processor).map(member).collect();
    if devices.is_empty() {
        devices.push(gpu);
    }
    for mode in 0..amd::MODES.len() {
        let spell_out =
            |device: AmdTarget| if device.has_mode(mode) { device.both_ways(mode) } else { vec![device] };
        devices = devices.into_iter().flat_map(spell_out).collect();
    }
    devices
}

/// The image that the runtime loads: the chip's own, else a generic one, else SPIR-V. It does not look
/// inside first, and does not try another.
fn choice<'a>(images: &'a [Image], device: &AmdTarget) -> Option<&'a Image> {
    let rank = |image: &Image| {
        let target = Target::parse(&image.target).ok()?.amd().filter(|target| target.modes_allow(device))?;
        let is_generic = amd::members(&target.processor).any(|member| member == device.processor);
        [target.processor == device.processor, is_generic, target.processor == amd::PORTABLE]
            .iter()
            .position(|&fits| fits)
    };
    // Between equals the worse counts, since either may be chosen.
    let ranked =
        images.iter().filter_map(|image| Some(((rank(image)?, std::cmp::Reverse(image.state)), image)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, image)| image)
}
