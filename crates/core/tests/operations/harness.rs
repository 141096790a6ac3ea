//! What is demanded of every operation.
//!
//! On one device, its derivatives agree with differences and with each other, and `vmap` with a loop.
//! On random meshes, specs and runtimes, eager and jitted, every device holds its share of the same
//! bits, gradients lie as their inputs do, and the bytes copied are those that `explain` lists. So it
//! is on GPUs and on several ranks, too.
//!
//! `CASE=name` runs only the cases with that in their name, and `ROUNDS=n` tries more layouts.

use std::hash::{DefaultHasher, Hash, Hasher};

use isoshard_core::cluster::{self, Simulation};
use isoshard_core::transform::{self, Function};
use isoshard_core::{Array, DType, Runtime, internal};
use isoshard_kernels::for_each_index;
use isoshard_layout::{DeviceKind, Mesh, NamedSharding};
use rand::prelude::*;

use crate::inputs::{Input, floats};
use crate::layouts::{random_mesh, random_runtime, random_settings, random_sharding};

type Body = Box<dyn Fn(&[Array]) -> Vec<Array>>;

pub(crate) struct Case {
    name: String,
    inputs: Vec<Input>,
    body: Body,
    is_smooth: bool,
    dtypes: &'static [DType],
}

pub(crate) fn case(
    name: impl Into<String>,
    inputs: impl IntoIterator<Item = Input>,
    body: impl Fn(&[Array]) -> Array + 'static,
) -> Case {
    several(name, inputs, move |x| vec![body(x)])
}

/// A case with any number of results.
pub(crate) fn several(
    name: impl Into<String>,
    inputs: impl IntoIterator<Item = Input>,
    body: impl Fn(&[Array]) -> Vec<Array> + 'static,
) -> Case {
    let (name, inputs, body) = (name.into(), inputs.into_iter().collect(), Box::new(body));
    Case { name, inputs, body, is_smooth: true, dtypes: &[DType::F32, DType::F64] }
}

pub(crate) fn check_all(cases: Vec<Case>) {
    for_each_case(&cases, 0, |case, rng| {
        case.check_derivatives(rng);
        case.check_vmap(rng);
        case.check_layouts(rng, 6, on_cpus);
    });
}

pub(crate) fn check_on_mocks(cases: Vec<Case>) {
    for_each_case(&cases, 99, |case, rng| case.check_layouts(rng, 4, on_mocks));
}

/// The checks of layouts on two devices of OpenCL, and on those with CPUs. Each kernel takes long to compile, so
/// a case has one type, and mostly one layout for both. All its kernels are then compiled for CUDA too.
pub(crate) fn check_on_opencl(family: &str, cases: Vec<Case>) {
    const FLAGS: &str = "POCL_EXTRA_BUILD_FLAGS";
    if !crate::needs::has_two(isoshard_gpu::list(DeviceKind::OpenCl)) {
        return;
    }
    // PoCL compiles one kernel at a time in a process, so each family has its own. Its optimiser is left to the
    // tests of conformance and of training, unless the flags are set already.
    if std::env::var_os(FLAGS).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", &format!("on_opencl::{family}")]).env(FLAGS, "-cl-opt-disable");
        let text = crate::mpirun::printed(&child.output().unwrap());
        return assert!(text.contains("ok. 1 passed; 0 failed"), "{text}");
    }
    for_each_case(&cases, 98, |case, rng| {
        let mixed = if rng.random_bool(0.2) { "x=2,y=2" } else { "x=2" };
        for (mesh, devices) in [("x=2", "opencl"), (mixed, "opencl,cpu")] {
            let mesh = mesh.parse::<Mesh>().unwrap().on(devices).unwrap();
            case.check_layout(&mut rng.clone(), case.dtypes[0], &|_| {
                (mesh.clone(), Runtime::builder().build().unwrap(), false)
            });
        }
    });
    crate::ptx::audit_all_so_far();
}

/// A mesh, a runtime, and whether that is isolated.
type Setting = (Mesh, Runtime, bool);

