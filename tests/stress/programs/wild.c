/* wild LIBRARY SEED < CALLS: makes each call with bad arguments in a child of its own, and prints what came back or how
 * the child died. A line of CALLS is a function's name and a letter for each argument: `p` for a pointer or handle, `n` for
 * a number. The first round has only zeros. Later ones mix in unmapped addresses, huge numbers and a page of zeros. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 4, MOST = 16 };
typedef uint64_t Word;
typedef int (*Function)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

/* The stand-in refuses a child whose parent had set it up. */
static void set_up_cuda(void *library) {
    void *context;
    ((int (*)(int))dlsym(library, "cuInit"))(0);
    ((int (*)(void **, int))dlsym(library, "cuDevicePrimaryCtxRetain"))(&context, 0);
    ((int (*)(void *))dlsym(library, "cuCtxSetCurrent"))(context);
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    int cuda = strstr(argv[1], "cuda") != NULL;
    if (!cuda) ((int (*)(int, void *, int *))dlsym(library, "clGetPlatformIDs"))(0, NULL, &(int){0});
    Word zeros = (Word)mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Word pointers[] = {0, 0, 8, -8, 0xdead00000000beef, zeros}, numbers[] = {0, 1, 3, -1, 1ull << 40, 0x7fffffff};
    srand(atoi(argv[2]));
    setlinebuf(stdout);
    char name[128], kinds[MOST + 2];
    while (scanf("%127s %17s", name, kinds) == 2) {
        Function function = dlsym(library, name);
        for (int round = 0; function && round < ROUNDS; round++) {
            Word w[MOST] = {0};
            for (int at = 0; round && kinds[at + 1]; at++) w[at] = (kinds[at + 1] == 'p' ? pointers : numbers)[rand() % 6];
            int status;
            if (fork() == 0) {
                prctl(PR_SET_DUMPABLE, 0);
                signal(SIGSEGV, SIG_DFL);
                if (cuda) set_up_cuda(library);
                int result = function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13],
                                      w[14], w[15]);
                /* The first letter is `c` for a function that returns a code, `h` for a handle, `v` for nothing. */
                printf("%s %d: %d\n", name, round, kinds[0] == 'c' ? result : kinds[0] == 'h' && result);
                _exit(0);
            }
            wait(&status);
            if (status) printf("%s %d: died\n", name, round);
        }
    }
    return 0;
}
