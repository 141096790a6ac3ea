//! The models on GPUs.

use isoshard::gpu;
use isoshard::layout::{DeviceKind, Mesh};
use isoshard::prelude::{Tensor, Tree, explain, jit};
use isoshard_lm::axes::Meshes;
use isoshard_lm::generate::advance;
use isoshard_lm::models::{Cache, LanguageModel, gpt2::Gpt2, llama::Llama};
use isoshard_lm::train::{Examples, Recipe, State, step};

use crate::needs;
use crate::support::{Load, Sandbox, small, text};

const RECIPE: Recipe =
    Recipe { batch: 4, length: 12, rate: 1e-2, warmup: 2, decay: 0.1, dropout: true, seed: 3 };

fn has_a_kernel_for_all<M: Load>(name: &str) {
    let meshes =
        Meshes::new(&"data=2,model=2".parse::<Mesh>().unwrap().on("mock").unwrap()).unwrap();
    let (model, zeros) = (M::load(small(name), &meshes), Tensor::full(meshes.rows(2), 0));
    let arguments = (
        &model,
        Cache::new(model.sizes(), &meshes, 2, 9),
        (meshes.tokens(&[[1], [2]], 1), zeros.clone(), zeros),
    );
    let decoding = explain(arguments, |(model, cache, rest)| advance(model, cache, rest)).unwrap();

    let rows = Examples::new(text(0, 100), &RECIPE).unwrap().rows(0, &meshes).unwrap();
    let training =
        explain((State::new(model, &RECIPE), rows, RECIPE.key(0)), |(state, rows, key)| {
            step(state, rows, key, 2)
        });
    for plan in [decoding.to_string(), training.unwrap().to_string()] {
        assert!(plan.contains("mock:3") && !plan.contains("host"), "{plan}");
    }
}

#[test]
fn nothing_of_either_model_runs_on_the_host() {
    has_a_kernel_for_all::<Gpt2>("gpt2");
    has_a_kernel_for_all::<Llama>("llama");
}

fn gives_what_the_cpu_does(devices: &str) {
    let sandbox = Sandbox::new();
    let run = |output: &str, placement: &[&str]| {
        let line = format!(
            "finetune text.txt --model gpt2 --steps 2 --batch 4 --length 12 --output {output}"
        );
        sandbox.json(&line, placement);
        let generated =
            sandbox.json(&format!("generate train --model {output} --tokens 4"), placement);
        (
            std::fs::read(sandbox.path(output).join("model.safetensors")).unwrap(),
            generated["rows"].clone(),
        )
    };
    let expected = run("cpu", &[]);
    assert!(
        expected.1.is_array()
            && run("gpu", &["--mesh", "model=2", "--devices", devices]) == expected
    );
}

#[test]
fn gpt2_is_tuned_and_generates_on_mocks() {
    gives_what_the_cpu_does("mock,cpu");
    Sandbox::new().refuses(
        "generate train --model gpt2 --devices mock:99",
        &[],
        "there is no mock:99",
    );
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the `opencl` feature")]
fn gpt2_is_tuned_and_generates_on_opencl() {
    if needs::has_two(gpu::list(DeviceKind::OpenCl)) {
        gives_what_the_cpu_does("opencl");
        // Those kernels were another process's.
        let meshes =
            Meshes::new(&"model=2".parse::<Mesh>().unwrap().on("opencl").unwrap()).unwrap();
        let (model, zeros) = (Gpt2::load(small("gpt2"), &meshes), Tensor::full(meshes.rows(1), 0));
        let cache = Cache::new(model.sizes(), &meshes, 1, 9);
        advance(&model, cache, (meshes.tokens(&[[1]], 1), zeros.clone(), zeros)).wait().unwrap();
        let rows = Examples::new(text(0, 100), &RECIPE).unwrap().rows(0, &meshes).unwrap();
        jit(step::<Gpt2>)
            .call(State::new(model, &RECIPE), rows, RECIPE.key(0), RECIPE.batch)
            .wait()
            .unwrap();
        crate::ptx::audit_all_so_far();
    }
}
