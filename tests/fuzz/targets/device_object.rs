#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| splitcc::fuzz::device_object(input));
