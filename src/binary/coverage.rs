//! Whether a unit's images can run on a GPU, by the runtimes' rules.

use super::Image;
use crate::arch::{AmdTarget, Target, amd};

pub fn runs_on(images: &[Image], gpu: &Target) -> bool {
    let code = images.iter().filter(|image| !image.is_empty);
    let code: Vec<Target> = code.filter_map(|image| Target::parse(&image.target).ok()).collect();
    if let Some(gpu) = gpu.amd() {
        let code: Vec<AmdTarget> = code.iter().filter_map(Target::amd).collect();
        return devices(gpu).iter().all(|device| code.iter().any(|image| amd_runs_on(image, device)));
    }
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

fn amd_runs_on(image: &AmdTarget, device: &AmdTarget) -> bool {
    let fits_chip = image.processor == device.processor
        || image.processor == amd::PORTABLE
        || amd::members(&image.processor).any(|member| member == device.processor);
    fits_chip && image.modes_allow(device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtimes_rules() {
        for (held, gpu, wanted) in [
            ("gfx1100", "gfx1100", true),
            ("gfx1100", "gfx1101", false),
            ("gfx11-generic", "gfx1151", true),
            ("gfx11-generic", "gfx1170", false),
            ("gfx9-generic", "gfx90a", false),
            ("gfx9-generic", "gfx906:sramecc+:xnack-", true),
            ("gfx1200", "gfx12-generic", false),
            ("gfx1200 gfx1201", "gfx12-generic", true),
            ("gfx90a", "gfx90a:xnack+", true),
            ("gfx90a:xnack-", "gfx90a:xnack+", false),
            ("gfx90a:xnack+", "gfx90a:sramecc-:xnack+", true),
            ("gfx90a:xnack+", "gfx90a", false),
            ("gfx90a:xnack+ gfx90a:xnack-", "gfx90a", true),
            ("amdgcnspirv", "gfx1201", true),
            ("amd_gpu_gfx1030", "gfx1030", true),
            ("spir64", "intel_gpu_pvc", true),
            ("spir64", "gfx1030", false),
            ("intel_gpu_acm_g10", "intel_gpu_dg2_g10", true),
            ("spir64_x86_64", "intel_gpu_pvc", false),
            ("spir64_x86_64", "spir64", false),
        ] {
            let image = |target: &str| Image { target: target.to_owned(), is_empty: false };
            let images: Vec<Image> = held.split(' ').map(image).collect();
            assert_eq!(runs_on(&images, &Target::parse(gpu).unwrap()), wanted, "{held} on {gpu}");
        }
    }
}
