/* A program of small cases. `PROGRAM CASE bug` makes the case's mistake, and `PROGRAM CASE ok` is its correct twin. */
#pragma once
#include "cl.h"

static Cl cl;
static int bug;

typedef struct {
    const char *name;
    void (*run)(void);
} Case;

#define CASE(name) {#name, name}
#define RUN_CASES(...) \
    int main(int argc, char **argv) { \
        Case cases[] = {__VA_ARGS__}; \
        for (size_t i = 0; argc == 3 && i < sizeof cases / sizeof *cases; i++) { \
            if (strcmp(argv[1], cases[i].name)) continue; \
            bug = !strcmp(argv[2], "bug"); \
            cl = cl_open(); \
            cases[i].run(); \
            return 0; \
        } \
        return 98; \
    }

#define EXPECT(condition) check_status(!(condition), #condition, __FILE__, __LINE__)
#define INFO(type, function, ...) ({ type answer; CHECK(function(__VA_ARGS__, sizeof answer, &answer, NULL)); answer; })
