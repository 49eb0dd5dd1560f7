// Enough of CUDA to run a kernel on one CPU thread.
//
// A block's threads take turns, each running alone up to its next barrier. The turns are shuffled
// every time and shared memory starts as rubbish, so a missing barrier gives a wrong answer.

#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ __attribute__((section("shared_memory"))) static
#define __syncthreads() wait_at_barrier(__COUNTER__)
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf

struct alignas(8) uint2 {
  unsigned x, y;
};
static struct { unsigned x, y, z; } gridDim, blockIdx, threadIdx;

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline int __float_as_int(float number) { return __builtin_bit_cast(int, number); }

template <class T>
T atomicAdd(T* address, T amount) {
  const T old = *address;
  *address = old + amount;
  return old;
}

template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

// The linker defines these, if the kernel has shared memory.
extern "C" __attribute__((weak)) char __start_shared_memory[], __stop_shared_memory[];

namespace host {

constexpr int MOST_THREADS = 1024, FINISHED = -1;
static ucontext_t scheduler;
static struct {
  ucontext_t context;
  int barrier;
  alignas(16) char stack[1 << 16];
} threads[MOST_THREADS];
static void (*call_kernel)();

static void run_thread() {
  call_kernel();
  threads[threadIdx.x].barrier = FINISHED;
}

template <class Turn>
void take_turns(unsigned n_threads, Turn turn) {
  static unsigned long long state = 1;
  unsigned order[MOST_THREADS];
  for (unsigned i = 0; i < n_threads; ++i) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;  // Knuth's generator.
    const unsigned j = (state >> 32) * (i + 1) >> 32;
    order[i] = i;
    order[i] = order[j];
    order[j] = i;
  }
  for (unsigned i = 0; i < n_threads; ++i) turn(threads[threadIdx.x = order[i]]);
}

// Return whether all the threads stopped at the same barriers.
static bool run_block(unsigned n_threads, bool has_barriers) {
  if (blockIdx.x % 2 == 0)  // The other blocks find what the last one left.
    for (char* byte = __start_shared_memory; byte != __stop_shared_memory; ++byte) *byte = 0x7F;
  if (!has_barriers) {  // Threads that never wait need no stacks, which are slow to switch.
    take_turns(n_threads, [](auto&) { call_kernel(); });
    return true;
  }
  take_turns(n_threads, [](auto& thread) {
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
  });
  do {
    take_turns(n_threads, [](auto& thread) { swapcontext(&scheduler, &thread.context); });
    for (unsigned i = 1; i < n_threads; ++i)
      if (threads[i].barrier != threads[0].barrier) return false;
  } while (threads[0].barrier != FINISHED);
  return true;
}

// CuPy compiles with -ftz=true, so float32 has no subnormal numbers.
struct FlushToZero {
#ifdef __SSE__
  const unsigned usual = __builtin_ia32_stmxcsr();
  FlushToZero() { __builtin_ia32_ldmxcsr(usual | 0x8040); }
  ~FlushToZero() { __builtin_ia32_ldmxcsr(usual); }
#endif
};

// Like the driver, take a pointer to each argument. Unlike it, return what was wrong, if anything.
template <class... Parameter>
const char* run_grid(void (*kernel)(Parameter...), bool has_barriers, const unsigned* shape,
                     void** arguments, const unsigned* sizes, unsigned count) {
  unsigned i = 0;
  if (count != sizeof...(Parameter) || !((sizes[i++] == sizeof(Parameter)) && ...))
    return "The arguments do not fit the kernel's parameters.";
  static struct { decltype(kernel) function; void** arguments; } launch;
  launch = {kernel, arguments};
  call_kernel = [] {
    struct Call {  // Braces evaluate from left to right.
      Call(decltype(kernel) function, Parameter... values) { function(values...); }
    };
    void** next = launch.arguments;
    Call{launch.function, *(Parameter*)*next++...};
  };
  const FlushToZero flushing{};
  gridDim = {shape[0], shape[1], shape[2]};
  // Blocks run backwards, since a kernel may rely on no order.
  for (blockIdx.z = gridDim.z; blockIdx.z--;)
    for (blockIdx.y = gridDim.y; blockIdx.y--;)
      for (blockIdx.x = gridDim.x; blockIdx.x--;)
        if (!run_block(shape[3], has_barriers)) return "Only some threads reached a barrier.";
  return nullptr;
}

}  // namespace host

inline void wait_at_barrier(int barrier) {
  auto& thread = host::threads[threadIdx.x];
  thread.barrier = barrier;
  swapcontext(&thread.context, &host::scheduler);
}
