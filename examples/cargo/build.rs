fn main() {
    println!("cargo::rerun-if-changed=../hip/any_above.cpp");
    cc::Build::new().cpp(true).compiler("hipcc").file("../hip/any_above.cpp").compile("kernels");
}
