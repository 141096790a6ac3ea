// The tree over a formula's terms, by COMBINE. Terms past the end count as IDENTITY, which changes no bit.
//
// An item reduces a `run` of terms, FAN at a time in registers. `lanes` items then join their nodes, and so
// a group gives one of the `parts` of each of its results. All these counts are powers of two.
typedef struct {
    u32 results, terms, run, lanes, parts;
    u32 are_lanes_adjacent;  // As the terms of a result are in memory.
    Index shape;
    Layout out, leaves[LEAVES];
    u32 out_step, steps[LEAVES];
    Constants constants;
} Task;

KERNEL reduce(Task task, GLOBAL T *out INPUTS) {
    SHARED T nodes[GROUP_SIZE];
    u32 width = GROUP_SIZE / task.lanes, part = GROUP % task.parts;
    u32 lane = task.are_lanes_adjacent ? ITEM % task.lanes : ITEM / width;
    u32 slot = task.are_lanes_adjacent ? ITEM / task.lanes : ITEM % width;
    u32 before = GROUP / task.parts * width;
    bool exists = slot < task.results - before;
    Index index = unravel(before + slot, task.shape);
    Places first;
    UNROLLED for (int leaf = 0; leaf < LEAVES; leaf++) first.of[leaf] = place(task.leaves[leaf], index);

    u64 start = ((u64)part * task.lanes + lane) * task.run;
    u32 left = exists && start < task.terms ? task.terms - (u32)start : 0;
    u32 count = left < task.run ? left : task.run, height = 0;
    T stack[32], node = IDENTITY;
    for (u32 done = 0; done < count; done += FAN) {
        T fan[FAN];
        UNROLLED for (u32 each = 0; each < FAN; each++) {
            u32 term = (u32)start + done + each;
            Places at;
            UNROLLED for (int leaf = 0; leaf < LEAVES; leaf++) at.of[leaf] = first.of[leaf] + term * task.steps[leaf];
            fan[each] = done + each < count ? formula(at, term, task.constants PASSED) : IDENTITY;
        }
        UNROLLED for (u32 apart = 1; apart < FAN; apart *= 2) {
            UNROLLED for (u32 each = 0; each < FAN; each += 2 * apart) fan[each] = COMBINE(fan[each], fan[each + apart]);
        }
        // `node` is the top of the stack.
        u32 number = done / FAN;
        if (number & 1) {
            node = COMBINE(node, fan[0]);
            for (number >>= 1; number & 1; number >>= 1) {
                T left_child = stack[--height];
                node = COMBINE(left_child, node);
            }
        } else {
            if (number > 0) stack[height++] = node;
            node = fan[0];
        }
    }
    while (height > 0) {
        T left_child = stack[--height];
        node = COMBINE(left_child, node);
    }

    for (u32 apart = 1; apart < GROUP_SIZE; apart *= 2) {
        if ((lane & (2 * apart - 1)) == apart) nodes[ITEM] = node;
        BARRIER();
        if (apart < task.lanes && (lane & (2 * apart - 1)) == 0) {
            T right_child = nodes[ITEM + (task.are_lanes_adjacent ? apart : apart * width)];
            node = COMBINE(node, right_child);
        }
    }
    if (exists && lane == 0) out[place(task.out, index) + part * task.out_step] = FINISH(node);
}
