//! Kernel text of the user's own, on OpenCL.

use isoshard::ErrorKind;
use isoshard::flow::{self, View, ViewMut, read, rw, write};
use isoshard::gpu::Kernel;
use isoshard::layout::Device;

use crate::support::*;

const SCALE: &str = "
    KERNEL scale(PART(f32, x), PART(f32, y), f32 factor) {
        u32 i = THREAD / LEN(y, 1), j = THREAD % LEN(y, 1);
        if (i < LEN(y, 0) && j < i && j % 2 == 0) AT2(y, i, j) = AT2(x, i, j) * factor + AT2(y, i, j);
    }";

fn scale((x, mut y): (View<f32>, ViewMut<f32>)) {
    y.for_each_mut(|[i, j], y| *y = if j < i && j % 2 == 0 { x[[i, j]] * 0.1 + *y } else { *y });
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn a_kernel_sees_what_its_body_would() {
    if !has_opencl() {
        return;
    }
    let run = |devices: [Device; 2]| {
        let (kernel, mut values) = (
            Kernel::new("scale", SCALE).value(0.1_f32),
            normal(0, &[90, 80], None).to_vec().unwrap(),
        );
        flow::run(|f| {
            let all = f.bind(&mut values, [90, 80]);
            let (left, right) =
                (all.slice([0..40, 0..40]), all.slice([10..90, 40..80]).step_by([2, 1]));
            // SAFETY: the kernel declares two parts of `f32` and the factor, and keeps below the diagonal.
            unsafe {
                f.task().on(devices[0]).spawn_kernel(
                    &kernel,
                    (read(left), rw(right.transposed())),
                    scale,
                )?;
                f.task().on(devices[1]).spawn_kernel(
                    &kernel,
                    (read(right), write(left.lower())),
                    scale,
                )?;
                f.task().on(devices[0]).spawn_kernel(
                    &kernel,
                    (read(left.transposed()), write(right)),
                    scale,
                )?;
                f.task().on(devices[0]).spawn_kernel(
                    &kernel.clone().groups(25, 64),
                    (read(right), rw(left)),
                    scale,
                )
            }
        })
        .map(|()| values)
    };
    let runtime = budget(1 << 20).build().unwrap();
    assert_eq!(runtime.run(|| run([0, 1].map(Device::opencl))), run([Device::cpu(0); 2]));
    assert_eq!([0, 1].map(|id| runtime.gpu_use(Device::opencl(id)).unwrap().tasks), [3, 1]);
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn a_kernel_that_does_not_compile_fails_its_flow() {
    if !has_opencl() {
        return;
    }
    for (name, text, words) in [
        ("broken", "\nKERNEL broken(PART(f32, x)) { nonsense; }", ":2:"),
        ("absent", SCALE, "KERNEL_NAME"),
    ] {
        let mut values = [0.0_f32; 4];
        let error = flow::run(|f| {
            let task = f.task().on(Device::opencl(0));
            // SAFETY: it never runs.
            unsafe {
                task.spawn_kernel(&Kernel::new(name, text), rw(f.bind(&mut values, [4])), |_| {
                    panic!("it fell back") as ()
                })
            }
        });
        let (error, start) = (error.unwrap_err(), format!("cannot compile the kernel {name:?}"));
        assert!(
            error.kind() == ErrorKind::Device
                && [&start, words].iter().all(|it| error.to_string().contains(it)),
            "{error}"
        );
    }
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn a_kernel_writes_parts_that_interleave() {
    if !has_opencl() {
        return;
    }
    let text = "KERNEL swap(PART(u32, x), PART(u32, y)) {
        if (THREAD >= LEN(x, 0)) return;
        u32 first = AT1(x, THREAD);
        AT1(x, THREAD) = AT1(y, THREAD);
        AT1(y, THREAD) = first;
    }";
    let mut values: Vec<u32> = (0..100).collect();
    flow::run(|f| {
        let all = f.bind(&mut values, [100]);
        let (even, odd) = (all.step_by([2]), all.slice(1..100).step_by([2]));
        let (task, kernel) = (f.task().on(Device::opencl(0)), Kernel::new("swap", text));
        // SAFETY: the kernel declares two parts of `u32`, which are of one length.
        unsafe { task.spawn_kernel(&kernel, (rw(even), rw(odd)), |_| panic!("it fell back") as ()) }
    })
    .unwrap();
    assert!(values.into_iter().eq((0..100).map(|value| value ^ 1)));
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn an_update_leaves_the_one_nan_wherever_it_runs() {
    if !has_opencl() {
        return;
    }
    for device in [Device::cpu(0), Device::opencl(0)] {
        let (a, b, mut c) = ([f32::INFINITY; 4], [0.0_f32; 4], [1.0_f32; 4]);
        flow::run(|f| {
            let [a, b] = [&a, &b].map(|factor| f.bind_ref(factor, [2, 2]));
            f.task().on(device).eliminate(a, b, f.bind(&mut c, [2, 2]).lower())
        })
        .unwrap();
        assert_eq!(c.map(f32::to_bits), [0x7fc0_0000, 0x3f80_0000, 0x7fc0_0000, 0x7fc0_0000]);
    }
}
