// `replay NAME` makes one launch, and checks its result against the kernel's arithmetic.
// Built with -DEDITED, `weigh` adds 1 to element 100.
#include <cassert>
#include <cooperative_groups.h>
#include <cstdio>
#include <string>
#include <vector>

namespace cg = cooperative_groups;
constexpr int N = 4096, BLOCK = 256, BLOCKS = N / BLOCK;

struct Job {
    int count;
    const float *in;
    float factor;
    float *out;
};

__constant__ float weights[4];
__device__ unsigned visits;
__device__ float table[N];

__global__ void weigh(Job job, const float *bias) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    job.out[i] += job.in[i] * job.factor * weights[i % 4] + bias[i];
#ifdef EDITED
    job.out[i] += i == 100;
#endif
    atomicAdd(&visits, 1);
}

// It needs more shared memory than a kernel gets without asking, and a cluster that only the launch gives it.
__global__ void swap_in_cluster(float *data) {
    extern __shared__ float shared[];
    cg::cluster_group cluster = cg::this_cluster();
    int i = blockIdx.x * blockDim.x + threadIdx.x, slot = 20000 + threadIdx.x;
    shared[slot] = data[i];
    cluster.sync();
    data[i] = cluster.map_shared_rank(shared, cluster.num_blocks() - 1 - cluster.block_rank())[slot];
    cluster.sync();
}

__global__ void reverse_in_grid(float *data) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = data[N - 1 - i];
    cg::this_grid().sync();
    data[i] = value;
}

__global__ void poke(float *data, long long index) { data[index] = -1; }
__global__ void stamp(unsigned long long *out) { asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(out[3])); }

static void ok(cudaError_t result) {
    if (result) fprintf(stderr, "%s\n", cudaGetErrorName(result)), exit(3);
}

static float *ramp(bool pooled = false) {
    std::vector<float> values(N);
    for (int i = 0; i < N; i++) values[i] = i;
    float *data;
    ok(pooled ? cudaMallocAsync(&data, N * sizeof(float), 0) : cudaMalloc(&data, N * sizeof(float)));
    ok(cudaMemcpy(data, values.data(), N * sizeof(float), cudaMemcpyDefault));
    return data;
}

static float value_at(const float *data, int index) {
    float value;
    ok(cudaGetLastError());
    ok(cudaMemcpy(&value, data + index, sizeof value, cudaMemcpyDefault));
    return value;
}

int main(int, char **argv) {
    std::string name = argv[1];
    float *data = ramp(name == "pooled");
    if (name == "weigh" || name == "pooled") {
        const float values[] = {1, 2, 3, 4};
        float *bias;
        ok(cudaMemcpyToSymbol(weights, values, sizeof values));
        ok(cudaGetSymbolAddress((void **)&bias, table));
        ok(cudaMemcpy(bias, data, N * sizeof(float), cudaMemcpyDefault));
        weigh<<<BLOCKS, BLOCK>>>(Job{N, ramp(), 0.5, data}, bias);
        assert(value_at(data, 10) == 10 + 10 * 0.5 * 3 + 10);
    } else if (name == "cluster") {
        cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
        cluster.val.clusterDim = {2, 1, 1};
        cudaLaunchConfig_t config = {BLOCKS, BLOCK, 100 << 10, 0, &cluster, 1};
        ok(cudaFuncSetAttribute(swap_in_cluster, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10));
        ok(cudaLaunchKernelEx(&config, swap_in_cluster, data));
        assert(value_at(data, 10) == BLOCK + 10);
    } else if (name == "cooperative") {
        void *arguments[] = {&data};
        ok(cudaLaunchCooperativeKernel((void *)reverse_in_grid, BLOCKS, BLOCK, arguments));
        assert(value_at(data, 10) == N - 11);
    } else if (name == "unsteady") {
        stamp<<<1, 1>>>((unsigned long long *)data);
    } else {
        poke<<<1, 1>>>(data, name == "fault" ? 1LL << 36 : N);
    }
    ok(cudaDeviceSynchronize());
}
