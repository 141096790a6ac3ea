// ScaLAPACK's Cholesky factorisation of a seeded matrix that is already block-cyclic.
//
//     pdpotrf SIDE BLOCK GRID_ROWS L|U REPEATS
//
// Prints the best time of the slowest rank as JSON, with the OpenBLAS kernels that ran. It works in
// place on huge pages, and filling the matrix is not timed.
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

// ScaLAPACK has no header.
void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridinfo(int context, int *rows, int *columns, int *row, int *column);
int numroc_(const int *len, const int *block, const int *place, const int *first, const int *places);
void descinit_(int *description, const int *rows, const int *columns, const int *block_rows,
               const int *block_columns, const int *first_row, const int *first_column,
               const int *context, const int *stride, int *info);
void pdpotrf_(const char *triangle, const int *side, double *a, const int *row, const int *column,
              const int *description, int *info, size_t triangle_len);
char *openblas_get_corename(void);

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "pdpotrf: %s\n", message);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

// The index in the whole matrix of a rank's own row or column.
static int global(int own, int block, int place, int places) {
    return (own / block * places + place) * block + own % block;
}

// The product of a factor that has 2 on its diagonal and 1 beside it, and so is known exactly.
static double element(int i, int j) { return i == j ? i + 4 : (i < j ? i : j) + 2; }

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    require(count == 6, "expected SIDE BLOCK GRID_ROWS L|U REPEATS");
    const int side = atoi(arguments[1]), block = atoi(arguments[2]), zero = 0, one = 1;
    int rank, ranks, context, rows = atoi(arguments[3]), columns, row, column, info, description[9];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "Row", rows, ranks / rows);
    Cblacs_gridinfo(context, &rows, &columns, &row, &column);
    const int height = numroc_(&side, &block, &row, &zero, &rows);
    const int width = numroc_(&side, &block, &column, &zero, &columns);
    // A stride that is a power of two would put a block's columns in the same cache sets.
    const int stride = height + 8;
    descinit_(description, &side, &side, &block, &block, &zero, &zero, &context, &stride, &info);
    const size_t page = 2 << 20, bytes = ((size_t)stride * width * sizeof(double) / page + 1) * page;
    double *a = aligned_alloc(page, bytes);
    require(info == 0 && a != NULL, "cannot lay the matrix out");
    madvise(a, bytes, MADV_HUGEPAGE);

    double best = INFINITY;
    for (int repeats = atoi(arguments[5]); repeats > 0; repeats--) {
        for (int j = 0; j < width; j++) {
            for (int i = 0; i < height; i++) {
                a[(size_t)j * stride + i] =
                    element(global(i, block, row, rows), global(j, block, column, columns));
            }
        }
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        pdpotrf_(arguments[4], &side, a, &one, &one, description, &info, 1);
        double seconds = MPI_Wtime() - start;
        require(info == 0, "the factorisation failed");
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        best = fmin(best, seconds);
    }
    for (int j = 0; j < width; j++) {
        for (int i = 0; i < height; i++) {
            const int below = global(i, block, row, rows) - global(j, block, column, columns);
            const bool is_factor = *arguments[4] == 'L' ? below >= 0 : below <= 0;
            const double error = a[(size_t)j * stride + i] - (below == 0 ? 2 : 1);
            require(!is_factor || fabs(error) < 1e-6, "the factor is wrong");
        }
    }
    if (rank == 0) printf("{\"seconds\": %.9f, \"kernels\": \"%s\"}\n", best, openblas_get_corename());
    return MPI_Finalize();
}
