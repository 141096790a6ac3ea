//! Any bytes as a pickle, and as DCP's index. What is read and then written must be read again.

#![no_main]

use isoshard_checkpoint::{ErrorKind, formats, pickle};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = formats::check_index(bytes);
    if let Ok(written) = pickle::read(bytes).and_then(|value| pickle::write(&value)) {
        // Protocol 2 spells some values with more nesting, which may then exceed a limit.
        let error = pickle::read(&written).err();
        assert!(error.as_ref().is_none_or(|it| it.kind() == ErrorKind::Unsupported), "{error:?}");
    }
});
