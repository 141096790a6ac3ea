// MPI's own sum of a vector of floats from each rank.
//
//     allreduce BYTES REPEATS
//
// Prints the best time of the slowest rank as JSON. Its buffers are on huge pages and already touched.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static float *allocate(size_t bytes) {
    const size_t page = 2 << 20, whole = (bytes + page - 1) / page * page;
    float *values = aligned_alloc(page, whole);
    if (values == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
    madvise(values, whole, MADV_HUGEPAGE);
    return values;
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    if (count != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const size_t bytes = strtoull(arguments[1], NULL, 10);
    const int len = bytes / sizeof(float);
    float *terms = allocate(bytes), *sum = allocate(bytes);
    for (int at = 0; at < len; at++) terms[at] = sum[at] = rank + at % 1000;

    double best = INFINITY;
    for (int repeats = atoi(arguments[2]); repeats > 0; repeats--) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        MPI_Allreduce(terms, sum, len, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        double seconds = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        best = fmin(best, seconds);
    }
    if (sum[len - 1] != ranks * (ranks - 1) / 2 + ranks * ((len - 1) % 1000)) {
        MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (rank == 0) printf("{\"seconds\": %.9f}\n", best);
    return MPI_Finalize();
}
