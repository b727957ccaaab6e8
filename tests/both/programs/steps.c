/* Does what its arguments say, one step each. A letter is a buffer of 64 floats, allocated when it is first named.
 *
 *   KERNEL ARG...       launches 64 threads of one of KERNELS; `nowhere` is a pointer into no buffer
 *   fill a VALUE        put a INDEX VALUE      copy a b      read a COUNT      wait
 *   send a START        uploads START, START + 1 and so on without blocking, and waits
 *   bounce a b          reads a and uploads that to b, with no wait between      load MIB    uploads that much elsewhere
 *   leak a              leaves it allocated at the end
 *   times COUNT STEP    repeats a step            kill    ends it by SIGKILL            say WORD
 *   until FILE STEP     repeats a step, with a wait and a millisecond's rest, until the file exists
 *   threads COUNT LAUNCH | LAUNCH   is two of the next, and a `join`
 *   thread COUNT LAUNCH starts a thread that repeats a launch; the next `join` lets all go at once and waits for them
 */
#include "device.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { FLOATS = 64, BYTES = 4 * FLOATS, LETTERS = 26, MOST_THREADS = 4 };

/* The parameters are pointers, floats, doubles, ints and longs. */
static const struct { const char *name, *symbol, *params; } KERNELS[] = {
    {"ramp", "_Z4rampPffi", "pfi"},
    {"add", "_Z3addPffi", "pfi"},
    {"scale", "_Z5scalePKfPffi", "ppfi"},
    {"divide", "_Z6dividePKfS0_Pfi", "pppi"},
    {"poke", "_Z4pokePfxf", "plf"},
    {"poke_double", "_Z11poke_doublePdid", "pid"},
    {"beside", "_Z6besidePfS_fi", "ppfi"},
};

static uint64_t buffers[LETTERS];
static pthread_t threads[MOST_THREADS];
static int thread_count;
static sem_t go;

static void refuse(const char *what) {
    fprintf(stderr, "bad step: %s\n", what);
    exit(98);
}

static char *next_word(char **rest) {
    char *word = strsep(rest, " ");
    if (!word) refuse("a word is missing");
    return word;
}

static uint64_t *buffer_named(const char *word) {
    if (word[0] < 'a' || word[0] > 'z' || word[1]) refuse(word);
    uint64_t *buffer = &buffers[word[0] - 'a'];
    if (!*buffer) *buffer = allocate(BYTES);
    return buffer;
}

static Arg next_arg(char **rest, char param) {
    const char *word = next_word(rest);
    if (param == 'f') return (Arg){SCALAR, 4, {.single = strtof(word, NULL)}};
    if (param == 'd') return (Arg){SCALAR, 8, {.wide = strtod(word, NULL)}};
    if (param == 'i') return (Arg){SCALAR, 4, {.integer = atoi(word)}};
    if (param == 'l') return (Arg){SCALAR, 8, {.word = atol(word)}};
    if (!strcmp(word, "nowhere")) return (Arg){ADDRESS, 8, {.word = 0xdead0000}};
    return (Arg){BUFFER, 8, {.word = *buffer_named(word)}};
}

static void launch_named(const char *name, char *rest) {
    for (size_t at = 0; at < sizeof KERNELS / sizeof *KERNELS; at++) {
        if (strcmp(name, KERNELS[at].name)) continue;
        Arg args[MOST_ARGS];
        int count = 0;
        for (const char *param = KERNELS[at].params; *param; param++) args[count++] = next_arg(&rest, *param);
        launch(name, KERNELS[at].symbol, FLOATS / GROUP, args, count);
        return;
    }
    refuse(name);
}

static void *repeat(void *text) {
    char *step = text;
    int count = atoi(next_word(&step));
    const char *name = next_word(&step);
    join_device();
    sem_wait(&go);
    for (int done = 0; done < count; done++) {
        char *args = strdup(step);
        launch_named(name, args);
        free(args);
    }
    return NULL;
}

