/* Prints what the Python module would tell the preloaded library. */
#include <stdio.h>

void gputap_preload_step(void) { printf("step "); }
void gputap_preload_expect_steps(void) { printf("expect "); }
void gputap_preload_watch(int change) { printf("%d ", change); }
