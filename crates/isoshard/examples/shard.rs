//! Shards a tensor over four devices, reduces it, and gathers it.

use isoshard::prelude::*;

axes!(Batch, Feature);
mesh_axes!(X);

fn main() -> Result<(), Error> {
    let values = (0..32).map(|i| i as f32).collect();
    let data = Tensor::from_vec((Batch.of(8), Feature.of(4)), values)?;

    let mesh = Mesh::new(X.of(4))?;
    let sharded: Tensor<(Sharded<Batch, X>, Feature)> = data.shard(&mesh, Batch.over(X));
    println!("sharded {sharded}");
    for shard in sharded.local_shards()? {
        println!("  {} holds {:?}", shard.device(), shard.data().to_vec::<f32>()?);
    }

    let total: Tensor<Feature> = sharded.sum(Batch); // an all-reduce
    println!("total {total} = {:?}", total.to_vec()?);

    let gathered: Tensor<(Batch, Feature)> = sharded.unshard(Batch);
    println!("gathered {gathered}");
    println!("{}", explain(&sharded, |sharded| sharded.unshard(Batch))?);
    Ok(())
}
