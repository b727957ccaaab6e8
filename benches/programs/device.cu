// device call [LIBCUPTI]: the times of cuCtxGetDevice and a launch, with an empty CUPTI callback if that library is given.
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

// Seconds for each round of `work` in the median of seven batches.
template <class Work> static double timed(int rounds, Work work) {
    double batches[7];
    for (double &seconds : batches) {
        auto start = std::chrono::steady_clock::now();
        for (int round = 0; round < rounds; round++) work();
        CHECK(cudaDeviceSynchronize());
        seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / rounds;
    }
    std::sort(batches, batches + 7);
    return batches[3];
}

static void subscribe(const char *path) {
    void *cupti = dlopen(path, RTLD_NOW), *subscriber;
    CHECK(!cupti);
    void (*empty)() = [] {};
    const int DRIVER_API = 1;
    CHECK(((int (*)(void **, void (*)(), void *))dlsym(cupti, "cuptiSubscribe"))(&subscriber, empty, nullptr));
    CHECK(((int (*)(unsigned, void *, int))dlsym(cupti, "cuptiEnableDomain"))(1, subscriber, DRIVER_API));
}

int main(int words, char **word) {
    if (words > 2) subscribe(word[2]);
    CHECK(cudaFree(nullptr));
    if (words > 1 && !strcmp(word[1], "call")) {
        CUdevice device;
        printf("%f ns\n", 1e9 * timed(500000, [&] { CHECK(cuCtxGetDevice(&device)); }));
        printf("%f ns a launch\n", 1e9 * timed(5000, [] { nothing<<<1, 1>>>(nullptr, 0); }));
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
