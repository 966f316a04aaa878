//! This machine's AMD GPUs, from the kernel's KFD topology.

use super::Site;
use crate::arch::{AmdTarget, Target};

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";
/// The kernel's HSA_CAP_SRAM_EDCSUPPORTED, in a node's `capability`.
const SRAM_ECC: u64 = 0x0400_0000;

/// Each kind of GPU once, with the modes that it runs in.
pub fn find(site: Site) -> Vec<Target> {
    let topology = site.path(site.variables.get("SPLITCC_KFD_TOPOLOGY").unwrap_or(TOPOLOGY.as_ref()));
    let nodes = site.machine.list(&topology.join("nodes"));
    // A container can list GPUs whose properties it may not read. They are not its own.
    let properties = nodes.iter().filter_map(|node| site.read_text(node.join("properties")));
    let xnack = site.variables.is_on("HSA_XNACK");
    let mut gpus: Vec<Target> = properties.filter_map(|text| gpu(&text, xnack)).collect();
    gpus.sort();
    gpus.dedup();
    gpus
}

fn gpu(properties: &str, xnack: bool) -> Option<Target> {
    let property = |name: &str| {
        let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
        pairs.find(|pair| pair.0 == name)?.1.trim().parse::<u64>().ok()
    };
    // 90010 is gfx90a. A CPU's node has 0, which makes no valid name.
    let version = property("gfx_target_version")?;
    let mut gpu =
        AmdTarget::parse(&format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100))
            .ok()?;
    let sramecc = property("capability").is_some_and(|bits| bits & SRAM_ECC != 0);
    gpu.modes = [gpu.has_mode(0).then_some(sramecc), gpu.has_mode(1).then_some(xnack)];
    Some(Target::Amd(gpu))
}
