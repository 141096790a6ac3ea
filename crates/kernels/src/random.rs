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
    const ODD: [u32; 4] = [13, 15, 26, 6];
    const EVEN: [u32; 4] = [17, 29, 16, 24];
    const PARITY: u32 = 0x1bd1_1bda;

    let schedule = [key[0], key[1], key[0].xor(key[1]).xor(constant(PARITY))];
    let subkey = {
        #[inline(always)]
        |n: usize| [schedule[n % 3], schedule[(n + 1) % 3].wrapping_add(constant(n as u32))]
    };
    let block = add(counter, key);
    let block = add(rounds(block, ODD), subkey(1));
    let block = add(rounds(block, EVEN), subkey(2));
    let block = add(rounds(block, ODD), subkey(3));
    let block = add(rounds(block, EVEN), subkey(4));
    add(rounds(block, ODD), subkey(5))
}

/// Four rounds, written out so that a loop over blocks has no loop inside it.
#[inline(always)]
fn rounds<B: Bits>(block: [B; 2], [first, second, third, fourth]: [u32; 4]) -> [B; 2] {
    round(round(round(round(block, first), second), third), fourth)
}

#[inline(always)]
fn round<B: Bits>([a, b]: [B; 2], rotation: u32) -> [B; 2] {
    let a = a.wrapping_add(b);
    [a, b.shift_left(rotation).or(b.shift_right(32 - rotation)).xor(a)]
}

#[inline(always)]
fn add<B: Bits>([a, b]: [B; 2], subkey: [B; 2]) -> [B; 2] {
    [a.wrapping_add(subkey[0]), b.wrapping_add(subkey[1])]
}
