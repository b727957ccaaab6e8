// The test programs' kernels. nvcc compiles them for a GPU, and the stand-in driver for the host.
#ifdef __CUDACC__
static __device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
#endif

#define FOR_EACH(i, count) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

struct Pair {
    int count;
    const float *in;
    float factor;
    float *out;
};

__global__ void ramp(float *out, float start, int count) {
    FOR_EACH(i, count) out[i] = start + i;
}
__global__ void scale(const float *in, float *out, float factor, int count) {
    FOR_EACH(i, count) out[i] = in[i] * factor;
}
__global__ void add(float *data, float amount, int count) {
    FOR_EACH(i, count) data[i] += amount;
}
__global__ void add_to_slice(float *data, int offset, int count) {
    FOR_EACH(i, count) data[offset + i] += 1;
}
__device__ float bias;
__global__ void add_bias(float *data, int count) {
    FOR_EACH(i, count) data[i] += bias;
}
// Reaches two arrays through a table, and a third from its last element backwards.
__global__ void add_to_listed(float **list, const float *last, int count) {
    FOR_EACH(i, count) list[0][i] += last[-i], list[1][i] += last[-i];
}
__global__ void scale_pair(Pair pair) {
    FOR_EACH(i, pair.count) pair.out[i] = pair.in[i] * pair.factor;
}
__global__ void poke(float *data, long long index, float value) {
    FOR_EACH(i, 1) data[index] = value;
}
__global__ void __launch_bounds__(128) narrow(float *out, int count) {
    FOR_EACH(i, count) out[i] = 1;
}
extern "C" __global__ void untyped(float *out, int count) {
    FOR_EACH(i, count) out[i] = i;
}
extern "C" __global__ void fill_words(unsigned *out, unsigned word, int count) {
    FOR_EACH(i, count) out[i] = word;
}
// As a GPU divides zero by zero.
extern "C" __global__ void untyped_quotient(const float *in, unsigned *out, int count) {
    FOR_EACH(i, count) out[i] = in[i] == 0 ? 0x7fffffff : 0x3f800000;
}

__global__ void divide(const float *top, const float *bottom, float *out, int count) {
    FOR_EACH(i, count) out[i] = top[i] / bottom[i];
}

// An int of -1 has the bits of a NaN.
__global__ void typed(int *ints, double *doubles, unsigned char *bytes, int count) {
    FOR_EACH(i, count) ints[i] = -1 - i, doubles[i] = i / 2.0, bytes[i] = i;
}

__global__ void delay(int milliseconds) {
    FOR_EACH(i, 1)
        for (unsigned long long end = nanoseconds() + milliseconds * 1000000ull; nanoseconds() < end;) {
        }
}

__global__ void slow_poke(float *data, float value, int milliseconds) {
    FOR_EACH(i, 1) {
        for (unsigned long long end = nanoseconds() + milliseconds * 1000000ull; nanoseconds() < end;) {
        }
        data[0] = value;
    }
}

// It never follows its second pointer.
__global__ void beside(float *out, float *other, float value, int milliseconds) {
    FOR_EACH(i, 1) {
        for (unsigned long long end = nanoseconds() + milliseconds * 1000000ull; nanoseconds() < end;) {
        }
        out[0] = value;
    }
}

struct alignas(64) Map {
    unsigned long long opaque[16];
};
__global__ void with_map(Map map) {}

// Waits for the host as a collective waits for its peer. It sets flags[1] if it gave up, so that no GPU is left
// hanging.
__global__ void await_host(volatile int *flags, int milliseconds) {
    FOR_EACH(i, 1) {
        for (unsigned long long end = nanoseconds() + milliseconds * 1000000ull; !flags[0] && nanoseconds() < end;) {
        }
        flags[1] = !flags[0];
    }
}

// The same under a collective's name. As NCCL's, its parameters do not show that the host has a part in it.
__global__ void ncclDevKernel_Await(unsigned long long hidden_flags, int milliseconds) {
    volatile int *flags = (volatile int *)~hidden_flags;
    FOR_EACH(i, 1) {
        for (unsigned long long end = nanoseconds() + milliseconds * 1000000ull; !flags[0] && nanoseconds() < end;) {
        }
        flags[1] = !flags[0];
    }
}

struct Cell {
    int id, row, column;
    float mass;
};
__global__ void fill_cells(Cell *cells, float mass, int count) {
    FOR_EACH(i, count) cells[i] = Cell{i, i / 8, i % 8, i == 37 ? mass : 0};
}
__global__ void poke_double(double *data, int index, double value) {
    FOR_EACH(i, 1) data[index] = value;
}
__global__ void poke_listed(float **list, int index, float value) {
    FOR_EACH(i, 1) list[0][index] = value;
}

__global__ void look_up(const float *table, const int *indices, float *out, int count) {
    FOR_EACH(i, count) out[i] = table[indices[i]];
}

__global__ void sample(cudaTextureObject_t in, float *out, int width, int count) {
    FOR_EACH(i, count) out[i] = 2 * tex2D<float>(in, i % width + .5f, i / width + .5f);
}
__global__ void fetch(cudaTextureObject_t in, float *out, int count) {
    FOR_EACH(i, count) out[i] = 2 * tex1Dfetch<float>(in, i);
}
// Element 617 gets `odd` added.
__global__ void paint(cudaSurfaceObject_t out, float odd, int width, int count) {
    FOR_EACH(i, count) surf2Dwrite(i + (i == 617 ? odd : 0.f), out, i % width * sizeof(float), i / width);
}
__global__ void count_up(float *out, size_t first, int count) {
    FOR_EACH(i, count) out[i] = first + i;
}
