// A batch of matrix products: by the tree, whose first leaf goes on from `start` if it CARRIES; or if it
// ELIMINATES, as one chain for each element.
//
// A group makes a tile of SIDE x SIDE results, and an item OWN x OWN of them in registers, as quads that lie 64
// apart. The operands pass through shared memory STEP terms at a time. While one step is multiplied, the next is
// on its way into registers, so a step takes one barrier.
//
// A finished leaf joins a stack of nodes. Its top is a second tile of registers, and so only every other leaf
// touches the rest, which is in private memory.
#define SIDE (64 * QUADS)
#define OWN (4 * QUADS)
#define STEP 16
#define PITCH (SIDE + 4)  // The spare quad spreads a column over the banks.
#define BAND_OF_TILES 8   // Groups go down so many rows of tiles before across, to share operands in the cache.

#define QUAD_OF(S) struct ALIGNED(4 * sizeof(S)) { S at[4]; }
typedef QUAD_OF(T) Quad;
typedef QUAD_OF(A) QuadA;
typedef QUAD_OF(B) QuadB;

typedef struct {
    Layout batch;
    u32 len, across, term, outer;  // Its rows, and the strides along them and along both contracted axes.
    u32 is_along_terms;            // Whether its quads are of terms, and not of rows.
    u32 along;                     // The stride within a quad.
    u32 is_aligned;                // Whether each quad is one aligned piece of memory.
} Factor;
typedef struct { Layout batch; u32 down, across; } Matrix;
typedef struct {
    Index batch;
    u32 outers, terms, carried, leaf_bits;
    i32 low, high;  // The band of diagonals to eliminate in.
    Factor a, b;
    Matrix out, start;
} Task;

// An item's first quad in a step of a factor. A second one is 8 terms on.
typedef struct { u32 row, term, at, rows_left; } Share;

FUNCTION Share share_of(Factor factor, Index batch, u32 first_row) {
    Share share;
    share.row = factor.is_along_terms ? ITEM / (4 / QUADS) : ITEM % (SIDE / 4) * 4;
    share.term = factor.is_along_terms ? ITEM % (4 / QUADS) * 4 : ITEM / (SIDE / 4);
    share.at = place(factor.batch, batch) + (first_row + share.row) * factor.across + share.term * factor.term;
    share.rows_left = factor.len - first_row;
    return share;
}

// Reads an item's quads of the step from `term` on. What lies outside the operand is +0, and changes no chain.
#define FETCH(quads, StoredQuad, memory, factor, share)                                                      \
    if (factor.is_aligned && share.rows_left >= SIDE && term >= CARRIED && term + STEP <= task.terms) {      \
        UNROLLED for (u32 quad = 0; quad < QUADS; quad++)                                                    \
            quads[quad] = *(GLOBAL const StoredQuad *)(memory + PLACE(factor, share, quad));                 \
    } else UNROLLED for (u32 quad = 0; quad < QUADS; quad++) {                                               \
        u32 k = term + 8 * quad + share.term - CARRIED, terms = task.terms - CARRIED;                        \
        u32 first = factor.is_along_terms ? k : share.row, from = PLACE(factor, share, quad);                \
        u32 len = factor.is_along_terms ? (share.row < share.rows_left ? terms : 0)                          \
                                        : (k < terms ? share.rows_left : 0);                                 \
        UNROLLED for (u32 each = 0; each < 4; each++, from += factor.along)                                  \
            quads[quad].at[each] = first + each < len ? memory[from] : 0;                                    \
    }
#define PLACE(factor, share, quad) (share.at + outer * factor.outer + (term + 8 * quad) * factor.term)
#define CARRIED (CARRIES ? task.carried : 0)

#define STASH(tile, quads, WIDEN, factor, share)                                                             \
    UNROLLED for (u32 quad = 0; quad < QUADS; quad++) {                                                      \
        Quad wide;                                                                                           \
        UNROLLED for (u32 each = 0; each < 4; each++) wide.at[each] = WIDEN(quads[quad].at[each]);           \
        u32 to = (share.term + 8 * quad) * PITCH + share.row;                                                \
        if (factor.is_along_terms) {                                                                         \
            IN_SHARED T *column = (IN_SHARED T *)tile + to;                                                  \
            UNROLLED for (u32 each = 0; each < 4; each++) column[each * PITCH] = wide.at[each];              \
        } else tile[to / 4] = wide;                                                                          \
    }

#define FOR_EACH_QUAD UNROLLED for (u32 i = 0; i < OWN; i++) UNROLLED for (u32 q = 0; q < QUADS; q++)
#define FOR_EACH_RESULT FOR_EACH_QUAD UNROLLED for (u32 j = 0; j < 4; j++)
#define ROW (first_row + 4 * down + 64 * (i / 4) + i % 4)
#define COLUMN (first_column + 4 * across + 64 * q + j)
#define IS_WANTED \
    (ROW < task.a.len && COLUMN < task.b.len && (!ELIMINATES || ((i32)(COLUMN - ROW) >= task.low && (i32)(COLUMN - ROW) <= task.high)))

