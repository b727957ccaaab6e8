// The test programs' kernels as host functions. Each loops over the whole grid, so one thread does all of its work.
#include "kernels.h"
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>
#include <utility>

static unsigned long long nanoseconds() {
    usleep(100); // Kernels spin on this.
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static const Dim3 threadIdx{0, 0, 0}, blockIdx{0, 0, 0}, blockDim{1, 1, 1}, gridDim{1, 1, 1};
#define __global__
#define __device__
#define __launch_bounds__(threads)
using cudaTextureObject_t = unsigned long long;
using cudaSurfaceObject_t = unsigned long long;
template <class T> static T tex1Dfetch(cudaTextureObject_t texture, int x) { return *texel(texture, x, 0); }
template <class T> static T tex2D(cudaTextureObject_t texture, float x, float y) { return *texel(texture, x, y); }
static void surf2Dwrite(float value, cudaSurfaceObject_t surface, int byte, int y) {
    *texel(surface, byte / sizeof value, y) = value;
}
#include "../programs/kernels.cu"

template <class... Params, size_t... at>
static void call(void (*kernel)(Params...), void **params, std::index_sequence<at...>) {
    kernel(*static_cast<Params *>(params[at])...);
}

// The host's compiler mangles a name as nvcc does.
template <auto kernel, class... Params> static void add_kernel(void (*)(Params...), int max_threads) {
    Dl_info info;
    dladdr(reinterpret_cast<void *>(kernel), &info);
    auto run = [](Dim3, Dim3, void **params) { call(kernel, params, std::index_sequence_for<Params...>()); };
    add_host_kernel({info.dli_sname, run, {sizeof(Params)...}, {alignof(Params)...}, max_threads});
}

template <auto... kernels> static void add_kernels(int max_threads) {
    (add_kernel<kernels>(kernels, max_threads), ...);
}

__attribute__((constructor)) static void add_test_kernels() {
    add_kernels<ramp, scale, add, scale_pair, poke, untyped, divide, typed, delay, slow_poke, await_host>(0);
    add_kernels<add_to_slice, add_bias, add_to_listed, beside, with_map>(0);
    add_kernels<ncclDevKernel_Await, fill_cells, poke_double, poke_listed, look_up>(0);
    add_kernels<sample, fetch, paint, count_up, fill_words, untyped_quotient>(0);
    add_kernels<narrow>(128);
}
