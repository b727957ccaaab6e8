// NaNs that are easy to miss. Each is found, or makes a gap. They have the bits that a GPU's arithmetic gives them.
#include "scenario.h"

template <class Number, class Bits> static Number with_bits(Bits bits) {
    Number number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

constexpr unsigned MADE_NAN = 0x7fffffff;

static CUfunction kernel(const char *symbol) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, symbol));
    return function;
}

// The program marks its doubles as not computed yet.
BUG(nan_over_marks, "--check nan") {
    CUdeviceptr data = floats();
    OK(cuMemsetD32Async(data, 0xffffffff, N, nullptr));
    OK(LAUNCH(kernel("_Z11poke_doublePdid"), nullptr, data, 37, bug ? with_bits<double>(0xfff8ull << 48) : 1.0));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'arg': 0");
}

BUG(nan_over_equal_nan, "--check nan") {
    CUdeviceptr data = floats();
    OK(cuMemsetD32Async(data, MADE_NAN, N, nullptr));
    OK(LAUNCH(ramp, nullptr, data, bug ? with_bits<float>(MADE_NAN) : 1.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect_on_stderr("held the same NaNs before and after launch 1");
}

BUG(nan_in_struct, "--check nan") {
    CUdeviceptr cells = floats(4 * N);
    OK(cuMemsetD32Async(cells, 0, 4 * N, nullptr));
    OK(LAUNCH(kernel("_Z10fill_cellsP4Cellfi"), nullptr, cells, bug ? with_bits<float>(MADE_NAN) : 1.f, N));
    OK(cuCtxSynchronize());
    if (bug) expect_on_stderr("wrote bits that may be a NaN or an infinity to argument 0");
}

// The largest int stands for "none" here. Nothing tells it from the device's NaN.
BUG(fill_of_largest_int, "--check nan") {
    CUdeviceptr nearest = floats();
    OK(LAUNCH(kernel("fill_words"), nullptr, nearest, bug ? MADE_NAN : 7u, N));
    int values[N];
    OK(cuMemcpyDtoH_v2(values, nearest, BYTES));
    if (bug) expect_on_stderr("launch 1 (fill_words) wrote bits that may be a NaN or an infinity to argument 0");
}

BUG(fill_with_a_type_rule, "--check nan --types fill_words:0=f32") {
    OK(LAUNCH(kernel("fill_words"), nullptr, floats(), bug ? MADE_NAN : 0x3f800000u, N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'arg': 0, 'element': 0");
}

// With an input to compute them from, the same bits are NaNs.
BUG(only_nans_of_unknown_type, "--check nan") {
    CUdeviceptr in = floats();
    OK(cuMemsetD32Async(in, bug ? 0 : 0x40000000, N, nullptr));
    OK(LAUNCH(kernel("untyped_quotient"), nullptr, in, floats(), N));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'arg': 1, 'element': 0");
}

BUG(nan_behind_table, "--check nan") {
    CUdeviceptr data = uploaded_ramp(0.5), table = floats(2);
    OK(cuMemcpyHtoD_v2(table, &data, sizeof data));
    OK(LAUNCH(kernel("_Z11poke_listedPPfif"), nullptr, table, 37, bug ? with_bits<float>(MADE_NAN) : 1.f));
    float values[N];
    OK(cuMemcpyDtoH_v2(values, data, BYTES));
    if (bug) expect_on_stderr("read NaNs from mem1 that no launch was seen to write");
}

// The fourth number of each vector is padding.
BUG(nan_in_padding, "--check nan --types poke:0=f32x3p") {
    OK(LAUNCH(poke, nullptr, uploaded_ramp(0), bug ? 38ll : 39ll, with_bits<float>(MADE_NAN)));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "", "'kind': 'nan', 'launch': 1, 'element': 9");
}

BUG(nan_kept_beside_hashes, "--check nan --hash") {
    OK(LAUNCH(poke, nullptr, uploaded_ramp(0), 37ll, bug ? with_bits<float>(MADE_NAN) : 1.f));
    OK(cuCtxSynchronize());
    if (bug) expect("findings", "'its buffers are kept'", "'kind': 'nan', 'launch': 1, 'element': 37");
    if (bug) expect("dumps", "'dumps/'", "'launch': 1, 'arg': 0, 'when': 'after'");
}
