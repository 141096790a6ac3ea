// One leaf of a dot product of x0 and x1. The first goes on from x2 if some of its terms are carried.
FORMULA {
    u32 carried = constants.of[0], left = constants.of[1] - 64 * term, k = term == 0 ? carried : 0;
    T sum = k > 0 ? x2[at.of[2]] : (T)0;
    for (u32 end = left < 64 ? left : 64; k < end; k++) {
        sum = fma(WIDEN_A(x0[at.of[0] + k * constants.of[2]]), WIDEN_B(x1[at.of[1] + k * constants.of[3]]), sum);
    }
    return sum;
}
