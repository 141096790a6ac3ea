// Empty tasks under OpenMP's `depend`, or with -DSTARPU under StarPU.
// Usage: empty_tasks independent|chain|pattern REPEATS. Prints the best time of a round as JSON.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIDE = 64, ROUND = SIDE * (SIDE + 1) * (SIDE + 2) / 6 };

static unsigned long cells[ROUND];

#ifdef STARPU
#include <starpu.h>

static starpu_data_handle_t handles[ROUND];

static void nothing(void **buffers, void *argument) { (void)buffers, (void)argument; }

// By the number of cells that are read beside the one that is updated.
static struct starpu_codelet codelets[] = {
    {.cpu_funcs = {nothing}, .nbuffers = 1, .modes = {STARPU_RW}},
    {.cpu_funcs = {nothing}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R}},
    {.cpu_funcs = {nothing}, .nbuffers = 3, .modes = {STARPU_RW, STARPU_R, STARPU_R}},
};

static void spawn(int reads, int updated, int first, int second) {
    struct starpu_task *task = starpu_task_create();
    task->cl = &codelets[reads];
    task->handles[0] = handles[updated];
    task->handles[1] = handles[first];
    task->handles[2] = handles[second];
    if (starpu_task_submit(task)) abort();
}
#else
static inline void spawn(int reads, int updated, int first, int second) {
    if (reads == 0) {
#pragma omp task depend(inout : cells[updated])
        __asm__ volatile("" ::: "memory");
    } else if (reads == 1) {
#pragma omp task depend(inout : cells[updated]) depend(in : cells[first])
        __asm__ volatile("" ::: "memory");
    } else {
#pragma omp task depend(inout : cells[updated]) depend(in : cells[first], cells[second])
        __asm__ volatile("" ::: "memory");
    }
}
#endif

static void spawn_round(const char *work) {
    if (strcmp(work, "pattern")) {
        int step = strcmp(work, "chain") != 0;
        for (int n = 0; n < ROUND; n++) spawn(0, n * step, 0, 0);
        return;
    }
    for (int k = 0; k < SIDE; k++) {
        spawn(0, k * SIDE + k, 0, 0);
        for (int i = k + 1; i < SIDE; i++) spawn(1, i * SIDE + k, k * SIDE + k, 0);
        for (int j = k + 1; j < SIDE; j++) {
            spawn(1, j * SIDE + j, j * SIDE + k, 0);
            for (int i = j + 1; i < SIDE; i++) spawn(2, i * SIDE + j, i * SIDE + k, j * SIDE + k);
        }
    }
}

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// From the first spawn to the end of the last task.
static double time_round(const char *work) {
    double start, end;
#ifdef STARPU
    start = seconds();
    spawn_round(work);
    starpu_task_wait_for_all();
    end = seconds();
#else
#pragma omp parallel
#pragma omp single
    {
        start = seconds();
        spawn_round(work);
#pragma omp taskwait
        end = seconds();
    }
#endif
    return end - start;
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
#ifdef STARPU
    if (starpu_init(NULL)) return 1;
    for (int n = 0; n < ROUND; n++)
        starpu_variable_data_register(&handles[n], STARPU_MAIN_RAM, (uintptr_t)&cells[n], sizeof *cells);
#endif
    time_round(arguments[1]);
    double best = INFINITY;
    for (int repeat = atoi(arguments[2]); repeat > 0; repeat--) best = fmin(best, time_round(arguments[1]));
    printf("{\"seconds\": %.9f}\n", best);
#ifdef STARPU
    for (int n = 0; n < ROUND; n++) starpu_data_unregister(handles[n]);
    starpu_shutdown();
#endif
}
