//! Where targets come from when nobody names them.

use crate::support::{Run, Sandbox, assert_matches};

fn targets(sandbox: &Sandbox, variables: &str, options: &str, flags: &str) -> String {
    let json = sandbox
        .run(&format!("{variables} splitcc explain --json {options} clang++ -O3 {flags} -c k.hip"))
        .ok()
        .json();
    serde_json::from_value::<Vec<String>>(json["targets"].clone()).unwrap().join(" ")
}

#[test]
fn the_machines_gpus_are_read_from_the_topology() {
    let sandbox = Sandbox::new();
    sandbox.gpus(&[(90010, 0x0400_0000), (100306, 0), (90010, 0), (110501, 0)]);
    sandbox
        .write("kfd/nodes/9/properties", "gfx_target_version 18446744073709551615\n")
        .write("kfd/nodes/10/name", "");
    let all = "gfx1036 gfx1151 gfx90a";
    assert_eq!(targets(&sandbox, "", "", ""), all);
    assert_eq!(targets(&sandbox, "", "", "--offload-arch=native"), all);
    assert_eq!(targets(&sandbox, "GPU_TARGETS=native", "", ""), all);
    assert_eq!(targets(&sandbox, "", "--arch native", "--offload-arch=gfx906"), all);
    assert_eq!(targets(&sandbox, "", "", "--offload-arch=gfx906"), "gfx906");
    sandbox.write("splitcc.toml", "arch.exclude = 'gfx1036'");
    assert_eq!(targets(&sandbox, "", "", ""), "gfx1151 gfx90a");
}

#[test]
fn each_source_outranks_those_before_it() {
    let sandbox = Sandbox::new();
    sandbox.gpus(&[(90000, 0)]);
    let mut variables = String::new();
    for (name, chip) in [
        ("HCC_AMDGPU_TARGET", "gfx902"),
        ("PYTORCH_ROCM_ARCH", "gfx904"),
        ("AMDGPU_TARGETS", "gfx906"),
        ("GPU_TARGETS", "gfx908"),
    ] {
        assert_ne!(targets(&sandbox, &format!("{variables} {name}=sm_80"), "", ""), "sm_80");
        variables += &format!(" {name}={chip}");
        assert_eq!(targets(&sandbox, &variables, "", ""), chip);
    }
    let command = "--offload-arch=gfx909";
    assert_eq!(targets(&sandbox, &variables, "", command), "gfx909");
    assert_eq!(targets(&sandbox, &variables, "--build-arch gfx90a", command), "gfx90a");
    sandbox.write("splitcc.toml", "arch.targets = 'gfx90c'");
    assert_eq!(targets(&sandbox, "SPLITCC_ARCH=", "--build-arch gfx90a", command), "gfx90c");
    assert_eq!(targets(&sandbox, "SPLITCC_ARCH=gfx942", "", command), "gfx942");
    assert_eq!(
        targets(&sandbox, "SPLITCC_ARCH=gfx942", "--arch gfx950 --arch gfx1010", command),
        "gfx950 gfx1010"
    );
}

#[test]
fn only_splitccs_own_variable_is_checked() {
    let sandbox = Sandbox::new();
    let run = |name: &str| sandbox.run(&format!("{name}=gxf942 splitcc --dry-run hipcc -c k.hip"));
    run("SPLITCC_ARCH").refused("SPLITCC_ARCH: .*did you mean `gfx942`");
    let outcome = run("GPU_TARGETS").ok();
    assert_eq!(outcome.stdout, "hipcc -c k.hip\n");
    assert_matches(&outcome.stderr, r"GPU_TARGETS=.*did you mean `gfx942`.*\[no-arch\]");
}

#[test]
fn gpus_are_seen_as_rocm_is_told_to_see_them() {
    let sandbox = Sandbox::new();
    assert_eq!(targets(&sandbox, "HSA_OVERRIDE_GFX_VERSION=10.3.0", "", ""), "");
    sandbox.gpus(&[(100306, 0), (110003, 0)]).write("list", "gfx000\r\ngfx942\r\n");
    for (variables, wanted) in [
        ("HSA_OVERRIDE_GFX_VERSION=9.0.10", "gfx90a"),
        ("HSA_OVERRIDE_GFX_VERSION_2=11.0.0", "gfx1036 gfx1100"),
        ("HSA_OVERRIDE_GFX_VERSION=10.3.0 HSA_OVERRIDE_GFX_VERSION_2=11.0.0", "gfx1030 gfx1100"),
        ("HSA_OVERRIDE_GFX_VERSION=10.3", "gfx1036 gfx1103"),
        ("ROCM_TARGET_LST=list", "gfx942"),
        ("ROCM_TARGET_LST=gone", "gfx1036 gfx1103"),
    ] {
        assert_eq!(targets(&sandbox, variables, "", ""), wanted, "{variables}");
    }
}

#[test]
fn what_cmake_was_given_replaces_only_a_default() {
    let sandbox = Sandbox::new();
    let plan = |own: &str| {
        let options = "--asked-arch=gfx1100,gfx942 --default-arch=gfx906";
        let outcome = sandbox.run(&format!("splitcc --dry-run {options} clang++ -O3 -c k.hip {own}")).ok();
        let chips: Vec<&str> = outcome
            .stdout
            .split_whitespace()
            .filter_map(|word| word.strip_prefix("--offload-arch="))
            .collect();
        [chips, outcome.warnings()].concat().join(" ")
    };
    assert_eq!(plan(""), "gfx1100 gfx942");
    assert_eq!(plan("--offload-arch=gfx906"), "gfx1100 gfx942");
    assert_eq!(plan("--offload-arch=gfx942:xnack+"), "gfx942:xnack+");
    assert_eq!(plan("--offload-arch=gfx90a"), "gfx90a target-conflict");
    sandbox.write("splitcc.toml", "arch.targets = 'gfx1100'");
    assert_eq!(plan("--offload-arch=gfx1100,gfx942"), "gfx1100 target-conflict");
    sandbox.write("splitcc.toml", "[[arch.overrides]]\nsources = '*.hip'\ntargets = 'gfx1100'");
    assert_eq!(plan("--offload-arch=gfx1100,gfx942"), "gfx1100");
}

#[test]
fn an_unknown_intel_chip_stays_a_gpu() {
    let sandbox = Sandbox::new();
    for (chip, wanted) in [("nvl_s", "intel_gpu_nvl_s"), ("skylake", "spir64_x86_64")] {
        let line =
            format!("splitcc explain --json icpx -fsycl --offload-new-driver --offload-arch={chip} -c a.cpp");
        assert_eq!(sandbox.run(&line).ok().json()["targets"][0], wanted);
    }
}

#[test]
fn hipcc_gets_only_valid_names_even_where_the_policy_has_no_say() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.dry("splitcc hipcc '--offload-arch=gfx908;gfx90a' -fgpu-rdc"),
        "hipcc --offload-arch=gfx908 --offload-arch=gfx90a -fgpu-rdc"
    );
    sandbox.run("splitcc --dry-run hipcc '--amdgpu-target=$(true)' a.o").refused("not a GPU target");
}
