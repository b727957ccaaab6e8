/* Repeats small queries while their answers change, and prints each answer as `gputap log --json` should have it. */
#include <errno.h>
#include <stdio.h>

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuDevicePrimaryCtxRelease_v2(int);
int cuDevicePrimaryCtxGetState(int, unsigned *, int *), cuDeviceGetAttribute(int *, int, int);

int main(void) {
    cuInit(0);
    for (int round = 0; round < 600; round++) {
        void *context;
        if (round % 50 == 10) cuDevicePrimaryCtxRetain(&context, 0);
        if (round % 50 == 30) cuDevicePrimaryCtxRelease_v2(0);
        unsigned flags;
        int active = -1, value = -1, attribute = round % 7 == 6 ? 9999 : 1 + round / 3 % 6;
        errno = EDOM;
        if (cuDevicePrimaryCtxGetState(0, &flags, &active)) return 1;
        int failed = cuDeviceGetAttribute(&value, attribute, 0);
        if (errno != EDOM) return 1;
        printf(failed ? "%d\nnull\n" : "%d\n%d\n", active, value);
    }
}