static void take_step(char *rest);

static void take_copy_of(const char *step) {
    char *copy = strdup(step);
    take_step(copy);
    free(copy);
}

static void take_step(char *rest) {
    const char *verb = next_word(&rest);
    if (!strcmp(verb, "fill")) {
        uint64_t buffer = *buffer_named(next_word(&rest));
        fill(buffer, next_arg(&rest, 'f').value.integer, BYTES);
    } else if (!strcmp(verb, "put")) {
        uint64_t buffer = *buffer_named(next_word(&rest));
        int index = atoi(next_word(&rest));
        float value = strtof(next_word(&rest), NULL);
        upload(buffer, 4 * index, &value, 4);
    } else if (!strcmp(verb, "send")) {
        uint64_t buffer = *buffer_named(next_word(&rest));
        float *host = host_array(BYTES), start = strtof(next_word(&rest), NULL);
        for (int at = 0; at < FLOATS; at++) host[at] = start + at;
        start_upload(buffer, host, BYTES), wait_for_queue();
        memset(host, 0, BYTES);
    } else if (!strcmp(verb, "bounce")) {
        float *host = host_array(BYTES);
        start_read_back(*buffer_named(next_word(&rest)), host, BYTES);
        start_upload(*buffer_named(next_word(&rest)), host, BYTES), wait_for_queue();
    } else if (!strcmp(verb, "load")) {
        size_t bytes = (size_t)atoi(next_word(&rest)) << 20;
        uint64_t buffer = allocate(bytes);
        void *zeros = calloc(bytes, 1);
        upload(buffer, 0, zeros, bytes);
        free(zeros), release(buffer);
    } else if (!strcmp(verb, "copy")) {
        uint64_t from = *buffer_named(next_word(&rest));
        copy(from, *buffer_named(next_word(&rest)), BYTES);
    } else if (!strcmp(verb, "read")) {
        uint64_t buffer = *buffer_named(next_word(&rest));
        read_back(buffer, (float[FLOATS]){0}, 4 * atoi(next_word(&rest)));
    } else if (!strcmp(verb, "wait")) {
        wait_for_queue();
    } else if (!strcmp(verb, "leak")) {
        *buffer_named(next_word(&rest)) = 0;
    } else if (!strcmp(verb, "times")) {
        for (int left = atoi(next_word(&rest)); left > 0; left--) take_copy_of(rest);
    } else if (!strcmp(verb, "until")) {
        for (const char *file = next_word(&rest); access(file, F_OK); usleep(1000)) take_copy_of(rest), wait_for_queue();
    } else if (!strcmp(verb, "say")) {
        puts(rest), fflush(stdout);
    } else if (!strcmp(verb, "kill")) {
        raise(SIGKILL);
    } else if (!strcmp(verb, "threads")) {
        char first[256], second[256];
        const char *count = next_word(&rest), *launch = strsep(&rest, "|");
        snprintf(first, sizeof first, "thread %s %s", count, launch);
        snprintf(second, sizeof second, "thread %s%s", count, rest);
        take_step(first), take_step(second), take_copy_of("join");
    } else if (!strcmp(verb, "thread")) {
        if (thread_count == MOST_THREADS) refuse("too many threads");
        pthread_create(&threads[thread_count++], NULL, repeat, rest);
    } else if (!strcmp(verb, "join")) {
        for (int at = 0; at < thread_count; at++) sem_post(&go);
        while (thread_count) pthread_join(threads[--thread_count], NULL);
    } else {
        launch_named(verb, rest);
    }
}

int main(int argc, char **argv) {
    sem_init(&go, 0, 0);
    open_device();
    for (int at = 1; at < argc; at++) {
        /* A copy, since gputap quotes the command line. A thread may use it until the end. */
        take_step(strdup(argv[at]));
    }
    wait_for_queue();
    for (int at = 0; at < LETTERS; at++)
        if (buffers[at]) release(buffers[at]);
    close_device();
}
