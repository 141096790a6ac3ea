//! Constructors. Each takes a sharding, or `None` for an unplaced array, and makes only shards.

use isoshard_kernels::{Dims, for_each_index};
use isoshard_layout::NamedSharding;

use super::Array;
use crate::array_type::ArrayType;
use crate::dtype::Literal;
use crate::error::refuse;
use crate::primitive::operation::{Form, Operation};
use crate::{DType, Element, Error};

impl Array {
    /// An array of `values`, which are in row-major order.
    ///
    /// # Errors
    /// If their number does not fit the shape, and as [`Array::full`].
    pub fn from_slice<'a, T: Element>(
        shape: &[usize],
        values: &[T],
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        let of = ArrayType::new(T::DTYPE, shape, sharding.into())?;
        let len: usize = shape.iter().product();
        if len != values.len() {
            refuse!(Shape, "the shape {shape:?} takes {len} values, not {}", values.len());
        }
        let mut rest = values;
        Array::from_chunks(of, |_, chunk| {
            chunk.copy_from_slice(rest.split_off(..chunk.len()).expect("the values were counted"));
            Ok(())
        })
    }

    /// [`from_slice`](Array::from_slice) of a vector.
    ///
    /// # Errors
    /// The same.
    pub fn from_vec<'a, T: Element>(
        shape: &[usize],
        values: Vec<T>,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        Array::from_slice(shape, &values, sharding)
    }

    /// An array of what `element` returns for each index. It is called once for each, in row-major
    /// order.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn from_fn<'a, T: Element>(
        shape: &[usize],
        sharding: impl Into<Option<&'a NamedSharding>>,
        mut element: impl FnMut(&[usize]) -> T,
    ) -> Result<Array, Error> {
        let mut index = Dims::from(shape);
        Array::from_chunks(ArrayType::new(T::DTYPE, shape, sharding.into())?, |region, chunk| {
            let mut slots = chunk.iter_mut();
            for_each_index(&region.shape().collect::<Dims>(), |offset| {
                for ((index, range), offset) in index.iter_mut().zip(region.ranges()).zip(offset) {
                    *index = range.start + offset;
                }
                *slots.next().expect("the chunk has room") = element(&index);
            });
            Ok(())
        })
    }

    /// An array with `value` everywhere.
    ///
    /// # Errors
    /// If the sharding has more dimensions than the shape, or the array would not fit in memory.
    pub fn full<'a, T: Element>(
        shape: &[usize],
        value: T,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        Array::generate(Form::Fill(Literal::new(value)), T::DTYPE, shape, sharding.into())
    }

    /// An array of zeros.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn zeros<'a>(
        shape: &[usize],
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        Array::generate(Form::Fill(Literal::ZERO), dtype, shape, sharding.into())
    }

    /// An array of ones.
    ///
    /// # Errors
    /// As [`Array::full`].
    pub fn ones<'a>(
        shape: &[usize],
        dtype: DType,
        sharding: impl Into<Option<&'a NamedSharding>>,
    ) -> Result<Array, Error> {
        Array::generate(Form::Fill(Literal::nearest(1.0, dtype)), dtype, shape, sharding.into())
    }

    fn generate(
        form: Form,
        dtype: DType,
        shape: &[usize],
        sharding: Option<&NamedSharding>,
    ) -> Result<Array, Error> {
        let of = ArrayType::new(dtype, shape, sharding)?;
        Ok(Array::apply(Operation::onto(form, 0, &of), &[])?.known_good()?.spelled(&of.sharding))
    }
}
