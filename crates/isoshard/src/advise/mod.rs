//! Layouts chosen for you: ranking them by their estimated time, within a budget of memory.
//!
//! An [`Advisor`] traces a function under many layouts, and runs nothing. For [`Array`]s it ranks
//! [shardings](Advisor::shardings), and for typed programs the [bindings](Advisor::bindings) of their
//! mesh axes. No layout changes a bit of the result, so taking its advice is always safe.
//!
//! ```
//! use isoshard::advise::Advisor;
//! use isoshard::{Array, DType};
//!
//! let a = Array::ones(&[1024, 256], DType::F32, None)?;
//! let b = Array::ones(&[256, 512], DType::F32, None)?;
//! let advisor = Advisor::new(&"x=2,y=2".parse()?)?;
//! let ranking = advisor.shardings((&a, &b), |(a, b)| a.matmul(b))?;
//!
//! let (a, b) = ranking.best().layout.apply(&(a, b))?;
//! assert_eq!(a.matmul(&b).sharding().mesh().devices().len(), 4);
//! # Ok::<(), isoshard::Error>(())
//! ```
//!
//! Estimates are for devices with private memory, as in [isolated](crate::RuntimeBuilder::isolated)
//! mode: each replica is computed, and each transfer is a copy.

mod bindings;
mod ranking;

pub use isoshard_core::advice::{Calibration, Estimate};
use isoshard_core::advice::{Limits, rank_all, rank_shardings};
use isoshard_core::internal::poisoned;

pub use self::ranking::{Choice, Ranking, Shardings};
use crate::layout::{self, NamedSharding};
use crate::shape::DistinctMeshAxes;
use crate::{Arguments, Array, DType, Error, ErrorKind, Explanation, Mesh, Tree};

/// Ranks layouts on one mesh.
#[derive(Clone, Debug)]
#[must_use]
pub struct Advisor {
    mesh: layout::Mesh,
    calibration: Calibration,
    limits: Limits,
}

impl Advisor {
    /// An advisor for this machine, which it [measures](Calibration::measure) first.
    ///
    /// # Errors
    /// If that fails.
    pub fn new(mesh: &layout::Mesh) -> Result<Self, Error> {
        Ok(Advisor::with_calibration(mesh, Calibration::measure()?))
    }

    /// An advisor that measures nothing. With the same number of threads, it always ranks alike.
    pub fn with_calibration(mesh: &layout::Mesh, calibration: Calibration) -> Self {
        Advisor { mesh: mesh.clone(), calibration, limits: Limits::default() }
    }

    /// Leaves out the layouts under which a device would [hold](Explanation::peak_memory) more than
    /// so many bytes.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.limits.memory = Some(bytes);
        self
    }

    /// Estimates at most so many layouts, and at least one. The default is 4096, and for
    /// [`shardings`](Advisor::shardings) fewer where the function or the mesh is large.
    pub fn most_layouts(mut self, count: usize) -> Self {
        self.limits.layouts = Some(count.max(1));
        self
    }

    /// Ranks shardings of the [`Array`]s among `arguments`, by what `f` would cost.
    ///
    /// `f` is traced once for each layout, as by [`explain`](crate::explain()). Only the types of the
    /// arrays matter, so they can be [stand-ins](stand_in). Tensors and keys stay as they are.
    /// Results lie wherever `f` leaves them: if one becomes an argument of the next call, have `f`
    /// [put](Array::device_put) it where that argument lies, so that the move is counted.
    ///
    /// # Errors
    /// If no layout fits the [budget](Advisor::memory), of the kind [`ErrorKind::OutOfMemory`] and with
    /// the least budget that would do. If `f` cannot be planned under any layout.
    pub fn shardings<A: Arguments, R: Tree>(
        &self,
        arguments: A,
        f: impl Fn(A::Traced<'_>) -> R,
    ) -> Result<Ranking<Shardings>, Error> {
        let (structure, arrays) = arguments.into_node().flatten();
        let are_free = structure.slots().into_iter().map(|slot| slot.axes.is_none());
        let arguments: Vec<_> = arrays.into_iter().zip(are_free).collect();
        let body = |arrays: Vec<Array>| {
            f(A::lend(&Tree::from_node(structure.fill(arrays)))).to_node().flatten().1
        };
        let ranked =
            rank_shardings(&self.mesh, &arguments, (&self.calibration, self.limits), &body)?;
        Ok(Ranking::new(ranked, Shardings))
    }

    /// Ranks the ways to [bind](Mesh::bind) the mesh axes `M` to the axes of the mesh.
    ///
    /// `explain` is given each typed mesh, makes arguments on it, and returns the
    /// [explanation](crate::explain()) of a function of them. Arguments that are made from the
    /// [placeholder](crate::checkpoint::placeholder) of a key take no memory. A binding for which it
    /// fails is left out, and so is one that only swaps axes of the same size.
    ///
    /// ```
    /// use isoshard::{Key, advise::Advisor, checkpoint::placeholder, prelude::*};
    /// axes!(Batch, Embed, Hidden);
    /// mesh_axes!(Data, Model);
    ///
    /// let advisor = Advisor::new(&"a=2,b=2".parse()?)?.memory(5 << 30);
    /// let ranking = advisor.bindings(|mesh: &Mesh<(Data, Model)>| {
    ///     let key = placeholder(&Key::new(0));
    ///     let x = Tensor::normal(&key, mesh.layout((Batch.over(Data).of(64), Embed.of(65_536))));
    ///     let w = Tensor::normal(&key, mesh.layout((Embed.of(65_536), Hidden.over(Model).of(65_536))));
    ///     explain((&x, &w), |(x, w)| x.dot(w, Embed))
    /// })?;
    /// assert_eq!(ranking.best().layout.size(Model), 4);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`shardings`](Advisor::shardings), and if there are more bindings than the
    /// [most layouts](Advisor::most_layouts).
    pub fn bindings<M: DistinctMeshAxes>(
        &self,
        explain: impl FnMut(&Mesh<M>) -> Result<Explanation, Error>,
    ) -> Result<Ranking<Mesh<M>>, Error> {
        let all = bindings::all(&self.mesh, M::LABELS.len(), self.limits.layouts)?;
        let meshes = all.into_iter().map(|bindings| Mesh::unchecked(self.mesh.clone(), bindings));
        let ranked = rank_all(meshes.collect(), (&self.calibration, self.limits), explain)?;
        Ok(Ranking::new(ranked, |mesh| mesh))
    }
}

/// An array that has this shape and element type, but no values and no memory.
///
/// ```
/// # use isoshard::{DType, advise::stand_in};
/// let terabytes = stand_in(&[1 << 20, 1 << 20], DType::F32)?;
/// assert!(terabytes.wait().is_err());
/// # Ok::<(), isoshard::Error>(())
/// ```
///
/// # Errors
/// If the shape has more than 64 dimensions or 2⁵⁶ elements.
pub fn stand_in(shape: &[usize], dtype: DType) -> Result<Array, Error> {
    let cause = Error::new(ErrorKind::Argument, "a stand-in has no values");
    poisoned(cause, dtype, shape, &NamedSharding::unplaced())
}
