// Preloaded into a writer. Just before its SIGNAL_AT-th rename or removal, counted from 0, it sends
// the writer the signal whose number is SIGNAL.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int steps;

static void step(void) {
    if (steps++ == atoi(getenv("SIGNAL_AT"))) {
        kill(getpid(), atoi(getenv("SIGNAL")));
        // Lets the thread that handles the signal get as far as it can.
        usleep(10000);
    }
}

#define INTERCEPT(name, parameters, arguments)                            \
    int name parameters {                                                 \
        step();                                                           \
        return ((int(*) parameters)dlsym(RTLD_NEXT, #name)) arguments;    \
    }

INTERCEPT(rename, (const char *from, const char *to), (from, to))
INTERCEPT(unlink, (const char *path), (path))
INTERCEPT(unlinkat, (int folder, const char *path, int flags), (folder, path, flags))
INTERCEPT(rmdir, (const char *path), (path))
