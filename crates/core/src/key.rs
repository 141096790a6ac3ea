//! Keys for random numbers.

use isoshard_kernels::random::threefry;

/// The source of one array of random numbers.
///
/// An element is Threefry2x32 of the key and its own row-major index, as in JAX, so it does not
/// depend on who computes it. Using a key twice gives the same numbers twice: derive new keys with
/// [`split`](Key::split) or [`fold_in`](Key::fold_in).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u32; 2]);

impl Key {
    /// The key that `jax.random.key(seed)` gives with 64-bit types enabled.
    pub const fn new(seed: i64) -> Self {
        Key(words(seed as u64))
    }

    /// The key with these two words, as `jax.random.key_data` shows them.
    pub const fn from_words(words: [u32; 2]) -> Self {
        Key(words)
    }

    /// The key's two words.
    pub const fn words(self) -> [u32; 2] {
        self.0
    }

    /// `count` new, independent keys.
    pub fn split(self, count: usize) -> Vec<Key> {
        (0..count as u64).map(|index| Key(threefry(self.0, words(index)))).collect()
    }

    /// The key numbered `data` among those that [`split`](Key::split) gives.
    #[must_use]
    pub fn fold_in(self, data: u32) -> Key {
        Key(threefry(self.0, [0, data]))
    }
}

const fn words(value: u64) -> [u32; 2] {
    [(value >> 32) as u32, value as u32]
}
