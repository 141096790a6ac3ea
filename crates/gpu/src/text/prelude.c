// What OpenCL C and CUDA C spell differently. GROUP_SIZE is defined before this.
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define ITEM ((u32)get_local_id(0))
#define GROUP ((u32)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define LEADING_ZEROS(x) ((u32)clz((u64)(x)))
#define ONES(x) ((u32)popcount((u64)(x)))
#define F32_OF(bits) as_float((u32)(bits))
#define F64_OF(bits) as_double((u64)(bits))
#define BITS_OF_F32(x) as_uint((f32)(x))
#define BITS_OF_F64(x) as_ulong((f64)(x))
typedef long i64;
typedef unsigned long u64;
#else
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE, 1) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define IN_SHARED
#define ALIGNED(bytes) __align__(bytes)
#define ITEM threadIdx.x
#define GROUP blockIdx.x
#define BARRIER() __syncthreads()
#define LEADING_ZEROS(x) ((u32)__clzll((i64)(x)))
#define ONES(x) ((u32)__popcll((u64)(x)))
#define F32_OF(bits) __uint_as_float((u32)(bits))
#define F64_OF(bits) __longlong_as_double((i64)(bits))
#define BITS_OF_F32(x) __float_as_uint(x)
#define BITS_OF_F64(x) ((u64)__double_as_longlong(x))
typedef long long i64;
typedef unsigned long long u64;
#endif

// Unrolling keeps arrays in a GPU's registers. A CPU would only compile for longer.
#if defined(__OPENCL_VERSION__) && (defined(__x86_64__) || defined(__aarch64__))
#define UNROLLED
#else
#define UNROLLED _Pragma("unroll")
#endif
#define ROLLED _Pragma("unroll 1")

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef float f32;
typedef double f64;
