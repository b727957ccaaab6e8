// gputap's own kernel as a host function, with one thread in each group.
#include "kernels.h"
#include <algorithm>
#include <pthread.h>
#include <utility>

#define DEVICE static
#define RARE static
#define KERNEL static
#define GLOBAL static
#define SHARED static
#define IN_GLOBAL
enum { THREADS = 1, THREAD = 0 };
static unsigned GROUP;
static unsigned atomic_add(unsigned *place, unsigned value) { return (*place += value) - value; }
static unsigned atomic_max(unsigned *place, unsigned value) { return std::exchange(*place, std::max(*place, value)); }
static unsigned atomic_swap_if(unsigned *place, unsigned old, unsigned value) {
    return std::exchange(*place, *place == old ? value : *place);
}
static void barrier() {}
static void fence() {}

#pragma GCC diagnostic ignored "-Wunknown-pragmas"
#include "../../../shim/kernels/probe.cu"

static pthread_mutex_t one_probe_at_a_time = PTHREAD_MUTEX_INITIALIZER;

template <int ROOM, void (*kernel)(Table<ROOM>)> static void add_probe(const char *symbol) {
    auto run = [](Dim3 grid, Dim3, void **params) {
        static_assert(sizeof(Table<ROOM>) <= 4096);
        pthread_mutex_lock(&one_probe_at_a_time);
        for (GROUP = 0; GROUP < grid.x; GROUP++) kernel(*static_cast<Table<ROOM> *>(params[0]));
        pthread_mutex_unlock(&one_probe_at_a_time);
    };
    add_host_kernel({symbol, run, {sizeof(Table<ROOM>)}, {alignof(Table<ROOM>)}, 0});
}

__attribute__((constructor)) static void add_probes() {
    add_probe<8, gputap_probe_few>("gputap_probe_few");
    add_probe<124, gputap_probe_many>("gputap_probe_many");
}
