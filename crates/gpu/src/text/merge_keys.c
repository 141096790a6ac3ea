// One key of a lane of x0 in which sorted runs have been merged in pairs. No two keys are equal.
FORMULA {
    u32 len = constants.of[0], run = constants.of[1], rank = at.of[1] & (2 * run - 1), start = at.of[1] - rank;
    u32 left = len - start < run ? len - start : run, right = len - start - left < run ? len - start - left : run;
    GLOBAL const u64 *a = x0 + (at.of[0] - rank), *b = a + left;
    // How many of the keys before this one come from the left run.
    u32 low = rank > right ? rank - right : 0, high = rank < left ? rank : left;
    while (low < high) {
        u32 middle = low + (high - low) / 2;
        if (a[middle] < b[rank - middle - 1]) low = middle + 1;
        else high = middle;
    }
    bool is_left = low < left && (rank - low == right || a[low] < b[rank - low]);
    return is_left ? a[low] : b[rank - low];
}
