/* NVTX's side of a tool: the tables that the tool fills, with the ids of nvtxTypes.h. */
#include <stddef.h>
#include <stdint.h>

enum { CORE = 1, PAYLOADS = 2, DOMAINS = 5, SIZE = 16 };
static void *functions[6][SIZE], **places[6][SIZE];

static int function_table(int module, void ****table, unsigned *size) {
    for (int at = 0; at < SIZE; at++) places[module][at] = &functions[module][at];
    *table = places[module];
    *size = SIZE;
    return 1;
}

static const void *export_table(uint32_t id) {
    static const void *callbacks[] = {(void *)16, function_table};
    return id == 1 ? callbacks : NULL;
}

#define CALL(result, module, at, ...) ((result(*)())functions[module][at])(__VA_ARGS__)

/* An nvtxEventAttributes_t. */
typedef struct { uint16_t version, size; uint32_t unused[7]; int32_t type; void *message; } Event;
