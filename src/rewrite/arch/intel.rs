//! Intel GPUs, by the names that follow `intel_gpu_`.

/// One line for each chip that icpx knows: the name in built objects, then its other names.
const CHIPS: &str = "\
pvc 12_60_7
pvc_vg 12_61_7
acm_g10 dg2_g10 12_55_8
acm_g11 dg2_g11 12_56_5
acm_g12 dg2_g12 12_57_0
bmg_g21 20_1_4
bmg_g31 20_2_0
lnl_m 20_4_4
ptl_h 30_0_4
ptl_u 30_1_1
wcl 30_3_0
nvl_s
nvl_u
nvl_p
cri
mtl_u mtl_s arl_s arl_u 12_70_4
mtl_h 12_71_4
arl_h 12_74_4
dg1 12_10_0
tgllp tgl 12_0_0
rkl 12_1_0
adl_s rpl_s 12_2_0
adl_p 12_3_0
adl_n 12_4_0
icllp icl 11_0_0
ehl jsl 11_2_0
skl 9_0_9
kbl 9_1_9
cfl 9_2_9
apl bxt 9_3_0
glk 9_4_0
whl 9_5_0
aml 9_6_0
cml 9_7_0
bdw 8_0_0";

/// The processors that icpx's `--offload-arch` takes beside GPUs.
const CPUS: &str = "skylakeavx512 skylake-avx512 core-avx2 core-avx-i corei7-avx corei7 westmere sandybridge ivybridge \
                    haswell broadwell coffeelake alderlake skylake skx cascadelake icelake-client icelake-server \
                    sapphirerapids graniterapids x86_64";

pub fn is_cpu(name: &str) -> bool {
    CPUS.split(' ').any(|cpu| cpu == name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    CHIPS.split_ascii_whitespace()
}

/// The main name of a known chip.
pub fn chip(name: &str) -> Option<&'static str> {
    CHIPS.lines().find(|line| line.split(' ').any(|other| other == name))?.split(' ').next()
}

/// Whether two SYCL targets are one, as `intel_gpu_dg2_g10` and `intel_gpu_acm_g10` are.
pub fn same_chip(left: &str, right: &str) -> bool {
    let main = |target: &str| chip(target.strip_prefix("intel_gpu_")?);
    left == right || main(left).is_some_and(|name| main(right) == Some(name))
}
