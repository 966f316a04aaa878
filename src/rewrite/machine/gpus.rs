//! This machine's AMD GPUs, from the kernel's KFD topology.

use std::ffi::OsStr;
use std::path::Path;

use super::site::Site;
use crate::rewrite::arch::{AmdTarget, Target};

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";
/// Names a file of chips, which ROCm prefers to the hardware.
const LIST: &str = "ROCM_TARGET_LST";
/// The kernel's HSA_CAP_SRAM_EDCSUPPORTED, in a node's `capability`.
const SRAM_ECC: u64 = 0x0400_0000;

/// Each kind of GPU once, with the modes that it runs in, as ROCm's own tools would see it.
pub fn find(site: Site) -> Vec<Target> {
    let listed = site.variables.get(LIST).and_then(|path| read_list(path.as_ref(), site));
    let mut gpus = listed.unwrap_or_else(|| in_topology(site));
    gpus.sort();
    gpus.dedup();
    gpus
}

/// What hipcc will build for when it is given no target. Its enumerator prefers a `target.lst` beside itself
/// to the hardware.
pub fn for_hipcc(hipcc: Option<&Path>, site: Site) -> Vec<Target> {
    let beside = hipcc
        .into_iter()
        .flat_map(|hipcc| [Some(site.path(hipcc)), site.machine.real_path(&site.path(hipcc))])
        .flatten();
    let in_rocm = |prefix: &OsStr| Path::new(prefix).join("bin/hipcc");
    let mut hipccs = site
        .variables
        .get("ROCM_PATH")
        .map(in_rocm)
        .into_iter()
        .chain(beside)
        .chain([in_rocm("/opt/rocm".as_ref())]);
    let enumerator = hipccs
        .find_map(|hipcc| site.machine.real_path(&site.path(hipcc.with_file_name("rocm_agent_enumerator"))));
    let own_list = enumerator
        .filter(|_| site.variables.get(LIST).is_none())
        .map(|path| path.with_file_name("target.lst"));
    own_list.and_then(|path| read_list(&path, site)).unwrap_or_else(|| find(site))
}

/// As `rocm_agent_enumerator` does, this takes only a chip that starts its line, so `#` makes a comment.
fn read_list(path: &Path, site: Site) -> Option<Vec<Target>> {
    let chip = |line: &str| {
        let digits = line.strip_prefix("gfx")?.chars().take_while(char::is_ascii_hexdigit).count();
        Target::parse(&line[.."gfx".len() + digits]).ok()
    };
    let mut gpus = Vec::new();
    crate::rewrite::arch::extend_unique(&mut gpus, site.read_text(path)?.lines().filter_map(chip)).ok()?;
    Some(gpus).filter(|gpus| !gpus.is_empty())
}

fn in_topology(site: Site) -> Vec<Target> {
    let topology = site.path(site.variables.get("SPLITCC_KFD_TOPOLOGY").unwrap_or(TOPOLOGY.as_ref()));
    site.machine.list(&topology.join("nodes")).iter().filter_map(|node| gpu(node, site)).collect()
}

fn gpu(node: &Path, site: Site) -> Option<Target> {
    // A container can list GPUs whose properties it may not read. They are not its own.
    let properties = site.read_text(node.join("properties"))?;
    let property = |name: &str| {
        let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
        pairs.find(|pair| pair.0 == name)?.1.trim().parse::<u64>().ok()
    };
    // 90010 is gfx90a. A CPU's node has 0.
    let version = property("gfx_target_version").filter(|&version| version > 0)?;
    let [major, minor, stepping] =
        overridden_version(node, site).unwrap_or([version / 10000, version / 100 % 100, version % 100]);
    let mut gpu = AmdTarget::parse(&format!("gfx{major}{minor:x}{stepping:x}")).ok()?;
    let sramecc = property("capability").is_some_and(|bits| bits & SRAM_ECC != 0);
    gpu.modes =
        [gpu.has_mode(0).then_some(sramecc), gpu.has_mode(1).then_some(site.variables.is_on("HSA_XNACK"))];
    Some(Target::Amd(gpu))
}

/// The runtime treats a GPU as 10.3.0, which is gfx1030, if the variable for its node or for all says so.
fn overridden_version(node: &Path, site: Site) -> Option<[u64; 3]> {
    const NAME: &str = "HSA_OVERRIDE_GFX_VERSION";
    let own = site.variables.text(&format!("{NAME}_{}", node.file_name()?.display()));
    let text = own.or_else(|| site.variables.text(NAME))?;
    text.trim().split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>()?.try_into().ok()
}
