// What a user's kernel has, beside the prelude.
typedef struct { u32 first, shape[4], strides[4]; } PartLayout;
#define PART(T, name) PartLayout name##_layout, GLOBAL T *name
#define LEN(name, axis) (name##_layout.shape[axis])
#define STEPS(name, axis, index) ((u32)(index) * name##_layout.strides[axis])
#define AT1(name, i) name[name##_layout.first + STEPS(name, 0, i)]
#define AT2(name, i, j) name[name##_layout.first + STEPS(name, 0, i) + STEPS(name, 1, j)]
#define AT3(name, i, j, k) name[name##_layout.first + STEPS(name, 0, i) + STEPS(name, 1, j) + STEPS(name, 2, k)]
#define AT4(name, i, j, k, l) \
    name[name##_layout.first + STEPS(name, 0, i) + STEPS(name, 1, j) + STEPS(name, 2, k) + STEPS(name, 3, l)]
#define THREAD (GROUP * GROUP_SIZE + ITEM)
#line 1
