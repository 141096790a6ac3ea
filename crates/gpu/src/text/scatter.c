// Stores sources in the rows of a table, or ADDS them by the tree over their positions.
//
// Each lane's keys are sorted, so the sources of a row are neighbours, in order. There is an item for each key
// and column, and the one at an end of such a stretch does all the work of its row. No two write one element.
typedef struct {
    u32 count, sources, rows, down;
    Index shape, positions, shifts;  // A position is its coordinates side by side, each moved up by its shift.
    Layout table, source, key, slot, position;
} Task;

FUNCTION u64 position_of(Index coordinates, Index shifts) {
    u64 position = 0;
    UNROLLED for (int axis = 0; axis < RANK; axis++) position |= (u64)coordinates.along[axis] << shifts.along[axis];
    return position;
}

KERNEL scatter(Task task, GLOBAL T *table, GLOBAL const T *sources, GLOBAL const u64 *keys) {
    if (ITEM >= task.count - GROUP * GROUP_SIZE) return;
    Index index = unravel(GROUP * GROUP_SIZE + ITEM, task.shape);
    u32 slot = place(task.slot, index), lane = place(task.source, index);
    keys += place(task.key, index) - slot;
    u32 row = (u32)(keys[slot] >> 32), target = place(task.table, index) + row * task.down;
    Index coordinates = unravel((u32)keys[slot], task.positions);
    if (row >= task.rows) return;
#if ADDS
    if (slot > 0 && keys[slot - 1] >> 32 == row) return;
    T stack[64], sum;
    u64 waiting = 0, next;
    do {
        u32 merges, height = ONES(waiting);
        u64 position = position_of(coordinates, task.shifts);
        sum = sources[lane + place(task.position, coordinates)];
        next = 0;
        if (++slot < task.sources && keys[slot] >> 32 == row) {
            coordinates = unravel((u32)keys[slot], task.positions);
            next = position_of(coordinates, task.shifts);
        }
        MERGES_AFTER(merges, waiting, position, next)
        for (; merges > 0; merges--) sum = (T)(stack[--height] + sum);
        stack[height] = sum;
    } while (next != 0);
    table[target] = (T)(table[target] + (T)(sum + (T)0));
#else
    if (slot + 1 < task.sources && keys[slot + 1] >> 32 == row) return;
    table[target] = sources[lane + place(task.position, coordinates)];
#endif
}
