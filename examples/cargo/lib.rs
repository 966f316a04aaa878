//! Holds the kernel that `build.rs` compiles.