fn on_cpus(rng: &mut SmallRng) -> Setting {
    let (mesh, (runtime, is_isolated)) = (random_mesh(rng), random_runtime(rng));
    (mesh, runtime, is_isolated)
}

/// At times beside CPUs, and with so little memory that tasks are cut and evict each other's data.
fn on_mocks(rng: &mut SmallRng) -> Setting {
    let mesh =
        random_mesh(rng).on(["mock", "mock,cpu", "mock,cpu,cpu"].choose(rng).unwrap()).unwrap();
    let (builder, is_isolated) = random_settings(rng);
    (
        mesh,
        builder.gpu_memory(*[64 << 10, 1 << 30].choose(rng).unwrap()).build().unwrap(),
        is_isolated,
    )
}

/// The checks of layouts on several ranks: those that `mpirun` has started, or else simulated ones, whose
/// number changes from case to case. Each has the expected bits from a run of its own.
pub(crate) fn check_on_ranks(cases: fn() -> Vec<Case>) {
    let check = |cases: &[Case]| {
        for_each_case(cases, cluster::ranks(), |case, rng| {
            let has_gpus = rng.random_bool(0.25);
            case.check_layouts(rng, 1, if has_gpus { on_mocks } else { on_cpus });
        });
    };
    if crate::mpirun::is_launched() {
        return check(&cases());
    }
    for (turn, (ranks, devices)) in [(2, 1), (3, 1), (4, 1), (2, 2)].into_iter().enumerate() {
        let results = Simulation::new(ranks).devices_per_rank(devices).run(|| {
            check(&cases().into_iter().skip(turn % 2).step_by(2).collect::<Vec<_>>());
            Ok(())
        });
        assert!(results.iter().all(Result::is_ok), "{results:?}");
    }
}

fn for_each_case(cases: &[Case], salt: usize, check: impl Fn(&Case, &mut SmallRng)) {
    let wanted = std::env::var("CASE").unwrap_or_default();
    for case in cases.iter().filter(|case| case.name.contains(&wanted)) {
        println!("{}", case.name);
        let mut hasher = DefaultHasher::new();
        case.name.hash(&mut hasher);
        check(case, &mut SmallRng::seed_from_u64(hasher.finish() ^ salt as u64));
    }
}

impl Case {
    /// Its derivative is not the limit of differences: it has ties, rounds coarsely, or is custom.
    pub(crate) fn rough(self) -> Self {
        Case { is_smooth: false, ..self }
    }

    /// The float types in which to draw its inputs, in turn.
    pub(crate) fn in_types(self, dtypes: &'static [DType]) -> Self {
        Case { dtypes, ..self }
    }

