//! Compiled kernels, kept on disk from one process to the next.
//!
//! A file is a checksum and then the image. One that is damaged, or a folder that cannot be written, only
//! costs a compilation.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sha2::{Digest, Sha256};

use super::nvrtc;

/// The folder that the user has chosen, or else the usual one. An empty name turns the cache off.
pub(super) fn folder() -> Option<PathBuf> {
    let given = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    if env::var_os("ISOSHARD_KERNEL_CACHE").is_some() {
        return given("ISOSHARD_KERNEL_CACHE");
    }
    let caches = given("XDG_CACHE_HOME").or_else(|| Some(given("HOME")?.join(".cache")));
    Some(caches?.join("isoshard/kernels"))
}

/// The machine code of `text`.
pub(super) fn cubin(
    folder: Option<&Path>,
    text: &str,
    architecture: u32,
) -> Result<Vec<u8>, String> {
    let key = Sha256::digest(format!(
        "{:?} {architecture} {:?}\n{text}",
        nvrtc::version()?,
        nvrtc::EXACT
    ));
    let checksum = |cubin: &[u8]| Sha256::new().chain_update(key).chain_update(cubin).finalize();
    let path = folder.map(|folder| folder.join(format!("{key:x}.cubin")));
    if let Some(file) = path.as_ref().and_then(|path| fs::read(path).ok())
        && let Some((sum, cubin)) = file.split_at_checked(key.len())
        && *sum == checksum(cubin)[..]
    {
        return Ok(cubin.to_vec());
    }
    let cubin = nvrtc::compile(text, architecture)?.cubin;
    if let Some((folder, path)) = folder.zip(path) {
        let _ = fs::create_dir_all(folder).and_then(|()| {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&[&checksum(&cubin), &cubin[..]].concat())?;
            Ok(file.persist(path)?)
        });
    }
    Ok(cubin)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "extern \"C\" __global__ void k(float *x) { x[0] += 1; }";

    #[test]
    fn a_kernel_is_compiled_once_unless_its_file_is_damaged() {
        use std::os::unix::fs::MetadataExt;
        if !crate::needs::is_met(nvrtc::version()) {
            return;
        }
        let folder = tempfile::tempdir().unwrap();
        let get = |architecture| cubin(Some(folder.path()), TEXT, architecture).unwrap();
        let files = || {
            fs::read_dir(folder.path())
                .unwrap()
                .map(|entry| entry.unwrap().path())
                .collect::<Vec<_>>()
        };
        let (first, path) = (get(90), files().remove(0));
        let written = fs::metadata(&path).unwrap().ino();
        assert!(first.starts_with(b"\x7fELF") && get(90) == first);
        assert_eq!(fs::metadata(&path).unwrap().ino(), written);

        let whole = fs::read(&path).unwrap();
        for len in [0, 20, whole.len() - 1] {
            fs::write(&path, &whole[..len]).unwrap();
            assert!(get(90) == first && fs::read(&path).unwrap() == whole);
        }
        assert!(get(80) != first && files().len() == 2);
        assert!(cubin(Some(&path), TEXT, 90).unwrap() == first, "a folder that is a file");
    }
}
