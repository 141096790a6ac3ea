//! A classifier of four layers, its data, and its training step. One type serves every mesh.

use isoshard::nn::{Init, Linear};
use isoshard::optim::Optimizer;
use isoshard::prelude::*;
use isoshard::{Key, layout};

axes!(pub(crate) Batch, pub(crate) Input, pub(crate) Hidden, pub(crate) Embed, pub(crate) Class);
mesh_axes!(pub(crate) Data, pub(crate) Store, pub(crate) Model);

const BATCH: usize = 128;
const INPUTS: usize = 64;
const WIDTH: usize = 256;
const CLASSES: usize = 10;

/// The axes that a mesh can have. The batch is split over the first two.
pub(crate) const MESH_AXES: [&str; 3] = ["data", "fsdp", "model"];

/// Two views of one mesh, since `fsdp` splits both the batch and the stored weights.
pub(crate) struct Meshes {
    examples: Mesh<Data>,
    weights: Mesh<(Store, Model)>,
}

impl Meshes {
    /// Binds those of [`MESH_AXES`] that `mesh` has. What the others would split stays whole.
    pub(crate) fn new(mesh: &layout::Mesh) -> Result<Self, Error> {
        let [data, fsdp, model] = MESH_AXES.map(|axis| mesh.axis_size(axis).map(|_| axis));
        Ok(Meshes {
            examples: Mesh::bind(mesh, Data.bound_to(data.into_iter().chain(fsdp)))?,
            weights: Mesh::bind(mesh, (Store.bound_to(fsdp), Model.bound_to(model)))?,
        })
    }
}

/// `Model` splits the first and the third layer by column, and the others by row.
#[derive(Tree)]
pub(crate) struct Mlp<
    I: Named<Input> = Sharded<Input, Store>,
    H: Named<Hidden> = Sharded<Hidden, Model>,
    E: Named<Embed> = Sharded<Embed, Store>,
    C: Named<Class> = Sharded<Class, Store>,
> {
    first: Linear<I, H>,
    second: Linear<H, E>,
    third: Linear<E, H>,
    last: Linear<H, C>,
}

impl Mlp {
    /// Makes each shard of the weights on its own device.
    pub(crate) fn new(key: &Key, Meshes { weights: mesh, .. }: &Meshes) -> Self {
        let keys = key.split(4);
        let hidden = mesh.layout(Hidden.over(Model).of(WIDTH));
        let input = mesh.layout(Input.over(Store).of(INPUTS));
        let embed = mesh.layout(Embed.over(Store).of(WIDTH));
        let class = mesh.layout(Class.over(Store).of(CLASSES));
        let [narrow, wide] =
            [INPUTS, WIDTH].map(|fan_in| Init::Normal((2.0 / fan_in as f64).sqrt()));
        Mlp {
            first: Linear::with_init(&keys[0], input, &hidden, narrow),
            second: Linear::with_init(&keys[1], &hidden, &embed, wide),
            third: Linear::with_init(&keys[2], &embed, &hidden, wide),
            last: Linear::with_init(&keys[3], &hidden, class, wide),
        }
    }

    fn loss(&self, Examples { x, labels }: &Examples) -> Tensor<()> {
        let Mlp { first, second, third, last } = self.unshard((Input, Embed, Class));
        let x = second.apply(&first.apply(x).relu()).relu();
        last.apply(&third.apply(&x).relu()).cross_entropy(Class, labels).mean(Batch)
    }
}

/// A batch of inputs, and the class of each.
#[derive(Tree)]
pub(crate) struct Examples {
    x: Tensor<(Sharded<Batch, Data>, Input)>,
    labels: Tensor<Sharded<Batch, Data>, i64>,
}

/// A fixed random network, whose choice of class the model learns.
pub(crate) struct Teacher {
    up: Tensor<(Input, Hidden)>,
    down: Tensor<(Hidden, Class)>,
}

impl Teacher {
    pub(crate) fn new(key: &Key) -> Self {
        Teacher {
            up: Tensor::normal(key.fold_in(0), (Input.of(INPUTS), Hidden.of(32))),
            down: Tensor::normal(key.fold_in(1), (Hidden.of(32), Class.of(CLASSES))),
        }
    }

    pub(crate) fn examples(&self, key: &Key, meshes: &Meshes) -> Examples {
        let layout = meshes.examples.layout((Batch.over(Data).of(BATCH), Input.of(INPUTS)));
        let x = Tensor::normal(key, layout);
        let scores = (x.dot(&self.up, Input) / 8.0).tanh().dot(&self.down, Hidden);
        Examples { x, labels: scores.argmax(Class) }
    }
}

/// All that a step changes.
#[derive(Tree)]
pub(crate) struct State {
    pub(crate) mlp: Mlp,
    pub(crate) optimizer: Optimizer<Mlp>,
}

impl State {
    pub(crate) fn new(key: &Key, meshes: &Meshes) -> Self {
        let mlp = Mlp::new(key, meshes);
        State { optimizer: Optimizer::adam(&mlp, 1e-3), mlp }
    }
}

/// One step of Adam, and the loss before it. Under `jit`, the new state takes the old one's memory.
pub(crate) fn step(mut state: State, examples: &Examples) -> (State, Tensor<()>) {
    let (loss, gradients) = value_and_grad(&state.mlp, |mlp| mlp.loss(examples));
    state.optimizer.update(&mut state.mlp, &gradients);
    (state, loss)
}

/// Trains from fixed seeds, with a fresh batch each step, and shows `report` each step's loss.
pub(crate) fn train(
    meshes: &Meshes,
    steps: u32,
    mut report: impl FnMut(u32, f32),
) -> Result<State, Error> {
    let (teacher, step) = (Teacher::new(&Key::new(0)), jit(step));
    let examples = jit(|key: Key| teacher.examples(&key, meshes));
    let mut state = State::new(&Key::new(1), meshes);
    for number in 1..=steps {
        let loss;
        (state, loss) = step.call(state, &examples.call(Key::new(2).fold_in(number.into())));
        report(number, loss.item()?);
    }
    Ok(state)
}
