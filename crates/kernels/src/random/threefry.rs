//! The block function behind all random numbers.

use crate::math::Bits;

/// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011), as JAX uses it.
///
/// ```
/// # use isoshard_kernels::random::threefry;
/// assert_eq!(threefry([0, 0], [0, 0]), [0x6b20_0159, 0x99ba_4efe]);
/// ```
#[inline(always)]
pub fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    threefry_of(key, counter, |word| word)
}

/// [`threefry`] on any stand-in for words of 32 bits, which `constant` makes.
#[inline(always)]
pub(crate) fn threefry_of<B: Bits>(
    key: [B; 2],
    counter: [B; 2],
    constant: impl Fn(u32) -> B,
) -> [B; 2] {
    let (mut a, mut b) = ([counter[0]], [counter[1]]);
    threefry_in_place(key, &mut a, &mut b, constant);
    [a[0], b[0]]
}

/// Replaces each counter `[a[i], b[i]]` by its block.
///
/// A block is one long chain of dependent steps. Taking all blocks through a few rounds at a time
/// gives the processor other chains to work on while it waits.
#[inline(always)]
pub(super) fn threefry_in_place<B: Bits>(
    key: [B; 2],
    a: &mut [B],
    b: &mut [B],
    constant: impl Fn(u32) -> B,
) {
    const ODD: [u32; 4] = [13, 15, 26, 6];
    const EVEN: [u32; 4] = [17, 29, 16, 24];
    const PARITY: u32 = 0x1bd1_1bda;

    let schedule = [key[0], key[1], key[0].xor(key[1]).xor(constant(PARITY))];
    let subkey =
        |n: usize| [schedule[n % 3], schedule[(n + 1) % 3].wrapping_add(constant(n as u32))];
    rounds(a, b, [], subkey(0));
    rounds(a, b, ODD, subkey(1));
    rounds(a, b, EVEN, subkey(2));
    rounds(a, b, ODD, subkey(3));
    rounds(a, b, EVEN, subkey(4));
    rounds(a, b, ODD, subkey(5));
}

/// Mixes each pair of words once for each rotation, then adds `subkey`.
#[inline(always)]
fn rounds<B: Bits, const N: usize>(a: &mut [B], b: &mut [B], rotations: [u32; N], subkey: [B; 2]) {
    for (a, b) in a.iter_mut().zip(b) {
        for &rotation in &rotations {
            *a = a.wrapping_add(*b);
            *b = b.shift_left(rotation).or(b.shift_right(32 - rotation)).xor(*a);
        }
        *a = a.wrapping_add(subkey[0]);
        *b = b.wrapping_add(subkey[1]);
    }
}
