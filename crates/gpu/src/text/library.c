// What the library's kernels share: the twins of `Float` and of the casts, and strided indexing.

#define FLOAT_FUNCTIONS(T, U, OF, BITS, INFINITE, LEAST, ONE_NAN)                                  \
    FUNCTION U bits_##T(T x) { return (BITS(x) << 1 >> 1) > INFINITE ? ONE_NAN : BITS(x); }        \
    FUNCTION T canonical_##T(T x) { return OF(bits_##T(x)); }                                      \
    FUNCTION T root_##T(T x) { return canonical_##T(x + (T)0); }                                   \
    FUNCTION T minimum_##T(T a, T b) { return OF(BITS(a < b ? a : b) | BITS(b < a ? b : a)); }     \
    FUNCTION T maximum_##T(T a, T b) { return -minimum_##T(-a, -b); }                              \
    FUNCTION T binade_##T(T x) {                                                                   \
        U exponent = BITS(x) & INFINITE;                                                           \
        return OF(exponent == 0 ? LEAST : exponent == INFINITE ? INFINITE - LEAST : exponent);     \
    }
FLOAT_FUNCTIONS(f32, u32, F32_OF, BITS_OF_F32, 0x7f800000u, 0x00800000u, 0x7fc00000u)
FLOAT_FUNCTIONS(f64, u64, F64_OF, BITS_OF_F64, ((u64)0x7ff << 52), ((u64)1 << 52), ((u64)0xfff << 51))

// Floats of 16 bits are held as their bits.
FUNCTION u16 canonical_f16(u16 x) { return (x & 0x7fff) > 0x7c00 ? (u16)0x7e00 : x; }
FUNCTION u16 canonical_bf16(u16 x) { return (x & 0x7fff) > 0x7f80 ? (u16)0x7fc0 : x; }
FUNCTION f32 widen_bf16(u16 x) { return F32_OF((u32)x << 16); }
#define widen_f32(x) (x)
#define widen_f64(x) (x)
#define REBIAS ((127u - 15u) << 23)

FUNCTION f32 widen_f16(u16 x) {
    u32 magnitude = x & 0x7fffu;
    u32 widened = magnitude < 0x0400   ? BITS_OF_F32((f32)magnitude * F32_OF(0x33800000))
                  : magnitude < 0x7c00 ? (magnitude << 13) + REBIAS
                                       : magnitude << 13 | 0x7f800000u;
    return F32_OF((x & 0x8000u) << 16 | widened);
}

FUNCTION u32 shift_to_nearest(u32 bits, u32 count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

FUNCTION u16 narrow_bf16(f32 x) { return (u16)shift_to_nearest(bits_f32(x), 16); }

FUNCTION u16 narrow_f16(f32 x) {
    u32 magnitude = BITS_OF_F32(x) & 0x7fffffffu, normal = shift_to_nearest(magnitude - REBIAS, 13);
    u32 narrowed = magnitude < 0x38800000u ? BITS_OF_F32(F32_OF(magnitude) + 0.5f) - 0x3f000000u
                   : normal < 0x7c00       ? normal
                                           : 0x7c00u;
    return (u16)(magnitude > 0x7f800000u ? 0x7e00u : (BITS_OF_F32(x) >> 16 & 0x8000u) | narrowed);
}

// Rounded to odd, on the way to 16 bits.
FUNCTION f32 odd_f32(f64 x) {
    f64 given = fabs(x), got = fabs((f64)(f32)x);
    return F32_OF((BITS_OF_F32((f32)x) - (u32)(got > given)) | (u32)(got != given));
}

FUNCTION f64 odd_u64(u64 x) {
    u64 lost = x >> 53 == 0 ? 0 : x & 0x7ff;
    return (f64)((x - lost) | (u64)(lost != 0) << 11);
}

FUNCTION f64 odd_i64(i64 x) { return x < 0 ? -odd_u64(0 - (u64)x) : odd_u64((u64)x); }

// A space has RANK axes, the innermost first. Places count elements, and wrap around for strides that go back.
typedef struct { u32 along[RANK]; } Index;
typedef struct { u32 first, strides[RANK]; } Layout;

FUNCTION Index unravel(u32 number, Index shape) {
    Index index;
    UNROLLED for (int axis = 0; axis < RANK; axis++) {
        u32 rest = 0;
        if (number >= shape.along[axis]) rest = number / shape.along[axis];
        index.along[axis] = number - rest * shape.along[axis];
        number = rest;
    }
    return index;
}

FUNCTION u32 place(Layout layout, Index index) {
    u32 at = layout.first;
    UNROLLED for (int axis = 0; axis < RANK; axis++) at += index.along[axis] * layout.strides[axis];
    return at;
}

// The tree, by the positions of its terms. `waiting` has a bit for each level at which a left child waits.
// Gives the additions that follow the term at `position`, where the next is at `next`, or 0 after the last.
#define MERGES_AFTER(merges, waiting, position, next)                                              \
    {                                                                                              \
        u64 level = (u64)1 << ((next) == 0 ? 63 : 63 - LEADING_ZEROS((position) ^ (next)));        \
        merges = ONES(waiting & (level - 1));                                                      \
        waiting = (waiting & ~(level - 1)) | level;                                                \
    }
