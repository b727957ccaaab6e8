/* Does what its arguments say, in order. Each is one of the steps at the end of this file, as NAME or NAME=NUMBER. */
#define _GNU_SOURCE
#include "gpu.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static Lane lane;
static int files[1024], file_count;
static sem_t happened;

static void fail(const char *what) {
    perror(what);
    _exit(98);
}

static void open_lane(long floats) {
    gpu_open();
    lane = lane_open(floats, floats);
}

/* Only the first and the last floats are ever touched. */
static void open_huge_lane(long floats) {
    gpu_open();
    lane = lane_open(floats, 8);
    lane_write(&lane, floats - 1, 7);
}

static void nudge(long count) {
    while (count--) gpu_nudge();
}

static void query(long count) {
    while (count--) gpu_query();
}

/* The driver's own queue stays short, so that its memory does not hide ours. */
static void launch(long count) {
    for (long made = 1; made <= count; made++) {
        lane_launch(&lane);
        if (made % 500 == 0) lane_read(&lane);
    }
}

static void print(long unused) {
    printf("%g\n", lane_read(&lane));
}

static void launch_and_print(long count) {
    while (count--) launch(3), print(0);
}

static void *storm_thread(void *rounds) {
    Lane own = lane_open(64, 64);
    for (long round = 1; round <= (long)rounds; round++) {
        lane_launch(&own);
        query(50);
        int status;
        pid_t child = fork();
        if (child == 0) query(3), _exit(0);
        if (waitpid(child, &status, 0) != child || status != 0) fail("child");
    }
    if (lane_read(&own) != (long)rounds) fail("result");
    return NULL;
}

/* 16 threads each launch, make 50 queries and fork a child that makes 3, round after round. */
static void storm(long rounds) {
    pthread_t threads[16];
    gpu_open();
    for (int at = 0; at < 16; at++) pthread_create(&threads[at], NULL, storm_thread, (void *)rounds);
    for (int at = 0; at < 16; at++) pthread_join(threads[at], NULL);
}

static void *query_until_cancelled(void *count) {
    pthread_cancel(pthread_self());
    query((long)count);
    sem_post(&happened);
    pthread_testcancel();
    return NULL;
}

static void query_with_cancellation_pending(long count) {
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, query_until_cancelled, (void *)count);
    pthread_join(thread, &result);
    if (result != PTHREAD_CANCELED || sem_trywait(&happened)) fail("cancellation");
}

static void query_and_post(void *unused) {
    gpu_query();
    sem_post(&happened);
}

static void query_in_callback(long unused) {
    lane_then(&lane, query_and_post);
    sem_wait(&happened);
}

static void query_once(void *unused) {
    gpu_query();
}

static void *query_now_and_at_thread_exit(void *unused) {
    pthread_key_t key;
    gpu_query();
    pthread_key_create(&key, query_once);
    pthread_setspecific(key, &key);
    return NULL;
}

static void short_threads(long count) {
    for (pthread_t thread; count--; pthread_join(thread, NULL))
        pthread_create(&thread, NULL, query_now_and_at_thread_exit, NULL);
}

static void launch_at_exit(void) {
    launch_and_print(1);
}

static void add_exit_handler(long unused) {
    atexit(launch_at_exit);
}

static void close_from(long lowest) {
    for (int number = lowest; number < 1024; number++) close(number);
}

/* Takes every descriptor that is left, for the file "own". */
static void take_descriptors(long unused) {
    while ((files[file_count] = open("own", O_WRONLY | O_CREAT | O_APPEND, 0600)) >= 0) file_count++;
}

/* The journal tries again after a tenth of a second. */
static void free_descriptors(long unused) {
    while (file_count) close(files[--file_count]);
    usleep(200000);
}

static void limit_descriptors(long most) {
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most})) fail("setrlimit");
}

static void limit_file_size(long most) {
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most})) fail("setrlimit");
}

static void query_and_check_errno(long count) {
    gpu_query();
    errno = ENOTNAM;
    query(count);
    nudge(count);
    if (errno != ENOTNAM) fail("errno");
}

static void change_directory(long unused) {
    if (chdir("elsewhere")) fail("chdir");
}

static void clear_environment(long unused) {
    clearenv();
}

static void leave(long status) {
    _exit(status);
}

static const struct { const char *name; void (*run)(long); } STEPS[] = {
    {"open", open_lane},
    {"open-huge", open_huge_lane},
    {"query", query},
    {"nudge", nudge},
    {"launch", launch},
    {"print", print},
    {"rounds", launch_and_print},
    {"storm", storm},
    {"cancelled", query_with_cancellation_pending},
    {"callback", query_in_callback},
    {"short-threads", short_threads},
    {"atexit", add_exit_handler},
    {"close-from", close_from},
    {"take-descriptors", take_descriptors},
    {"free-descriptors", free_descriptors},
    {"descriptor-limit", limit_descriptors},
    {"file-limit", limit_file_size},
    {"errno", query_and_check_errno},
    {"chdir", change_directory},
    {"clearenv", clear_environment},
    {"_exit", leave},
};

int main(int argc, char **argv) {
    setlinebuf(stdout);
    sem_init(&happened, 0, 0);
    while (*++argv) {
        size_t length = strcspn(*argv, "="), step = 0;
        while (strlen(STEPS[step].name) != length || strncmp(STEPS[step].name, *argv, length))
            if (++step == sizeof STEPS / sizeof *STEPS) fail(*argv);
        STEPS[step].run((*argv)[length] ? atol(*argv + length + 1) : 0);
    }
    return 0;
}
