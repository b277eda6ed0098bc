// An NVTX tool that logs each call to the file NVTX_LOG. The numbers are those of nvtxTypes.h.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALLBACKS = 1, CORE = 1, CUDA = 2, PUSH = 9, POP = 11, NAME_THREAD = 14, NAME_STREAM = 5 };

struct Callbacks {
    size_t size;
    int (*functions)(int module, void ****table, unsigned *length);
};

static int file;

static int push(const char *text) { return dprintf(file, "push %s\n", text); }
static int pop(void) { return dprintf(file, "pop\n"); }
static void name_thread(unsigned id, const char *name) { dprintf(file, "thread %s\n", name); }
static void name_stream(void *stream, const char *name) { dprintf(file, "stream %s\n", name); }

int InitializeInjectionNvtx2(const struct Callbacks *(*exported)(unsigned)) {
    void ***core, ***cuda;
    unsigned length;
    file = open(getenv("NVTX_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    exported(CALLBACKS)->functions(CORE, &core, &length);
    exported(CALLBACKS)->functions(CUDA, &cuda, &length);
    *core[PUSH] = push;
    *core[POP] = pop;
    *core[NAME_THREAD] = name_thread;
    *cuda[NAME_STREAM] = name_stream;
    return 1;
}
