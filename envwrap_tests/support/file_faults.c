/* Loaded with LD_PRELOAD, this strikes at the nth operation that changes something under one folder.
   It sits below Python, so it also sees what HDF5, Arrow and Zarr's threads do. See file_faults.py. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FAIL_ONCE, FAIL_FROM_NOW, KILL, INTERRUPT };
enum { CHANGE, SYNC, DELETE };
#define MOST 4096

static char folder[MOST];
static int target, fault;
int operations;
long kinds[MOST], inodes[MOST]; /* of each operation: the file, or the folder whose names it changes */

void arm(const char *path, int number, int kind) {
    target = number, fault = kind, operations = *path ? 0 : operations;
    strcpy(folder, path);
}

/* Return whether an operation is to fail. It acts on `name` within `descriptor`, or else on that itself. */
static int strikes(int kind, int descriptor, const char *name) {
    char link[64], path[2 * MOST] = "";
    struct stat status = {0};
    if (!*folder) return 0;
    if (!name || *name != '/') {
        sprintf(link, descriptor == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", descriptor);
        if (readlink(link, path, MOST) < 0) return 0;
        if (name) strcat(path, "/");
    }
    if (name) strncat(path, name, MOST - 2);
    if (strncmp(path, folder, strlen(folder))) return 0;
    name ? stat(dirname(path), &status) : fstat(descriptor, &status);
    int number = __atomic_fetch_add(&operations, 1, __ATOMIC_SEQ_CST);
    if (number < MOST) kinds[number] = kind, inodes[number] = status.st_ino;
    if (number != target && !(number > target && fault == FAIL_FROM_NOW)) return 0;
    if (fault == KILL || fault == INTERRUPT) return raise(fault == KILL ? SIGKILL : SIGINT), 0;
    errno = ENOSPC;
    return 1;
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, parameters, arguments, ...) \
    type name parameters { return strikes(__VA_ARGS__) ? -1 : REAL(name) arguments; }

WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), CHANGE, f, 0)
WRAP(ssize_t, writev, (int f, const struct iovec *v, int n), (f, v, n), CHANGE, f, 0)
WRAP(ssize_t, pwrite, (int f, const void *b, size_t n, off_t at), (f, b, n, at), CHANGE, f, 0)
WRAP(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t at), (f, b, n, at), CHANGE, f, 0)
WRAP(ssize_t, sendfile64, (int f, int from, off64_t *at, size_t n), (f, from, at, n), CHANGE, f, 0)
WRAP(int, ftruncate, (int f, off_t size), (f, size), CHANGE, f, 0)
WRAP(int, ftruncate64, (int f, off64_t size), (f, size), CHANGE, f, 0)
WRAP(int, rename, (const char *from, const char *to), (from, to), CHANGE, AT_FDCWD, to)
WRAP(int, link, (const char *from, const char *to), (from, to), CHANGE, AT_FDCWD, to)
WRAP(int, rmdir, (const char *path), (path), DELETE, AT_FDCWD, path)
WRAP(int, unlink, (const char *path), (path), DELETE, AT_FDCWD, path)
WRAP(int, unlinkat, (int f, const char *path, int flags), (f, path, flags), DELETE, f, path)

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) && strikes(CHANGE, AT_FDCWD, path) ? -1 : REAL(mkdir)(path, mode);
}

/* No real sync is needed to outlive a kill, and thousands would be slow. */
int fsync(int descriptor) { return strikes(SYNC, descriptor, 0) ? -1 : 0; }

#define WRAP_OPEN(name) \
    int name(const char *path, int flags, ...) { \
        va_list rest; \
        va_start(rest, flags); \
        mode_t mode = va_arg(rest, mode_t); \
        va_end(rest); \
        int creates = flags & O_CREAT && access(path, F_OK); \
        return creates && strikes(CHANGE, AT_FDCWD, path) ? -1 : REAL(name)(path, flags, mode); \
    }

WRAP_OPEN(open)
WRAP_OPEN(open64)
