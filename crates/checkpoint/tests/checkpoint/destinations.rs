//! What an output replaces, and what it leaves.

use std::fs;
use std::path::Path;

use isoshard_checkpoint::copy::CopyOptions;
use isoshard_checkpoint::formats::{self, WriteOptions};
use isoshard_checkpoint::model::Format;
use isoshard_checkpoint::{ErrorKind, Result};
use tempfile::TempDir;

use crate::support::{assert_holds, expected, fixture, open, tensors, written};

const CASE: &str = "ds_zero2_fp32";

fn write(case: &str, format: Format, path: &Path) -> Result<()> {
    let (options, copying) = (WriteOptions::default(), CopyOptions::default());
    formats::write(&open(&fixture(case)), format, path, &options, &copying).map(drop)
}

#[test]
fn a_checkpoint_in_a_folder_further_down_is_not_replaced() {
    for format in [Format::Isoshard, Format::HuggingFace, Format::Dcp, Format::Zero2] {
        let run = TempDir::new().unwrap();
        let step = run.path().join("step-100");
        write(CASE, format, &step).unwrap();
        let before = tensors(&open(&step));
        let error = write(CASE, format, run.path()).unwrap_err();
        assert!(error.to_string().contains("the folder holds step-100/"), "{format}: {error}");
        assert!(tensors(&open(&step)) == before, "{format}");
    }
}

#[test]
fn a_file_of_weights_with_a_name_of_its_own_is_not_replaced() {
    let folder = TempDir::new().unwrap();
    let [own, usual] = ["tuned.safetensors", "model.safetensors"].map(|n| folder.path().join(n));
    write(CASE, Format::Safetensors, &own).unwrap();
    let error = write(CASE, Format::HuggingFace, folder.path()).unwrap_err();
    assert!(error.kind() == ErrorKind::Argument && error.to_string().contains("tuned"), "{error}");

    fs::rename(own, usual).unwrap();
    write("hf_sharded", Format::HuggingFace, folder.path()).unwrap();
    assert!(tensors(&open(folder.path())) == tensors(&open(&fixture("hf_sharded"))));
}

#[test]
fn a_checkpoint_replaces_one_of_its_format_and_leaves_other_files() {
    let [zero, llama, megatron] = [CASE, "llama_consolidated", "megatron_tp"];
    for (case, format) in [
        (zero, Format::Isoshard),
        (zero, Format::Dcp),
        (zero, Format::Zero3),
        (zero, Format::Universal),
        (llama, Format::Llama),
        (megatron, Format::Megatron),
    ] {
        let folder = TempDir::new().unwrap();
        write(case, format, folder.path()).unwrap();
        let first = tensors(&open(folder.path()));
        fs::write(folder.path().join("notes.txt"), "keep").unwrap();
        write(case, format, folder.path()).unwrap_or_else(|error| panic!("{format}: {error}"));
        assert_eq!(fs::read(folder.path().join("notes.txt")).unwrap(), b"keep");
        let got = tensors(&open(folder.path()));
        assert!(got == first, "{format}");
        // DCP has a tensor under another name, so it is looked for as ZeRO gives it back.
        let back = (format == Format::Dcp)
            .then(|| written(&open(folder.path()), Format::Zero2, &WriteOptions::default()));
        let got = back.map_or(got, |(_folder, path)| tensors(&open(&path)));
        assert_holds(&got, &expected(case), &format.to_string());
    }
}

#[test]
fn the_empty_files_of_idle_ranks_are_replaced_with_the_rest() {
    let (folder, source) = (TempDir::new().unwrap(), open(&fixture(CASE)));
    for ranks in [64, 2] {
        let options = WriteOptions { ranks: Some(ranks), ..WriteOptions::default() };
        formats::write(&source, Format::Dcp, folder.path(), &options, &CopyOptions::default())
            .unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), ranks + 1);
    }
}

#[test]
fn a_failure_leaves_none_of_the_folders_that_it_made() {
    let top = TempDir::new().unwrap();
    let old = top.path().join("old");
    fs::create_dir(&old).unwrap();
    write("hf_sharded", Format::Zero2, &old.join("new/newer/out")).unwrap_err();
    assert_eq!(fs::read_dir(old).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_is_no_destination() {
    let (_reader, writer) = std::io::pipe().unwrap();
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&writer));
    let error = write(CASE, Format::Safetensors, path.as_ref()).unwrap_err();
    assert!(error.to_string().ends_with("this is not a regular file"), "{error}");
}

#[test]
fn a_new_destination_may_lie_up_the_tree_or_behind_a_link() {
    let top = TempDir::new().unwrap();
    let at = |path: &str| top.path().join(path);
    fs::create_dir_all(at("a/b")).unwrap();
    for (link, target) in [("short", "a/b"), ("a/b/dangling", "../../linked")] {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    for (given, meant) in [
        ("a/b/../up", "a/up"),
        ("a/../new/folders/out", "new/folders/out"),
        ("short/../beside", "a/beside"),
        ("a/b/dangling", "linked"),
    ] {
        write(CASE, Format::Dcp, &at(given)).unwrap_or_else(|error| panic!("{given}: {error}"));
        assert!(at(meant).join(".metadata").is_file(), "{given}");
    }
    let error = write(CASE, Format::Dcp, &at("missing/../a/up")).unwrap_err();
    assert!(error.to_string().contains("a folder that does not exist"), "{error}");
}
