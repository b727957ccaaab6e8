// Uses the header from C++, and fails a check of the API that its argument names.
#include <cstdio>
#include <cstring>
#include <gputap.h>

enum Result { Success = 0, OutOfMemory = 2 };

template <int, int> Result counted(Result result) {
    std::puts("evaluated");
    return result;
}

int main(int, char **argv) {
    const float value = 1;
    gputap_name(&value, "a pointer");
    gputap_name(0x1000ull, "an address");
    if (gputap_export_cuda(static_cast<float *>(nullptr), 1, 1, 4, "bad.dump") != GPUTAP_ERROR_ARGUMENT) return 99;
    GPUTAP_CHECK_CU(counted<1, 2>(Success));
#line 100 "check.cpp"
    if (std::strcmp(argv[1], "cl") == 0) GPUTAP_CHECK_CL(-60 - 1);
    GPUTAP_CHECK_CU(counted<1, 2>(OutOfMemory));
    return 0;
}
