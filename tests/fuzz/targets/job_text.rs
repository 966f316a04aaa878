#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| splitcc::fuzz::job_text(input));
