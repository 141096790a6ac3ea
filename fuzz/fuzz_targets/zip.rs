//! Any bytes as a file of `torch.save`, in either container. Each view must lie within its blob.

#![no_main]

use std::sync::Arc;

use isoshard_checkpoint::io::Storage;
use isoshard_checkpoint::model::Role;
use isoshard_checkpoint::torch;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // With zeros for checksums, which PyTorch can write too, changes to the pickle are parsed.
    let mut unchecked = bytes.to_vec();
    for (at, header) in bytes.windows(20).enumerate() {
        if header.starts_with(b"PK\x01\x02") {
            unchecked[at + 16..at + 20].fill(0);
        }
    }
    for bytes in [bytes.to_vec(), unchecked] {
        let (mut storage, mut entries, len) = (Storage::default(), Vec::new(), bytes.len() as u64);
        let (file, _) = storage.add_memory("input", len, Arc::new(bytes));
        let _ = torch::read(&mut storage, file, 0..len)
            .and_then(|saved| saved.take_tensors("", &Role::Weight, &mut entries));
        for entry in entries {
            entry.layout.stored().unwrap().check(&storage, entry.dtype).unwrap();
        }
    }
});