    pub(crate) fn primitives(&self) -> Vec<&'static str> {
        let arguments = self.draw_all(&mut SmallRng::seed_from_u64(0), self.dtypes[0]);
        let function = Function::trace("test", &arguments, |x| self.with_derivatives(&x));
        internal::primitives_of(&function).collect()
    }

    fn draw(&self, rng: &mut SmallRng, dtype: DType) -> Vec<Array> {
        self.inputs.iter().map(|input| input(rng, dtype)).collect()
    }

    /// Inputs, then tangents for them, then cotangents for the results.
    fn draw_all(&self, rng: &mut SmallRng, dtype: DType) -> Vec<Array> {
        let inputs = self.draw(rng, dtype);
        let seed = |like: &Array| match like.dtype() {
            dtype if dtype.is_float() => floats(like.shape())(rng, dtype),
            _ => like.zeros_like().device_put(&NamedSharding::unplaced()).unwrap(),
        };
        let seeds: Vec<_> = inputs.iter().chain(&(self.body)(&inputs)).map(seed).collect();
        [inputs, seeds].concat()
    }

    /// Given what `draw_all` gives: the results, their tangents, and the cotangents of the inputs.
    fn with_derivatives(&self, arguments: &[Array]) -> Vec<Array> {
        let (inputs, seeds) = arguments.split_at(self.inputs.len());
        let (tangents, cotangents) = seeds.split_at(inputs.len());
        let results = (self.body)(inputs);
        let (_, moved) = transform::jvp(inputs, tangents, |x| (self.body)(&x));
        let gradients = transform::vjp(inputs, |x| (self.body)(&x)).1.call(cotangents);
        for (gradient, input) in gradients.iter().zip(inputs) {
            assert_eq!(
                gradient.sharding(),
                input.sharding(),
                "{}: a gradient lies elsewhere",
                self.name
            );
        }
        [results, moved, gradients].concat()
    }

    fn check_derivatives(&self, rng: &mut SmallRng) {
        const STEP: f64 = 1e-6;
        if !self.dtypes.contains(&DType::F64) {
            return;
        }
        let (arguments, count) = (self.draw_all(rng, DType::F64), self.inputs.len());
        let all = self.with_derivatives(&arguments);
        let (tangents, cotangents) = arguments[count..].split_at(count);
        let (moved, gradients) = all[cotangents.len()..].split_at(cotangents.len());
        let is_wide = all.iter().all(|x| !x.dtype().is_float() || x.dtype() == DType::F64);
        let close = |a: f64, b: f64, tolerance: f64| (a - b).abs() <= tolerance * (1.0 + a.abs());
        let (forward, reverse) = (inner(moved, cotangents), inner(gradients, tangents));
        let tolerance = if is_wide && self.is_smooth { 1e-9 } else { 0.05 };
        assert!(
            close(forward, reverse, tolerance),
            "{}: jvp gives {forward}, vjp {reverse}",
            self.name
        );
        if self.is_smooth {
            let at = |step: f64| {
                let nudge = |(x, t): (&Array, &Array)| {
                    if x.dtype().is_float() { x + t * step } else { x.clone() }
                };
                inner(
                    &(self.body)(&arguments.iter().zip(tangents).map(nudge).collect::<Vec<_>>()),
                    cotangents,
                )
            };
            let slope = (at(STEP) - at(-STEP)) / (2.0 * STEP);
            assert!(
                close(forward, slope, 1e-5),
                "{}: jvp gives {forward}, differences {slope}",
                self.name
            );
        }
    }

    /// Maps the results and derivatives over three examples, which share some arguments.
    fn check_vmap(&self, rng: &mut SmallRng) {
        let mut examples: Vec<_> = (0..3).map(|_| self.draw_all(rng, self.dtypes[0])).collect();
        let (count, mesh) = (examples[0].len(), random_mesh(rng));
        let sure = rng.random_range(0..self.inputs.len().max(1));
        let dims: Vec<_> = (0..count).map(|n| (n == sure || rng.random()).then_some(0)).collect();
        let mut arguments = Vec::new();
        for (number, dim) in dims.iter().enumerate() {
            let mut argument = examples[0][number].clone();
            if dim.is_some() {
                let bytes: Vec<_> = examples.iter().flat_map(|x| bytes_of(&x[number])).collect();
                let shape = [&[3], argument.shape()].concat();
                argument = internal::from_bytes(&bytes, argument.dtype(), &shape).unwrap();
            } else {
                examples.iter_mut().for_each(|example| example[number] = argument.clone());
            }
            arguments
                .push(argument.device_put(&random_sharding(rng, &mesh, argument.rank())).unwrap());
        }
        let looped: Vec<_> = examples.iter().map(|x| self.with_derivatives(x)).collect();
        let mapped = transform::vmap(&arguments, &dims, |x| self.with_derivatives(&x));
        for (number, mapped) in mapped.iter().enumerate() {
            let expected: Vec<_> =
                looped.iter().flat_map(|results| bytes_of(&results[number])).collect();
            let context =
                format!("{}: vmap of result {number}, {dims:?} of {arguments:?}", self.name);
            assert_holds(mapped, &expected, &context);
        }
    }

    fn check_layouts(
        &self,
        rng: &mut SmallRng,
        rounds: usize,
        setting: fn(&mut SmallRng) -> Setting,
    ) {
        let rounds = std::env::var("ROUNDS").map_or(rounds, |rounds| rounds.parse().unwrap());
        for dtype in self.dtypes.iter().cycle().skip(cluster::ranks() - 1).take(rounds) {
            self.check_layout(rng, *dtype, &setting);
        }
    }

    fn check_layout(
        &self,
        rng: &mut SmallRng,
        dtype: DType,
        setting: &dyn Fn(&mut SmallRng) -> Setting,
    ) {
        let arguments = self.draw_all(rng, dtype);
        let expected: Vec<_> = self.with_derivatives(&arguments).iter().map(bytes_of).collect();
        let (mesh, runtime, is_isolated) = setting(rng);
        runtime.run(|| {
            let place = |x: &Array| x.device_put(&random_sharding(rng, &mesh, x.rank())).unwrap();
            let placed: Vec<_> = arguments.iter().map(place).collect();
            let eager = self.with_derivatives(&placed);

            let function = Function::trace("jit", &placed, |x| self.with_derivatives(&x));
            let (plan, before) = (function.explain().unwrap(), bytes_moved());
            // The third call plays a script.
            let [jitted, _, replayed] = [(); 3].map(|()| function.call(placed.clone()));
            let (moved, planned) = (bytes_moved() - before, 3 * plan.bytes_moved());
            // Every rank gets its own copy of what is unplaced.
            let is_repeated = placed.iter().any(|x| x.sharding().is_unplaced());
            let allowed = match (cluster::ranks(), is_isolated || mesh.has_gpus()) {
                (1, false) => 0..=0,
                (2.., _) if is_repeated => 0..=u64::MAX,
                (_, true) => planned..=planned,
                (_, false) => 0..=planned,
            };
            assert!(
                allowed.contains(&moved),
                "{}: {moved} bytes moved, for three times {plan}",
                self.name
            );

            for (number, expected) in expected.iter().enumerate() {
                let context = format!("{}: result {number} of {placed:?}", self.name);
                assert_holds(&eager[number], expected, &format!("eager {context}"));
                assert_holds(&jitted[number], expected, &format!("jitted {context}"));
                assert_holds(&replayed[number], expected, &format!("replayed {context}"));
                assert_eq!(eager[number].sharding(), jitted[number].sharding(), "{context}");
            }
        });
    }
}

