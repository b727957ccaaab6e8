// What only a real driver has: a graph's loop, and arrays of other shapes. The argument names one.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define OK(call)                                                                                                       \
    if (cudaError_t code = (call)) printf("%s: %s\n", #call, cudaGetErrorName(code)), exit(3)

constexpr int WIDTH = 20, HEIGHT = 6, DEPTH = 5, COUNT = WIDTH * HEIGHT * DEPTH;

__global__ void start(float *data) { data[threadIdx.x] = threadIdx.x; }

__global__ void grow(float *data, cudaGraphConditionalHandle again) {
    data[threadIdx.x] += 1;
    if (threadIdx.x == 0) cudaGraphSetConditional(again, data[0] < 10);
}

static void loop() {
    float *data, first;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t node;
    cudaStream_t stream;
    cudaGraphNodeParams params{cudaGraphNodeTypeConditional};
    OK(cudaMalloc(&data, 64 * sizeof(float)));
    OK(cudaStreamCreate(&stream));
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    params.conditional.type = cudaGraphCondTypeWhile, params.conditional.size = 1;
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params));
    cudaGraph_t body = params.conditional.phGraph_out[0];
    OK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    grow<<<1, 64, 0, stream>>>(data, params.conditional.handle);
    OK(cudaStreamEndCapture(stream, nullptr));
    OK(cudaGraphInstantiate(&exec, graph));
    OK(cudaGraphDestroy(graph));
    start<<<1, 64, 0, stream>>>(data);
    OK(cudaGraphLaunch(exec, stream));
    OK(cudaMemcpy(&first, data, sizeof first, cudaMemcpyDeviceToHost));
    printf("%g\n", first);
}

struct Textures {
    int count;
    cudaTextureObject_t volume, layers, mipmap, pitched;
};

__global__ void gather(Textures in, float *out) {
    out[0] = tex3D<float>(in.volume, 3.5f, 2.5f, 1.5f);
    out[1] = tex2DLayered<uchar4>(in.layers, 3.5f, 2.5f, 1).y;
    out[2] = tex2DLod<float>(in.mipmap, .5f / WIDTH, 1.5f / HEIGHT, 0);
    out[3] = tex2D<float>(in.pitched, 3.5f, 2.5f);
}

__global__ void paint(cudaSurfaceObject_t level) {
    surf2Dwrite(float(threadIdx.y * blockDim.x + threadIdx.x), level, threadIdx.x * sizeof(float), threadIdx.y);
}

// Each of its numbers is its own index.
template <class Number, int lanes> static void fill(cudaArray_t array, int depth) {
    std::vector<Number> numbers(COUNT * lanes);
    for (size_t at = 0; at < numbers.size(); at++) numbers[at] = at;
    cudaMemcpy3DParms copy{};
    copy.srcPtr = make_cudaPitchedPtr(numbers.data(), WIDTH * lanes * sizeof(Number), WIDTH, HEIGHT);
    copy.dstArray = array, copy.extent = make_cudaExtent(WIDTH, HEIGHT, depth), copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
}

static cudaTextureObject_t texture_of(cudaResourceDesc resource) {
    cudaTextureObject_t texture;
    cudaTextureDesc sampling{};
    sampling.normalizedCoords = resource.resType == cudaResourceTypeMipmappedArray;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    return texture;
}

static cudaResourceDesc resource_of(cudaArray_t array) {
    cudaResourceDesc resource{cudaResourceTypeArray};
    resource.res.array.array = array;
    return resource;
}

static void arrays() {
    cudaArray_t volume, layers, levels[2];
    cudaResourceDesc mipmap{cudaResourceTypeMipmappedArray}, pitched{cudaResourceTypePitch2D};
    cudaChannelFormatDesc floats = cudaCreateChannelDesc<float>(), pixels = cudaCreateChannelDesc<uchar4>();
    OK(cudaMalloc3DArray(&volume, &floats, make_cudaExtent(WIDTH, HEIGHT, DEPTH)));
    OK(cudaMalloc3DArray(&layers, &pixels, make_cudaExtent(WIDTH, HEIGHT, DEPTH), cudaArrayLayered));
    cudaMipmappedArray_t &pyramid = mipmap.res.mipmap.mipmap;
    OK(cudaMallocMipmappedArray(&pyramid, &floats, make_cudaExtent(WIDTH, HEIGHT, 0), 2, cudaArraySurfaceLoadStore));
    for (int level : {0, 1}) OK(cudaGetMipmappedArrayLevel(&levels[level], pyramid, level));
    fill<float, 1>(volume, DEPTH), fill<unsigned char, 4>(layers, DEPTH), fill<float, 1>(levels[0], 1);

    auto &rows = pitched.res.pitch2D;
    rows.desc = floats, rows.width = WIDTH, rows.height = HEIGHT;
    OK(cudaMallocPitch(&rows.devPtr, &rows.pitchInBytes, WIDTH * sizeof(float), HEIGHT));
    OK(cudaMemcpy2DFromArray(rows.devPtr, rows.pitchInBytes, levels[0], 0, 0, WIDTH * sizeof(float), HEIGHT,
                             cudaMemcpyDeviceToDevice));

    float *out, seen[4];
    cudaSurfaceObject_t surface;
    cudaResourceDesc second_level = resource_of(levels[1]);
    OK(cudaMalloc(&out, sizeof seen));
    OK(cudaCreateSurfaceObject(&surface, &second_level));
    Textures in{};
    in.volume = texture_of(resource_of(volume)), in.layers = texture_of(resource_of(layers));
    in.mipmap = texture_of(mipmap), in.pitched = texture_of(pitched);
    gather<<<1, 1>>>(in, out);
    paint<<<1, dim3(WIDTH / 2, HEIGHT / 2)>>>(surface);
    OK(cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost));
    OK(cudaFreeMipmappedArray(pyramid));
    OK(cudaFreeArray(volume));
    OK(cudaDeviceReset());
    printf("%g %g %g %g\n", seen[0], seen[1], seen[2], seen[3]);
}

int main(int, char **words) { strcmp(words[1], "loop") ? arrays() : loop(); }
