//! Layers, losses and initialisers.
//!
//! A layer is a [`Tree`](crate::Tree) with public fields and an `apply`. Its axes are type
//! parameters, so it can be sharded along any of them. Constructors make `f32` layers, sharded if
//! they are given [layouts](crate::Mesh::layout), and `cast` gives any other float type.
//!
//! ```
//! use isoshard::nn::{LayerNorm, Linear};
//! use isoshard::{Key, prelude::*};
//! axes!(Batch, Embed, Hidden);
//! mesh_axes!(Model);
//!
//! #[derive(Tree)]
//! struct Mlp<H: Named<Hidden> = Hidden> {
//!     norm: LayerNorm<Embed>,
//!     up: Linear<Embed, H>,
//!     down: Linear<H, Embed>,
//! }
//!
//! impl<H: Named<Hidden>> Mlp<H> {
//!     fn apply<B: Named<Batch>>(&self, x: &Tensor<(B, Embed)>) -> Tensor<(B, Embed)> {
//!         x + self.down.apply(&self.up.apply(&self.norm.apply(x)).gelu())
//!     }
//! }
//!
//! let (embed, hidden) = (Embed.of(8), Hidden.of(32));
//! let mlp = Mlp {
//!     norm: LayerNorm::new(embed),
//!     up: Linear::new(Key::new(0), embed, hidden),
//!     down: Linear::new(Key::new(1), hidden, embed),
//! };
//! let x = Tensor::normal(Key::new(2), (Batch.of(4), embed));
//! let sharded = mlp.shard(&Mesh::new(Model.of(3))?, Hidden.over(Model));
//! assert_eq!(sharded.apply(&x).fingerprint()?, mlp.apply(&x).fingerprint()?);
//! # Ok::<(), Error>(())
//! ```

mod activation;
mod attention;
mod convolution;
mod embedding;
mod init;
mod linear;
mod loss;
mod norm;

pub use activation::{Activation, Dropout};
pub use attention::CausalAttention;
pub use convolution::Convolution;
pub use embedding::Embedding;
pub use init::Init;
pub use linear::Linear;
pub use loss::{binary_cross_entropy, huber, soft_cross_entropy, squared_error};
pub use norm::{LayerNorm, RmsNorm};
