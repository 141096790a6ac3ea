// A formula gives an element from the places of its LEAVES. The first leaves are in the arrays x0, x1 and so
// on, which INPUTS declares and PASSED names. Of a reduction, it is also told the number of its term.
typedef struct { u32 of[LEAVES]; } Places;
typedef struct { u32 of[CONSTANTS]; } Constants;
#define WIDE(number) ((u64)constants.of[(number) + 1] << 32 | constants.of[number])
#define FORMULA FUNCTION T formula(Places at, u32 term, Constants constants INPUTS)