/// Between devices, on all ranks.
fn bytes_moved() -> u64 {
    let runtime = Runtime::current();
    cluster::all_gather(runtime.bytes_copied() + runtime.bytes_received()).unwrap().iter().sum()
}

fn bytes_of(array: &Array) -> Vec<u8> {
    internal::to_bytes(array).unwrap()
}

/// The sum of the products of the floats in `a` and `b`.
fn inner(a: &[Array], b: &[Array]) -> f64 {
    let wide = |x: &Array| x.cast(DType::F64).to_vec::<f64>().unwrap();
    let pairs = a.iter().zip(b).filter(|(a, _)| a.dtype().is_float());
    pairs.flat_map(|(a, b)| wide(a).into_iter().zip(wide(b))).map(|(a, b)| a * b).sum()
}

/// Checks that each device holds its share of `expected`, and no more.
fn assert_holds(array: &Array, expected: &[u8], context: &str) {
    let (shape, size) = (array.shape(), array.dtype().size());
    assert_eq!(array.len() * size, expected.len(), "{context}");
    let shards = array.local_shards().unwrap_or_else(|error| panic!("{context}: {error}"));
    let (sharding, is_own) =
        (array.sharding(), |device| cluster::rank_of(device) == cluster::rank());
    let regions = sharding.regions(shape).unwrap().into_iter().zip(sharding.mesh().devices());
    let regions: Vec<_> =
        regions.filter(|(_, device)| sharding.is_unplaced() || is_own(**device)).collect();
    assert_eq!(shards.len(), regions.len(), "{context}");
    assert!(internal::buffers(array).len() <= regions.len(), "{context}: it has others' shards");
    for (shard, (region, _)) in shards.iter().zip(regions) {
        let mut share = Vec::new();
        for_each_index(&region.shape().collect::<Vec<_>>(), |index| {
            let dims = index.iter().zip(region.ranges()).zip(shape);
            let at = dims.fold(0, |at, ((i, range), len)| at * len + range.start + i);
            share.extend_from_slice(&expected[at * size..][..size]);
        });
        assert!(bytes_of(shard.data()) == share, "{context}: wrong shard {region} of {array}");
    }
}
