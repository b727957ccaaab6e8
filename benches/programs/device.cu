// device call [LIBCUPTI]: what a preloaded library, or an empty CUPTI callback, adds to cuCtxGetDevice and to a launch.
// device scan: the time of a launch that fills 1 GiB, and the bandwidth of a copy.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>

#define CHECK(call)                                                                                                    \
    if (int status = (call)) fprintf(stderr, "%s gave %d\n", #call, status), exit(1)

constexpr size_t BYTES = 1 << 30;

__global__ void fill(float *data, float value) {
    reinterpret_cast<float4 *>(data)[blockIdx.x * blockDim.x + threadIdx.x] = {value, value, value, value};
}

__global__ void nothing(float *, int) {}

// Seconds for each round of `work`.
template <class Work> static double batch(int rounds, Work work) {
    auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; round++) work();
    CHECK(cudaDeviceSynchronize());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / rounds;
}

template <int COUNT> static double median(double (&values)[COUNT]) {
    std::sort(values, values + COUNT);
    return values[COUNT / 2];
}

// The same in the median of seven batches.
template <class Work> static double timed(int rounds, Work work) {
    double batches[7];
    for (double &seconds : batches) seconds = batch(rounds, work);
    return median(batches);
}

static void *cupti, *subscriber;

static void subscribe(const char *path) {
    cupti = dlopen(path, RTLD_NOW);
    CHECK(!cupti);
    void (*empty)() = [] {};
    CHECK(((int (*)(void **, void (*)(), void *))dlsym(cupti, "cuptiSubscribe"))(&subscriber, empty, nullptr));
}

static void watch_with_cupti(bool is_on) {
    const int DRIVER_API = 1;
    if (!cupti) return;
    CHECK(((int (*)(unsigned, void *, int))dlsym(cupti, "cuptiEnableDomain"))(is_on, subscriber, DRIVER_API));
}

// The median of many pairs of batches: nanoseconds for a round of `work(false)`, and how many more `work(true)` takes.
// Pairs within one process are needed, since two processes differ by more than is to be measured.
template <class Work> static void compare(const char *what, int rounds, Work work) {
    constexpr int PAIRS = 101;
    double bare[PAIRS], added[PAIRS];
    for (int pair = 0; pair < PAIRS; pair++) {
        double ns[2];
        for (bool is_watched : {pair % 2 == 0, pair % 2 == 1}) {
            watch_with_cupti(is_watched);
            ns[is_watched] = 1e9 * batch(rounds, [&] { work(is_watched); });
        }
        bare[pair] = ns[false], added[pair] = ns[true] - ns[false];
    }
    printf("%f ns a %s\n%f ns more a %s\n", median(bare), what, median(added), what);
}

// The driver's own function. A preloaded library answers plain `dlsym`, so this asks the C library's.
template <class Function> static Function *unwatched(Function *, const char *name) {
    auto look_up = (void *(*)(void *, const char *))dlvsym(dlopen("libc.so.6", RTLD_NOW), "dlsym", "GLIBC_2.34");
    CHECK(!look_up);
    return (Function *)look_up(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static void compare_calls() {
    decltype(&cuCtxGetDevice) get_device[] = {unwatched(cuCtxGetDevice, "cuCtxGetDevice"), cuCtxGetDevice};
    decltype(&cuLaunchKernel) launch[] = {unwatched(cuLaunchKernel, "cuLaunchKernel"), cuLaunchKernel};
    CUdevice device;
    compare("call", 20000, [&](bool is_watched) { CHECK(get_device[is_watched](&device)); });
    CUfunction kernel;
    CHECK(cudaGetFuncBySymbol(&kernel, (void *)nothing));
    float *data = nullptr;
    int count = 0;
    void *arguments[] = {&data, &count};
    compare("launch", 500, [&](bool is_watched) {
        CHECK(launch[is_watched](kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    });
}

int main(int words, char **word) {
    if (words > 2) subscribe(word[2]);
    CHECK(cudaFree(nullptr));
    if (words > 1 && !strcmp(word[1], "call")) {
        compare_calls();
        return 0;
    }
    float *data, *copy, value = 0;
    CHECK(cudaMalloc(&data, BYTES));
    CHECK(cudaMalloc(&copy, BYTES));
    printf("%f ms a launch\n", 1e3 * timed(20, [&] { fill<<<BYTES / sizeof(float4) / 256, 256>>>(data, ++value); }));
    CHECK(cudaGetLastError());
    printf("%f GB/s\n", 2 * BYTES / 1e9 / timed(20, [&] { CHECK(cudaMemcpyAsync(copy, data, BYTES, cudaMemcpyDefault)); }));
    size_t free, total;
    CHECK(cudaMemGetInfo(&free, &total));
    printf("%f MiB used\n", (total - free) / 1048576.0);
}
