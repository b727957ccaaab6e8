// cuGetProcAddress, and the per-thread forms of functions.
#include "state.h"

__thread bool per_thread_default;

// No function takes a float or a struct by value, so eleven words stand for any list of parameters.
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define FUNCTION(name, since, params)
#define STREAMED(name, suffix, since, params)                                                                          \
    CUresult per_thread_##name(WORDS) __asm__(#name #suffix);                                                          \
    CUresult per_thread_##name(WORDS) {                                                                                \
        CUresult (*volatile plain)(WORDS) = (void *)name;                                                              \
        per_thread_default = true;                                                                                     \
        CUresult result = plain(a, b, c, d, e, f, g, h, i, j, k);                                                      \
        per_thread_default = false;                                                                                    \
        return result;                                                                                                 \
    }
#include "functions.def"
#undef FUNCTION
#undef STREAMED

static const struct Export {
    const char *name;
    int since;
    void *plain, *per_thread;
} exports[] = {
#define FUNCTION(name, since, params) {#name, since, name, name},
#define STREAMED(name, suffix, since, params) {#name, since, name, per_thread_##name},
#include "functions.def"
};

CUresult cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    REQUIRE(name && found, INVALID_VALUE);
    *found = NULL;
    for (const struct Export *export = exports; export < exports + sizeof exports / sizeof *exports; export++) {
        size_t stem = strcspn(export->name, "_");
        if (strlen(name) == stem && !strncmp(name, export->name, stem) && export->since <= version)
            *found = flags == LOOKUP_PER_THREAD ? export->per_thread : export->plain;
    }
    if (status) *status = !*found;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **found, int version, uint64_t flags) {
    TRY(cuGetProcAddress_v2(name, found, version, flags, NULL));
    return *found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
