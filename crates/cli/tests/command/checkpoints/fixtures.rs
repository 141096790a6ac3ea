//! Every fixture, by every kind of path, and through every writer.

use std::fs;
use std::os::unix::fs::symlink;

use super::support::{assert_holds, fixtures};
use crate::sandbox::{Sandbox, contents};

#[test]
fn every_fixture_gives_its_expected_tensors() {
    for name in fixtures() {
        let sandbox = Sandbox::with_fixture(&name);
        if name.starts_with("orbax") {
            sandbox.refuses("convert ckpt out.safetensors --to safetensors", 1, &["Orbax"]);
            sandbox.refuses("inspect ckpt", 1, &["Orbax"]);
            continue;
        }
        let expected = sandbox.expected();
        assert_holds(&sandbox.all_tensors("ckpt"), &expected, &name);
        assert_eq!(sandbox.json("verify ckpt --data")["valid"], true, "{name}");
        assert_eq!(sandbox.json("diff ckpt expected.safetensors")["tensor_count"], expected.len());
        assert!(sandbox.text("inspect ckpt").contains(expected.keys().next().unwrap()), "{name}");
    }
}

/// A folder of links to files with other names, among strays, as in the Hugging Face cache.
fn link_farm(sandbox: &Sandbox, folder: &str) {
    fs::create_dir(sandbox.path("blobs")).unwrap();
    fs::create_dir(sandbox.path(folder)).unwrap();
    for (number, (path, bytes)) in contents(&sandbox.path("ckpt")).into_iter().enumerate() {
        let (path, blob) =
            (sandbox.path(folder).join(path), sandbox.path(&format!("blobs/{number:x}")));
        let Some(bytes) = bytes else {
            fs::create_dir(path).unwrap();
            continue;
        };
        fs::write(&blob, bytes).and_then(|()| symlink(&blob, &path)).unwrap();
        let apple_double = format!("._{}", path.file_name().unwrap().display());
        for stray in [".DS_Store", "notes.txt", "train.log", &apple_double] {
            fs::write(path.with_file_name(stray), "no checkpoint").unwrap();
        }
    }
}

#[test]
fn odd_names_links_strays_and_tag_folders_read_as_the_plain_folder() {
    for name in ["ds_zero2_fp32", "ds_universal_zero3", "dcp_fsdp2", "hf_sharded", "megatron_tp"] {
        let (sandbox, folder) = (Sandbox::with_fixture(name), "mon modèle [été]");
        link_farm(&sandbox, folder);
        let inside = fs::read_dir(sandbox.path(folder)).unwrap().map(|it| it.unwrap().path());
        let tags = inside.filter(|path| path.is_dir());
        for path in tags.chain([folder.into(), format!("{folder}/").into()]) {
            let mut command = sandbox.command("convert --to safetensors --with-optimizer");
            let output = command.arg(&path).arg("ré sultat").output().unwrap();
            assert!(output.status.success(), "{path:?}: {output:?}");
            assert_holds(&sandbox.read_tensors("ré sultat"), &sandbox.expected(), name);
        }
    }
}
