/* Preloaded into compilers, which ask for tens of thousands of paths. It logs their two most common calls by
 * itself, and makes them in a way that does not stop for the watcher. All else still stops, so this only saves time.
 *
 * The log holds records of a letter, an answer and an absolute path, each ended by a zero. fast_calls.py reads it. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_unwatched(const char *path, int flags) {
    return syscall(SYS_openat, UNWATCHED, path, flags, 0);
}

/* Returns the path in full, or NULL. */
static const char *absolute(const char *path, char buffer[PATH_MAX]) {
    if (!path || !path[0]) return NULL;
    if (path[0] == '/') return path;
    if (!getcwd(buffer, PATH_MAX) || strlen(buffer) + strlen(path) + 2 > PATH_MAX) return NULL;
    return strcat(strcat(buffer, "/"), path);
}

/* Returns whether the record was written. */
static int note(char kind, const char *answer, const char *path) {
    const char *name = getenv(LOG_VARIABLE);
    char record[PATH_MAX + 100];
    int size = snprintf(record, sizeof record, "%c%s%c%s", kind, answer, 0, path) + 1;
    if (!name || size > (int)sizeof record) return 0;
    int log = open_unwatched(name, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log < 0) return 0;
    int is_written = write(log, record, size) == size;
    close(log);
    return is_written;
}

/* Stores the result of a plain open for reading, and returns whether that has been logged. */
static int open_noted(const char *path, int flags, int *result) {
    struct stat status;
    char identity[80];
    *result = open_unwatched(path, flags);
    if (*result < 0) {
        if (errno != ENOENT || !note('a', "", path)) return 0;
        errno = ENOENT;
        return 1;
    }
    if (syscall(SYS_fstat, *result, &status) == 0 && S_ISREG(status.st_mode)) {
        snprintf(identity, sizeof identity, "%llu %lld %lld", (unsigned long long)status.st_ino,
                 (long long)status.st_size, status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec);
        if (note('r', identity, path)) return 1;
    }
    close(*result);
    return 0;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    char buffer[PATH_MAX];
    int result;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    /* GCC opens headers with these flags. A shell must stop, so that the watcher reads its script. */
    const char *whole = flags == (O_RDONLY | O_NOCTTY) ? absolute(path, buffer) : NULL;
    if (whole && open_noted(whole, flags, &result)) return result;
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

static char *resolve(const char *path, char *resolved) {
    char link[40], buffer[PATH_MAX], target[PATH_MAX];
    const char *whole = absolute(path, buffer);
    if (whole && note('p', "", whole)) {
        int file = open_unwatched(whole, O_PATH | O_CLOEXEC);
        if (file < 0 && errno == ENOENT) return NULL;
        if (file >= 0) {
            snprintf(link, sizeof link, "/proc/self/fd/%d", file);
            long size = syscall(SYS_readlinkat, UNWATCHED, link, target, sizeof target - 1);
            close(file);
            if (size > 0) {
                target[size] = 0;
                return resolved ? strcpy(resolved, target) : strdup(target);
            }
        }
    }
    char *(*original)(const char *, char *) = (char *(*)(const char *, char *))dlsym(RTLD_NEXT, "realpath");
    char *found = original(path, resolved ? resolved : target);
    return found && !resolved ? strdup(found) : found;
}

char *realpath(const char *path, char *resolved) { return resolve(path, resolved); }

char *__realpath_chk(const char *path, char *resolved, size_t size) { return resolve(path, resolved); }
