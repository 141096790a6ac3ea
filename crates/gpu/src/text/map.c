// Stores a formula at each index of a space. An item takes EACH of them, to have several loads under way.
typedef struct {
    u32 count;
    Index shape;
    Layout out, leaves[LEAVES];
    Constants constants;
} Task;

KERNEL map(Task task, GLOBAL T *out INPUTS) {
    u32 before = GROUP * (GROUP_SIZE * EACH), left = task.count - before, targets[EACH];
    T values[EACH];
    UNROLLED for (u32 each = 0; each < EACH; each++) {
        if (each * GROUP_SIZE + ITEM < left) {
            Index index = unravel(before + each * GROUP_SIZE + ITEM, task.shape);
            Places at;
            UNROLLED for (int leaf = 0; leaf < LEAVES; leaf++) at.of[leaf] = place(task.leaves[leaf], index);
            values[each] = formula(at, 0, task.constants PASSED);
            targets[each] = place(task.out, index);
        }
    }
    UNROLLED for (u32 each = 0; each < EACH; each++) {
        if (each * GROUP_SIZE + ITEM < left) out[targets[each]] = values[each];
    }
}
