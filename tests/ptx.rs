//! Compiling kernels for an H100, without one. Several crates' tests include this file.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::needs;

/// Checks that each of `texts` has only exact arithmetic, and spills no register.
#[cfg(feature = "cuda")]
pub(crate) fn audit(texts: Vec<String>) {
    use isoshard_gpu::cuda::nvrtc;
    static AUDITED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if !needs::is_met(nvrtc::version()) {
        return;
    }
    for text in texts.iter().filter(|&text| AUDITED.lock().unwrap().insert(text.clone())) {
        let compiled = nvrtc::compile(text, 90).unwrap_or_else(|log| panic!("{text}\n{log}"));
        assert_eq!(compiled.inexact_instruction(), None, "{text}");
        let (registers, spills) = compiled.registers_and_spills().unwrap();
        assert!(registers > 0 && spills == 0, "{text}\n{}", compiled.log);
    }
}

#[cfg(not(feature = "cuda"))]
pub(crate) fn audit(_: Vec<String>) {
    needs::is_met(Err::<Mutex<BTreeSet<()>>, _>(
        "the audit of its kernels needs the `cuda` feature",
    ));
}