KERNEL product(Task task, GLOBAL T *out, GLOBAL const A *a, GLOBAL const B *b, GLOBAL const T *start) {
    SHARED Quad tiles_of_a[2][STEP * PITCH / 4], tiles_of_b[2][STEP * PITCH / 4];
    u32 tile_rows = (task.a.len + SIDE - 1) / SIDE, tile_columns = (task.b.len + SIDE - 1) / SIDE;
    u32 tile = GROUP % (tile_rows * tile_columns), band = tile / (BAND_OF_TILES * tile_columns) * BAND_OF_TILES;
    u32 band_rows = tile_rows - band < BAND_OF_TILES ? tile_rows - band : BAND_OF_TILES;
    u32 first_row = (band + (tile - band * tile_columns) % band_rows) * SIDE;
    u32 first_column = (tile - band * tile_columns) / band_rows * SIDE;
    Index batch = unravel(GROUP / (tile_rows * tile_columns), task.batch);
    // The 32 items of a warp make 4 x 8 quads, and so read few distinct ones.
    u32 across = ITEM % 8 + ITEM / 32 % 2 * 8, down = ITEM / 8 % 4 + ITEM / 64 * 4;
    i32 diagonal = (i32)(first_column - first_row);
    u32 outers = ELIMINATES && (diagonal + SIDE <= task.low || diagonal - SIDE >= task.high) ? 0 : task.outers;

    Quad sums[OWN][QUADS];
    FOR_EACH_RESULT sums[i][q].at[j] = 0;
    if (ELIMINATES || CARRIES) {
        u32 corner = place(task.start.batch, batch);
        FOR_EACH_RESULT if (IS_WANTED) sums[i][q].at[j] = start[corner + ROW * task.start.down + COLUMN * task.start.across];
    }
#if !ELIMINATES
    Quad top[OWN][QUADS], stack[DEPTH][OWN][QUADS];
    FOR_EACH_RESULT top[i][q].at[j] = 0;
    u64 waiting = 0;
#endif

    Share of_a = share_of(task.a, batch, first_row), of_b = share_of(task.b, batch, first_column);
    QuadA from_a[QUADS];
    QuadB from_b[QUADS];
    u32 outer = 0, term = 0, turn = 0;
    FETCH(from_a, QuadA, a, task.a, of_a)
    FETCH(from_b, QuadB, b, task.b, of_b)
    do {
        u64 position = (u64)outer << task.leaf_bits | term / 64;
        do {
            STASH(tiles_of_a[turn], from_a, WIDEN_A, task.a, of_a)
            STASH(tiles_of_b[turn], from_b, WIDEN_B, task.b, of_b)
            BARRIER();
            term += STEP;
            if (term >= task.terms) term = 0, outer++;
            if (outer < outers) {
                FETCH(from_a, QuadA, a, task.a, of_a)
                FETCH(from_b, QuadB, b, task.b, of_b)
            }
            UNROLLED for (u32 k = 0; k < STEP; k++) {
                Quad left[QUADS], right[QUADS];
                UNROLLED for (u32 q = 0; q < QUADS; q++) {
                    left[q] = tiles_of_a[turn][k * (PITCH / 4) + down + 16 * q];
                    right[q] = tiles_of_b[turn][k * (PITCH / 4) + across + 16 * q];
                }
                FOR_EACH_RESULT {
                    T factor = left[i / 4].at[i % 4];
                    sums[i][q].at[j] = fma(ELIMINATES ? -factor : factor, right[q].at[j], sums[i][q].at[j]);
                }
            }
            turn ^= 1;
        } while (term % 64 != 0);

#if !ELIMINATES
        u32 merges, height = ONES(waiting);
        u64 next = outer < outers ? (u64)outer << task.leaf_bits | term / 64 : 0;
        MERGES_AFTER(merges, waiting, position, next)
        // A leaf that is pushed is added to zeros. A copy would have the compiler keep a third tile.
        if (merges == 0 && height > 0) {
            FOR_EACH_QUAD stack[height - 1][i][q] = top[i][q];
            FOR_EACH_RESULT top[i][q].at[j] = 0;
        }
        FOR_EACH_RESULT top[i][q].at[j] += sums[i][q].at[j];
        ROLLED for (u32 merge = 1; merge < merges; merge++) {
            FOR_EACH_QUAD sums[i][q] = stack[height - 1 - merge][i][q];
            FOR_EACH_RESULT top[i][q].at[j] += sums[i][q].at[j];
        }
        FOR_EACH_RESULT sums[i][q].at[j] = 0;
#endif
    } while (outer < outers);

    u32 corner = place(task.out.batch, batch);
    FOR_EACH_RESULT if (IS_WANTED) {
#if ELIMINATES
        T result = CANONICAL(sums[i][q].at[j]);
#else
        T result = FINISH(top[i][q].at[j]);
#endif
        out[corner + ROW * task.out.down + COLUMN * task.out.across] = result;
    }
}
