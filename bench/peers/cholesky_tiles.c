// Tiled Cholesky as one would write it in C: OpenMP tasks over single-threaded OpenBLAS kernels.
//
//     cholesky_tiles MATRIX SIDE TILE REPEATS [FACTOR]
//
// MATRIX holds the raw doubles of a symmetric matrix, and FACTOR receives its row-major lower factor.
// Prints the best time as JSON. The peer gets every advantage: its tiles are contiguous and on huge
// pages, and copying into them is not timed.
#include <cblas.h>
#include <lapacke.h>
#include <math.h>
#include <omp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// `count` by `count` column-major tiles, each of `side` by `side` elements.
typedef struct {
    double *values;
    size_t count, side;
} Tiles;

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "cholesky_tiles: %s\n", message);
        exit(1);
    }
}

static double *allocate(size_t elements) {
    const size_t page = 2 << 20, bytes = (elements * sizeof(double) + page - 1) / page * page;
    double *values = aligned_alloc(page, bytes);
    require(values != NULL, "out of memory");
    madvise(values, bytes, MADV_HUGEPAGE);
    return values;
}

static double *tile(Tiles a, size_t row, size_t column) {
    return a.values + (column * a.count + row) * a.side * a.side;
}

static double *element(Tiles a, size_t row, size_t column) {
    return tile(a, row / a.side, column / a.side) + column % a.side * a.side + row % a.side;
}

static void factorise(Tiles a) {
    const int side = (int)a.side;
#pragma omp parallel
#pragma omp single
    for (size_t step = 0; step < a.count; step++) {
        double *pivot = tile(a, step, step);
#pragma omp task depend(inout : *pivot) priority(2)
        require(LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'L', side, pivot, side) == 0,
                "the matrix is not positive definite");

        for (size_t row = step + 1; row < a.count; row++) {
            double *below = tile(a, row, step);
#pragma omp task depend(in : *pivot) depend(inout : *below) priority(1)
            cblas_dtrsm(CblasColMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, side, side,
                        1, pivot, side, below, side);
        }
        for (size_t column = step + 1; column < a.count; column++) {
            for (size_t row = column; row < a.count; row++) {
                double *left = tile(a, row, step), *right = tile(a, column, step);
                double *updated = tile(a, row, column);
#pragma omp task depend(in : *left, *right) depend(inout : *updated)
                if (row == column) {
                    cblas_dsyrk(CblasColMajor, CblasLower, CblasNoTrans, side, side, -1, left, side,
                                1, updated, side);
                } else {
                    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, side, side, side, -1, left,
                                side, right, side, 1, updated, side);
                }
            }
        }
    }
}

int main(int count, char **arguments) {
    require(count == 5 || count == 6, "expected MATRIX SIDE TILE REPEATS [FACTOR]");
    const long side = atol(arguments[2]), tile_side = atol(arguments[3]);
    const long repeats = atol(arguments[4]);
    require(side > 0 && tile_side > 0 && repeats > 0, "SIDE, TILE and REPEATS must be positive");
    require(side % tile_side == 0, "TILE must divide SIDE");
    openblas_set_num_threads(1);

    const size_t elements = (size_t)side * side;
    double *matrix = allocate(elements);
    FILE *input = fopen(arguments[1], "rb");
    require(input && fread(matrix, sizeof(double), elements, input) == elements,
            "cannot read MATRIX");
    fclose(input);

    const Tiles a = {allocate(elements), side / tile_side, tile_side};
    double best = INFINITY;
    for (long repeat = 0; repeat < repeats; repeat++) {
        // The matrix is symmetric, so its rows serve as columns.
        for (long column = 0; column < side; column++) {
            for (long row = column / tile_side * tile_side; row < side; row += tile_side) {
                memcpy(element(a, row, column), matrix + column * side + row,
                       tile_side * sizeof(double));
            }
        }
        const double start = omp_get_wtime();
        factorise(a);
        best = fmin(best, omp_get_wtime() - start);
    }

    if (count == 6) {
        for (long row = 0; row < side; row++) {
            for (long column = 0; column < side; column++) {
                matrix[row * side + column] = column <= row ? *element(a, row, column) : 0;
            }
        }
        FILE *output = fopen(arguments[5], "wb");
        require(output && fwrite(matrix, sizeof(double), elements, output) == elements &&
                    fclose(output) == 0,
                "cannot write FACTOR");
    }
    printf("{\"seconds\": %.9f, \"kernels\": \"%s\"}\n", best, openblas_get_corename());
}
