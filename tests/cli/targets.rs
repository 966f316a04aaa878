//! Where targets come from when nobody names them.

use crate::support::{Run, Sandbox};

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
fn a_typo_in_a_variable_names_the_variable() {
    let sandbox = Sandbox::new();
    for name in ["SPLITCC_ARCH", "GPU_TARGETS"] {
        sandbox
            .run(&format!("{name}=gxf942 splitcc --dry-run hipcc -c k.hip"))
            .refused(&format!("{name}: .*did you mean `gfx942`"));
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
