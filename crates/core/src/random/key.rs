//! Keys for random numbers.

use isoshard_kernels::expression::Op;
use isoshard_kernels::random::threefry;
use isoshard_layout::NamedSharding;

use crate::dtype::Literal;
use crate::error::or_panic;
use crate::{Array, DType, Error};

/// The source of one array of random numbers.
///
/// An element is Threefry2x32 of the key and its own row-major index, as in JAX, so it does not
/// depend on who computes it. Using a key twice gives the same numbers twice: derive new keys with
/// [`split`](Key::split) or [`fold_in`](Key::fold_in).
///
/// To transforms a key is a `u64` array without dimensions. A jitted function that takes one is not
/// traced again for another, while a key that it captures is fixed. A traced key has no value yet, so
/// keys have no `==`: compare their [`words`](Key::words).
#[derive(Clone, Debug)]
pub struct Key(Held);

#[derive(Clone, Debug)]
enum Held {
    /// Known here, so that deriving others queues no work.
    Words([u32; 2]),
    Array(Array),
}

impl Key {
    /// The key that `jax.random.key(seed)` gives with 64-bit types enabled. For a negative seed, cast it.
    pub const fn new(seed: u64) -> Self {
        Key::from_words(words(seed))
    }

    /// The key with these two words, as `jax.random.key_data` shows them.
    pub const fn from_words(words: [u32; 2]) -> Self {
        Key(Held::Words(words))
    }

    /// The key's two words.
    ///
    /// # Errors
    /// If it is traced, or derived from a poisoned array.
    pub fn words(&self) -> Result<[u32; 2], Error> {
        match &self.0 {
            Held::Words(words) => Ok(*words),
            Held::Array(array) => array.item().map(words),
        }
    }

    /// The key whose first word is the upper half of `array`, and whose second is the lower.
    ///
    /// # Panics
    /// Unless `array` is a `u64` without dimensions.
    #[track_caller]
    pub fn from_array(array: Array) -> Self {
        let is_key = array.dtype() == DType::U64 && array.rank() == 0;
        assert!(is_key, "a key is a uint64 without dimensions, not {array}");
        Key(Held::Array(array))
    }

    /// The array that [`from_array`](Key::from_array) takes.
    pub fn to_array(&self) -> Array {
        self.near(&NamedSharding::unplaced())
    }

    /// Its array. If that is still to be made, each device of `sharding` makes its own.
    pub(super) fn near(&self, sharding: &NamedSharding) -> Array {
        match &self.0 {
            &Held::Words([high, low]) => {
                let everywhere = NamedSharding::replicated(sharding.mesh());
                or_panic(Array::full(&[], u64::from(high) << 32 | u64::from(low), &everywhere))
            }
            Held::Array(array) => array.clone(),
        }
    }

    /// `count` new, independent keys. They are the elements of [`Array::random_bits`] in `u64`, which
    /// so gives an array of keys.
    pub fn split(&self, count: usize) -> Vec<Key> {
        (0..count as u64).map(|number| self.child(number)).collect()
    }

    /// [`split`](Key::split) for a pattern: `let [weights, dropout] = key.split_array();`.
    pub fn split_array<const N: usize>(&self) -> [Key; N] {
        std::array::from_fn(|number| self.child(number as u64))
    }

    /// The key numbered `data` among those that [`split`](Key::split) gives.
    #[must_use]
    pub fn fold_in(&self, data: u64) -> Key {
        self.child(data)
    }

    /// [`fold_in`](Key::fold_in) for a number in an array or a tensor, which may be traced, such as that
    /// of a training step.
    ///
    /// # Panics
    /// Unless `data` is an integer without dimensions, or if it and the key lie on different meshes.
    #[must_use]
    #[track_caller]
    pub fn fold_in_array(&self, data: &impl AsRef<Array>) -> Key {
        let data = data.as_ref();
        let is_number = data.dtype().is_integer() && data.rank() == 0;
        assert!(is_number, "fold_in_array: {data} is not an integer without dimensions");
        let operands = [&self.to_array(), &data.convert(DType::U64)];
        Key(Held::Array(Array::elementwise(Op::Threefry, &operands)))
    }

    fn child(&self, number: u64) -> Key {
        match &self.0 {
            Held::Words(own) => Key::from_words(threefry(*own, words(number))),
            Held::Array(array) => Key(Held::Array(child(array, number))),
        }
    }
}

/// [`Key::from_array`] without its check, for a stack of trees, whose keys have more dimensions and are
/// never handed out.
pub fn unchecked_key(array: Array) -> Key {
    Key(Held::Array(array))
}

/// The key numbered `number` among those that `key` splits into.
pub(super) fn child(key: &Array, number: u64) -> Array {
    Array::elementwise(Op::Threefry, &[key, &key.literal(Literal::new(number), DType::U64)])
}

const fn words(value: u64) -> [u32; 2] {
    [(value >> 32) as u32, value as u32]
}
