/* A preload that takes shared mappings, hard links and reserves away from every filesystem, as some on clusters lack them. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset) {
    if (file >= 0 && flags & MAP_SHARED) return errno = ENODEV, MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
}

void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

int link(const char *from, const char *to) {
    return errno = EPERM, -1;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return errno = EPERM, -1;
}

int fallocate(int file, int mode, off_t offset, off_t length) {
    return errno = EOPNOTSUPP, -1;
}
