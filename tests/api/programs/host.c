/* Exports host memory, well and badly, and prints each result. */
#include <gputap.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define SHOW(label, call) printf("%s %d\n", label, call)

int main(void) {
    short values[6] = {1, 2, 3, 4, 5, 6};
    gputap_mark("no preload listens");
    gputap_mark(NULL);
    gputap_name(values, "values");
    gputap_dump_enable(0);
    gputap_step();

    printf("first\n");
    SHOW("good", gputap_export_host(values, 3, 2, sizeof(short), "good.dump"));
    SHOW("empty", gputap_export_host(NULL, 0, 5, 4, "empty.dump"));
    SHOW("link", gputap_export_host(values, 1, 1, 2, "link.dump"));
    SHOW("null", gputap_export_host(NULL, 3, 2, 2, "bad.dump"));
    SHOW("no path", gputap_export_host(values, 3, 2, 2, NULL));
    SHOW("no elemsize", gputap_export_host(values, 3, 2, 0, "bad.dump"));
    SHOW("negative", gputap_export_host(values, -1, 2, 2, "bad.dump"));
    SHOW("product", gputap_export_host(values, 1u << 31, 1u << 31, 4, "bad.dump"));
    SHOW("no folder", gputap_export_host(values, 3, 2, 2, "missing/bad.dump"));
    SHOW("folder", gputap_export_host(values, 3, 2, 2, "."));

    /* The write fails halfway, over a file that must stay as it was. */
    char *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, 4096, PROT_NONE);
    SHOW("past the end", gputap_export_host(pages, 8192, 1, 1, "good.dump"));
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4000, 4000});
    SHOW("size limit", gputap_export_host(pages, 4096, 1, 1, "good.dump"));

    printf("%s %s %s\n", gputap_cl_error_name(-54), gputap_cl_error_name(0), gputap_cl_error_name(-9999));
    printf("%s %s %s\n", gputap_cuda_error_name(700), gputap_cuda_error_name(9), gputap_cuda_error_name(-3));
    return 0;
}
