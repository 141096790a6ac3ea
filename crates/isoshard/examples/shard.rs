//! Shards a tensor over four devices, or one for each rank if those are more, reduces it, and gathers it.
//! With `--devices cuda,cpu` or the like, those are of these kinds in turn.

use isoshard::prelude::*;
use isoshard::{cluster, layout};

axes!(Batch, Feature);
mesh_axes!(X);

fn main() -> Result<(), Error> {
    let values = (0..32).map(|i| i as f32).collect();
    let data = Tensor::from_vec((Batch.of(8), Feature.of(4)), values)?;

    let kinds = std::env::args().skip_while(|word| word != "--devices").nth(1);
    let grid = layout::Mesh::new([("X", cluster::devices().max(4))])?
        .on(kinds.as_deref().unwrap_or("cpu"))?;
    let mesh = Mesh::bind(&grid, X.bound_to(["X"]))?;
    let sharded: Tensor<(Sharded<Batch, X>, Feature)> = data.shard(&mesh, Batch.over(X));
    say(format!("sharded {sharded}"));
    let mut own = Vec::new();
    for shard in sharded.local_shards()? {
        own.push(format!("  {} holds {:?}", shard.device(), shard.data().to_vec::<f32>()?));
    }
    // Under `mpirun`, a rank has only its own devices' shards.
    cluster::all_gather(own)?.into_iter().flatten().for_each(say);

    let total: Tensor<Feature> = sharded.sum(Batch); // an all-reduce
    say(format!("total {total} = {:?}", total.to_vec()?));

    let gathered: Tensor<(Batch, Feature)> = sharded.unshard(Batch);
    say(format!("gathered {gathered}"));
    say(explain(&sharded, |sharded| sharded.unshard(Batch))?.to_string());
    Ok(())
}

/// Every rank makes the line, since reading a tensor is collective, and one prints it.
fn say(line: String) {
    if cluster::is_leader() {
        println!("{line}");
    }
}
