//! Any bytes as the manifest of our own format, with every map in it built and validated.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = isoshard_checkpoint::formats::check_manifest(bytes);
});
