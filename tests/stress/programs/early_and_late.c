/* A library that launches from its constructor and queries from its destructor. A program's own libraries are set up
 * before a preloaded one, and taken down after it. */
#include "gpu.h"

__attribute__((constructor)) static void early(void) {
    gpu_open();
    Lane lane = lane_open(8, 8);
    lane_launch(&lane);
    printf("early %g\n", lane_read(&lane));
}

__attribute__((destructor)) static void late(void) {
    for (int call = 0; call < 7; call++) gpu_query();
    puts("late");
}
