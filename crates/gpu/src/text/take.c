// The element of the table x0 in the row that x1 names. If the table lacks that, zero or else that of x2.
FORMULA {
    u64 row = x1[at.of[1]] - WIDE(0);
    if (row < constants.of[2]) return x0[at.of[0] + (u32)row * constants.of[3]];
    return constants.of[4] ? (T)0 : x2[at.of[2]];
}
