// Arrays, textures and surfaces as arguments.
#include "scenario.h"
#include <math.h>

constexpr int WIDTH = 40, HEIGHT = N / WIDTH;

static CUfunction kernel(const char *symbol) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, symbol));
    return function;
}
#define SAMPLE kernel("_Z6sampleyPfii")
#define PAINT kernel("_Z5paintyfii")

struct Picture {
    CUarray array;
    uint64_t texture, surface;

    Picture() {
        ArrayDescription description{WIDTH, HEIGHT, 0, FORMAT_FLOAT, 1, ARRAY_FOR_SURFACES};
        OK(cuArray3DCreate_v2(&array, &description));
        Resource resource{RESOURCE_ARRAY, reinterpret_cast<uint64_t>(array)};
        Sampling nearest{};
        OK(cuTexObjectCreate(&texture, &resource, &nearest, nullptr));
        OK(cuSurfObjectCreate(&surface, &resource));
    }

    void copy_from(CUdeviceptr data) {
        constexpr size_t ROW = WIDTH * sizeof(float);
        Copy2D copy{{0, 0, MEMORY_DEVICE, nullptr, data, nullptr, ROW}, {0, 0, MEMORY_ARRAY, nullptr, 0, array}, ROW, HEIGHT};
        OK(cuMemcpy2D_v2(&copy));
    }
};

DUMPS(textures_and_surfaces) {
    Picture picture;
    CUdeviceptr out = floats();
    picture.copy_from(uploaded_ramp(5));
    OK(LAUNCH(SAMPLE, nullptr, picture.texture, out, WIDTH, N));
    assert_ramp(out, 10, 2);
    OK(LAUNCH(PAINT, nullptr, picture.surface, 0.f, WIDTH, N));
    OK(LAUNCH(SAMPLE, nullptr, picture.texture, out, WIDTH, N));
    // The dumps are still on their way.
    OK(cuArrayDestroy(picture.array));
    assert_ramp(out, 0, 2);
    expect_dump(1, "sample", 0, "before", 5, 1);
    expect_dump(2, "paint", 0, "before", 5, 1);
    expect_dump(2, "paint", 0, "after", 0, 1);
    expect_dump(3, "sample", 0, "before", 0, 1);
    expect("dumps", "", "'launch': 3, 'arg': 0, 'memory': 'array1', 'type': 'f32', 'width': %d, 'height': %d", WIDTH, HEIGHT);
}

DUMPS(texture_of_linear_memory) {
    CUdeviceptr in = uploaded_ramp(3), out = floats();
    Resource resource{RESOURCE_LINEAR, in, FORMAT_FLOAT, 1, BYTES / 2};
    Sampling nearest{};
    uint64_t texture;
    OK(cuTexObjectCreate(&texture, &resource, &nearest, nullptr));
    OK(LAUNCH(kernel("_Z5fetchyPfi"), nullptr, texture, out, N / 2));
    assert_ramp(out, 6, 2, N / 2);
    expect_dump(1, "fetch", 0, "before", 3, 1, N / 2);
}

// A size that equals a texture's handle is no texture.
WITH(number_like_a_handle, "--dump *") {
    Picture picture;
    CUdeviceptr out = floats();
    OK(LAUNCH(kernel("_Z8count_upPfmi"), nullptr, out, picture.texture, N));
    assert_ramp(out, picture.texture, 1);
    if (!has_checks) expect_on_stderr("1 dump");
}

// The kernel that samples the NaN only passes it on.
BUG(nan_in_surface, "--check nan") {
    Picture picture;
    OK(LAUNCH(PAINT, nullptr, picture.surface, bug ? NAN : 0.f, WIDTH, N));
    OK(LAUNCH(SAMPLE, nullptr, picture.texture, floats(), WIDTH, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'kernel': 'paint', 'arg': 0, 'element': 617");
}

BUG(nan_copied_into_array, "--check nan") {
    Picture picture;
    CUdeviceptr data = uploaded_ramp(0);
    OK(LAUNCH(poke, nullptr, data, 123ll, bug ? NAN : 1.f));
    picture.copy_from(data);
    OK(LAUNCH(SAMPLE, nullptr, picture.texture, floats(), WIDTH, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'kernel': 'poke', 'element': 123");
}

// The NaN is in row 15, and the twin reads back only the rows before that.
BUG(nan_in_rows_that_are_read, "--check nan") {
    constexpr size_t ROW = WIDTH * sizeof(float);
    Picture picture;
    float rows[N];
    OK(LAUNCH(PAINT, nullptr, picture.surface, NAN, WIDTH, N));
    Copy2D copy{{0, bug ? 11u : 10u, MEMORY_ARRAY, nullptr, 0, picture.array}, {0, 0, MEMORY_HOST, rows, 0, nullptr, ROW}, ROW, 5};
    OK(cuMemcpy2D_v2(&copy));
    OK(LAUNCH(PAINT, nullptr, picture.surface, 0.f, WIDTH, N));
    OK(LAUNCH(ramp, nullptr, floats(), 0.f, N));
    OK(cuCtxSynchronize());
    expect("findings", "", "'kind': 'nan', 'launch': 1, 'fate': '%s'", bug ? "lasted" : "absorbed");
}

// The struct's count of 1 equals the texture's handle, and the array's zeros would explain a NaN.
BUG(nan_beside_number_like_a_handle, "--check nan") {
    Picture picture;
    OK(LAUNCH(PAINT, nullptr, picture.surface, 0.f, WIDTH, N));
    Pair pair;
    memset(&pair, 0, sizeof pair);
    pair.count = picture.texture, pair.in = uploaded_ramp(1), pair.factor = bug ? NAN : 2.f, pair.out = floats();
    OK(LAUNCH(scale_pair, nullptr, pair));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 2");
    expect_not_on_stderr("array1");
}
