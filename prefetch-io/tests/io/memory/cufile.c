// Stands in for libcufile.so on the simulator, as its compatibility mode works: it reads into host
// memory and copies from there. It moves less than it is asked to, as cuFile may.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct { int error, cuda_error; } Status;
typedef struct { int type; union { int fd; void *handle; }; void *operations; } Description;

enum { MOST = 3 << 20 };

_Atomic size_t moved_bytes;

static int copy(const char *call, void *to, const void *from, size_t bytes) {
    void *driver = dlopen("libcuda.so", RTLD_LAZY | RTLD_NOLOAD);
    int (*start)(void *, const void *, size_t, void *) = dlsym(driver, call);
    int (*finish)(void *) = dlsym(driver, "cuStreamSynchronize");
    moved_bytes += bytes;
    return start(to, from, bytes, NULL) || finish(NULL);
}

Status cuFileDriverOpen(void) { return (Status){0}; }

Status cuFileHandleRegister(intptr_t *handle, Description *file) {
    *handle = file->fd;
    fcntl(file->fd, F_SETFL, fcntl(file->fd, F_GETFL) & ~O_DIRECT);
    return (Status){0};
}

void cuFileHandleDeregister(intptr_t handle) { (void)handle; }

ssize_t cuFileRead(intptr_t fd, char *device, size_t bytes, off_t in_file, off_t in_memory) {
    char *host = malloc(MOST);
    ssize_t done = pread(fd, host, bytes < MOST ? bytes : MOST, in_file);
    if (done > 0 && copy("cuMemcpyHtoDAsync_v2", device + in_memory, host, done)) done = -1;
    free(host);
    return done;
}

ssize_t cuFileWrite(intptr_t fd, char *device, size_t bytes, off_t in_file, off_t in_memory) {
    char *host = malloc(MOST);
    bytes = bytes < MOST ? bytes : MOST;
    int failed = copy("cuMemcpyDtoHAsync_v2", host, device + in_memory, bytes);
    ssize_t done = failed ? -1 : pwrite(fd, host, bytes, in_file);
    free(host);
    return done;
}
