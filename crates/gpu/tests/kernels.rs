//! Every kernel: its bits on OpenCL, and what NVRTC makes of it.

#[path = "../../../tests/needs.rs"]
mod needs;
#[path = "../../../tests/ptx.rs"]
mod ptx;

use isoshard_gpu::{Card, conformance, list};
use isoshard_layout::{Device, DeviceKind};

fn conforms(kind: DeviceKind) {
    let verdicts = conformance::check(Device::new(kind, 0), |_| ()).unwrap();
    assert!(
        verdicts.iter().all(|verdict| verdict.cases > 0 && verdict.failures.is_empty()),
        "{verdicts:#?}"
    );
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn opencl_has_the_bits_of_the_twins_and_nvrtc_keeps_to_exact_arithmetic() {
    if !needs::is_met(list(DeviceKind::OpenCl)) {
        return;
    }
    conforms(DeviceKind::OpenCl);
    let texts = Card::open(Device::opencl(0)).unwrap().kernel_texts();
    for wanted in
        ["KERNEL map", "KERNEL reduce", "KERNEL scatter", "QUADS 2", "ELIMINATES 1", "CARRIES 1"]
    {
        assert!(texts.iter().any(|text| text.contains(wanted)), "no case has {wanted}");
    }
    ptx::audit_all_so_far();
}

#[test]
#[ignore = "needs a card of NVIDIA's"]
fn cuda_has_the_bits_of_the_twins() {
    conforms(DeviceKind::Cuda);
}
