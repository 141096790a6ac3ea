//! Checkpoints that are incomplete or damaged, and what `verify` says of them.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Asserts that `ckpt` is neither converted nor verified, and that the messages have `words`.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, words: &[&str]) {
    sandbox.refuses("convert ckpt out.safetensors --to safetensors --with-optimizer", 1, words);
    sandbox.refuses("convert ckpt out --to isoshard", 1, words);
    let (code, output, _) = sandbox.run("verify ckpt --data --json");
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!((code, &report["valid"]), (Some(1), &json!(false)), "{report}");
    assert!(words.iter().all(|word| report["error"].as_str().unwrap().contains(word)), "{report}");
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

/// Fixtures with several files, and how the names of those end.
const SHARDED: [(&str, &str); 8] = [
    ("ds_zero2_fp32", "optim_states.pt"),
    ("ds_zero3_fp32", "optim_states.pt"),
    ("ds_autotp_gqa", "optim_states.pt"),
    ("dcp_fsdp2", ".distcp"),
    ("dtensor_per_rank", ".pt"),
    ("hf_sharded", ".safetensors"),
    ("llama_consolidated", ".pth"),
    ("megatron_tp", ".pt"),
];

#[test]
fn a_missing_or_truncated_file_is_named() {
    for (name, ending) in SHARDED {
        let sandbox = Sandbox::with_fixture(name);
        let files = sandbox.files("ckpt", ending);
        for file in [&files[0], &files[files.len() - 1]] {
            let bytes = fs::read(sandbox.path(file)).unwrap();
            fs::write(sandbox.path(file), &bytes[..bytes.len() - 40]).unwrap();
            assert_refused(&sandbox, &[file_name(file)]);
            fs::remove_file(sandbox.path(file)).unwrap();
            assert_refused(&sandbox, &[file_name(file)]);
            fs::write(sandbox.path(file), bytes).unwrap();
        }
    }
}

#[test]
fn one_flipped_bit_is_found_by_reading_the_data() {
    for (name, tensor) in [
        ("ds_zero2_fp32", "optim.exp_avg.layers.0.qkv.weight"),
        ("ds_zero3_fp32", "layers.1.up.weight"),
        ("dcp_fsdp2", "model.layers.1.up.weight"),
        ("torch_train_state", "model.layers.1.up.weight"),
        ("llama_consolidated", "output.weight"),
    ] {
        let sandbox = Sandbox::with_fixture(name);
        let whole = sandbox.json("verify ckpt --data");
        assert!(whole["bytes_checked"].as_u64() > Some(0) && whole["bytes_unchecked"] == 0);

        let start = sandbox.expected()[tensor].bytes[..12].to_vec();
        let (file, mut bytes, at) = (sandbox.files("ckpt", "").into_iter())
            .find_map(|file| {
                let bytes = fs::read(sandbox.path(&file)).unwrap();
                bytes.windows(start.len()).position(|it| it == start).map(|at| (file, bytes, at))
            })
            .unwrap();
        bytes[at] ^= 1;
        fs::write(sandbox.path(&file), bytes).unwrap();
        assert_eq!(sandbox.json("verify ckpt")["valid"], true);
        assert_refused(&sandbox, &[file_name(&file), "checksum"]);
        sandbox.refuses("diff ckpt expected.safetensors", 1, &[file_name(&file), "checksum"]);
    }
}

#[test]
fn verify_says_what_has_no_checksum() {
    let sandbox = Sandbox::with_fixture("hf_sharded");
    let bytes: usize = sandbox.expected().values().map(|tensor| tensor.bytes.len()).sum();
    let report = sandbox.json("verify expected.safetensors --data");
    assert_eq!((&report["bytes_checked"], &report["bytes_unchecked"]), (&json!(0), &json!(bytes)));
    assert!(sandbox.text("verify ckpt --data").contains("have no checksum"));
}

#[test]
fn a_chunk_that_the_metadata_does_not_list_is_noticed() {
    let sandbox = Sandbox::with_fixture("dcp_fsdp2");
    let path = sandbox.path("ckpt/.metadata");
    let mut pickle = fs::read(&path).unwrap();
    let find = |from: usize, bytes: &[u8]| {
        from + pickle[from..].windows(bytes.len()).position(|it| it == bytes).unwrap()
    };
    // A list of chunks ends with the opcodes SETITEMS, BUILD and APPENDS.
    let end = find(find(0, b"ChunkStorageMetadata"), b"ube");
    // POP_MARK drops the last chunk's fields, and then two POPs its dictionary and the chunk.
    pickle.splice(end..end + 2, *b"100");
    fs::write(path, pickle).unwrap();
    assert_refused(&sandbox, &[".metadata", "chunk"]);
}

#[test]
fn a_pickle_that_names_a_callable_runs_nothing() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("ckpt")).unwrap();
    // In Python, this is `os.mkdir("ran")`.
    fs::write(sandbox.path("ckpt/.metadata"), b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R.").unwrap();
    assert_refused(&sandbox, &[".metadata"]);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn without_any_optimizer_file_only_the_weights_are_read() {
    let sandbox = Sandbox::with_fixture("ds_zero2_fp32");
    for file in sandbox.files("ckpt", "optim_states.pt") {
        fs::remove_file(sandbox.path(&file)).unwrap();
    }
    for line in ["diff ckpt ckpt", "convert ckpt out --to dcp"] {
        sandbox.refuses(line, 1, &["--weights-only"]);
        assert!(sandbox.text(&format!("{line} --weights-only")).contains("optim"), "{line}");
    }
    let (code, _, errors) = sandbox.run("verify ckpt");
    assert!(code == Some(1) && errors.contains("optim_states.pt"), "{errors}");
}
