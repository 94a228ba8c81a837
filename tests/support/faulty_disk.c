// Preloaded, this makes read() slow, hang or fail, and open() hang. Headers and values are read
// with pread(), and pass.
//   DISK_DELAY_MS    is added to every read of a regular file.
//   DISK_GATE        reads of paths with "slow" in them wait while this file exists, and say so in
//                    a file beside it. Reads of paths with "failing" in them give EIO.
//   DISK_FREE_OPENS  after this many opens of "stalled.safetensors", further ones wait at the gate.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_at(const char *gate) {
    if (access(gate, F_OK) != 0) return;
    char reached[4096];
    snprintf(reached, sizeof reached, "%s.reached", gate);
    close(creat(reached, 0600));
    while (access(gate, F_OK) == 0) usleep(20000);
}

ssize_t read(int fd, void *buffer, size_t count) {
    const char *delay = getenv("DISK_DELAY_MS"), *gate = getenv("DISK_GATE");
    struct stat file;
    if (delay && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_blocks > 0) usleep(atoi(delay) * 1000);
    if (gate) {
        char link[64], path[4096] = {0};
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "failing")) return errno = EIO, -1;
        if (strstr(path, "slow")) wait_at(gate);
    }
    return syscall(SYS_read, fd, buffer, count);
}

int open64(const char *path, int flags, ...) {
    static atomic_int opens;
    const char *free_opens = getenv("DISK_FREE_OPENS"), *gate = getenv("DISK_GATE");
    if (free_opens && gate && strstr(path, "stalled.safetensors") && opens++ >= atoi(free_opens)) wait_at(gate);
    va_list rest;
    va_start(rest, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
