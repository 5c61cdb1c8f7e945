// Just enough of CUDA to run a __global__ function on the host, with a thread for each CUDA thread.
// C headers alone: parsing C++'s would take longer than compiling most kernels.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __constant__

struct Dim { unsigned x; };
static thread_local Dim threadIdx, blockIdx;
static Dim blockDim, gridDim;
static pthread_barrier_t block_barrier, warp_barriers[32];

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float __fsqrt_rn(float x) { return __builtin_sqrtf(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }

struct Arrival { int line; bool vote; };

// A block's barrier. All of its threads must arrive from the same line, and the kernel's end counts as
// one. Gives each thread's arrival.
inline const Arrival* arrive(int line, bool vote) {
  static Arrival arrivals[2][1024];  // in turns, since a fast thread arrives again while a slow one reads
  static thread_local int turn;
  turn = 1 - turn;
  Arrival* posted = arrivals[turn];
  posted[threadIdx.x] = {line, vote};
  pthread_barrier_wait(&block_barrier);
  if (posted[0].line != line) {
    fprintf(stderr, "divergent barrier: lines %d and %d\n", posted[0].line, line);
    _exit(1);
  }
  return posted;
}

inline bool any_vote(const Arrival* arrivals) {
  for (unsigned thread = 0; thread < blockDim.x; thread++) {
    if (arrivals[thread].vote) return true;
  }
  return false;
}

#define __syncthreads() arrive(__LINE__, false)
#define __syncthreads_or(vote) any_vote(arrive(__LINE__, vote))

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  static T posted[1024];
  if (mask != 0xffffffffu) __builtin_abort();
  pthread_barrier_t* warp = &warp_barriers[threadIdx.x / 32];
  posted[threadIdx.x] = value;
  pthread_barrier_wait(warp);
  value = posted[threadIdx.x ^ distance];
  pthread_barrier_wait(warp);
  return value;
}

// KERNEL SOURCE

static long long read_number() {
  long long number;
  if (fread(&number, sizeof number, 1, stdin) != 1) __builtin_abort();
  return number;
}

static ne::Arguments arguments;
static long long count;

static void* run_thread(void* thread) {
  threadIdx.x = reinterpret_cast<size_t>(thread);
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
    kernel(arguments, count);
    __syncthreads();  // the next block reuses this one's shared memory
  }
  return nullptr;
}

struct Array {
  char* start;
  long long size;
};

// Reads a launch from standard input, runs it, and writes its arrays back to standard output.
// Each array gets an allocation of exactly its size, so that AddressSanitizer sees any overrun.
int main() {
  gridDim.x = read_number();
  blockDim.x = read_number();
  count = read_number();
  if (read_number() != sizeof arguments || fread(&arguments, sizeof arguments, 1, stdin) != 1) __builtin_abort();
  const long long array_count = read_number();
  Array* arrays = new Array[array_count];
  for (int i = 0; i < array_count; i++) {
    auto& [array, size] = arrays[i];
    const long long offset = read_number();
    array = static_cast<char*>(__builtin_malloc(size = read_number()));
    if (size && fread(array, size, 1, stdin) != 1) __builtin_abort();
    memcpy(reinterpret_cast<char*>(&arguments) + offset, &array, sizeof array);
  }

#ifdef NE_CONSTANT_PROGRAMS
  if (!fread(constants, 1, sizeof constants, stdin)) __builtin_abort();
#endif
  pthread_barrier_init(&block_barrier, nullptr, blockDim.x);
  for (auto& barrier : warp_barriers) pthread_barrier_init(&barrier, nullptr, 32);
  pthread_t threads[1024];
  for (size_t thread = 0; thread < blockDim.x; thread++) {
    if (pthread_create(&threads[thread], nullptr, run_thread, reinterpret_cast<void*>(thread))) __builtin_abort();
  }
  for (size_t thread = 0; thread < blockDim.x; thread++) pthread_join(threads[thread], nullptr);
  for (int i = 0; i < array_count; i++) {
    fwrite(arrays[i].start, 1, arrays[i].size, stdout);
    __builtin_free(arrays[i].start);
  }
  delete[] arrays;
}
