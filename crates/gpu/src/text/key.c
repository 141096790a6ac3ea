// The key of a source of a scatter: the row that x0 names, then its number. Rows that the table lacks come last.
FORMULA {
    u64 row = x0[at.of[0]] - WIDE(0);
    return (row < constants.of[2] ? row : 0xffffffffu) << 32 | at.of[1];
}
