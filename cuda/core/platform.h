// What differs between the CPU and CUDA: qualifiers, how work is handed out, indexed scratch space.
//
// A kernel is one .cu file that defines `Arguments` and `run(arguments, work)` in namespace ne and
// ends with NE_ENTRY_POINT. The launcher reads `Arguments` from the source, so keep one field per line.
#pragma once

#ifdef NE_CUDA
#define NE_FUNCTION __device__ __forceinline__
#define NE_OUT_OF_LINE static __device__ __attribute__((noinline))
#else
#define NE_FUNCTION inline __attribute__((always_inline))
#define NE_OUT_OF_LINE static __attribute__((noinline))
#endif

#if defined(__clang__) || defined(__CUDACC_RTC__)
#define NE_UNROLL _Pragma("unroll")
#define NE_ROLLED _Pragma("unroll 1")
#else
#define NE_UNROLL _Pragma("GCC unroll 64")
#define NE_ROLLED _Pragma("GCC unroll 1")
#endif

namespace ne {

using Index = long long;

constexpr int SIDE_BY_SIDE = 32;  // rows that an interleaved array mixes: as many as a warp has threads

// neuroevo/kernels/status.py has the same numbers.
enum Status { ENDED, LIVE, FAILED };   // of a world that is stepped outside the rollout kernel
enum Command { SKIP, STEP, OBSERVE };  // what the transition kernel does with a world

#ifdef NE_CUDA

// Hands each thread its items of [0, count), a grid apart.
struct Work {
  Index position, count;

  NE_FUNCTION bool next(Index& item) {
    item = position;
    position += Index(gridDim.x) * blockDim.x;
    return item < count;
  }
};

// A thread's array for run-time indices. Registers cannot be indexed and local memory is slow, so
// it is a column of shared memory: a warp's accesses then fall in different banks. Two arrays of one
// size in one kernel need different tags.
template <class T, int SIZE, class Tag>
struct Scratch {
  NE_FUNCTION T& operator[](int index) {
    __shared__ T columns[SIZE][NE_BLOCK];
    return columns[index][threadIdx.x];
  }
};

// Asking for only one resident block keeps ptxas from spilling to gain occupancy.
#define NE_ENTRY_POINT                                                               \
  extern "C" __global__ void __launch_bounds__(NE_BLOCK, 1)                          \
      kernel(const ne::Arguments arguments, const ne::Index count) {                 \
    ne::Work work{ne::Index(blockIdx.x) * blockDim.x + threadIdx.x, count};          \
    ne::run(arguments, work);                                                        \
  }

#else

// Shared by the threads of one launch. They take `grain` items at a time, so uneven items balance.
struct Queue {
  Index taken, count, grain;
};

struct Work {
  Queue* queue;
  Index position, end;

  NE_FUNCTION bool next(Index& item) {
    if (position == end) {
      position = __atomic_fetch_add(&queue->taken, queue->grain, __ATOMIC_RELAXED);
      end = position + queue->grain;
    }
    item = position++;
    return item < queue->count;
  }
};

template <class T, int SIZE, class Tag>
struct Scratch {
  T values[SIZE];

  NE_FUNCTION T& operator[](int index) { return values[index]; }
};

#ifdef _WIN32
#define NE_EXPORT __declspec(dllexport)
// Stands in for the C runtime, which zig would otherwise spend minutes building.
extern "C" int DllMainCRTStartup(void*, unsigned, void*) { return 1; }
#ifdef __x86_64__
// Windows grows a stack a page at a time, so each page of a frame of rax bytes is touched in turn.
asm("___chkstk_ms: push %rcx; xor %ecx, %ecx\n"
    "1: add $4096, %rcx; cmp %rax, %rcx; ja 2f\n"
    "   neg %rcx; cmpb $0, (%rsp,%rcx); neg %rcx; jmp 1b\n"
    "2: pop %rcx; ret");
#endif
// The compiler emits calls to these. Volatile keeps it from turning their own loops into such calls.
extern "C" void* memset(void* to, int value, __SIZE_TYPE__ count) {
  while (count--) static_cast<volatile char*>(to)[count] = char(value);
  return to;
}
extern "C" void* memcpy(void* to, const void* from, __SIZE_TYPE__ count) {
  while (count--) static_cast<volatile char*>(to)[count] = static_cast<const char*>(from)[count];
  return to;
}
extern "C" int _DllMainCRTStartup(void*, unsigned, void*) { return 1; }
#else
#define NE_EXPORT __attribute__((visibility("default")))
#endif

#define NE_ENTRY_POINT                                                                 \
  extern "C" NE_EXPORT void kernel(const ne::Arguments* shared, ne::Queue* queue) {    \
    const ne::Arguments arguments = *shared;                                           \
    ne::Work work{queue, 0, 0};                                                        \
    ne::run(arguments, work);                                                          \
  }

#endif

}  // namespace ne
