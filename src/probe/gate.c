#include "probe/gate.h"

#include "probe/minors.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>

#define DEVICE_PREFIX "/dev/nvidia"

/* open() has no place for a context. */
static struct {
    pthread_mutex_t lock;
    const struct probe_plan *plan;
    struct probe_beacon *beacon;
    struct minors minors;
    struct nv_files *files;
} gate = {PTHREAD_MUTEX_INITIALIZER};

void gate_guard(const struct probe_plan *plan, struct probe_beacon *beacon, struct nv_files *files)
{
    gate.plan = plan;
    gate.beacon = beacon;
    gate.files = files;
}

static int system_open(const char *path, int flags, mode_t mode)
{
    return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, "open"))(path, flags, mode);
}

/* A file whose GPU is unknown may be the very one that is to be avoided. */
static bool is_refused(struct pci_address pci)
{
    FOR_EACH_OF(key, gate.plan->avoid, gate.plan->avoid_count)
        if (!pci.known || pci_equal(key->pci, pci))
            return true;
    return false;
}

static void note(struct nv_addresses *list, struct pci_address pci)
{
    FOR_EACH_OF(known, list->pci, list->count)
        if (pci_equal(*known, pci))
            return;
    if (pci.known && list->count < GPUS_MAX)
        list->pci[list->count++] = pci;
}

/* Opening starts a cold GPU, and waits for a hung one. From driver 550 the library asks for that to
 * happen in the background, and would then block later, in a place that names no GPU. */
static int open_in_foreground(const char *path, int flags, struct pci_address pci)
{
    struct probe_beacon *beacon = gate.beacon;
    const bool names_gpu = pci.known && !beacon->gpu.pci.known && beacon->entered_ms;
    const enum call_patience patience = beacon->patience;

    if (names_gpu) {
        beacon->gpu.pci = pci;
        beacon->patience = CALL_ATTACHES;
        beacon->entered_ms = clock_steady_ms();
    }
    int fd = system_open(path, flags & ~O_NONBLOCK, 0);
    if (fd < 0)
        fd = -errno;
    if (names_gpu) {
        beacon->gpu.pci = (struct pci_address){0};
        beacon->patience = patience;
        beacon->entered_ms = clock_steady_ms();
    }
    return fd;
}

static int open_gpu(const char *path, int flags, const char *root, int64_t minor)
{
    if (!minors_address(&gate.minors, minor).known)
        minors_read(&gate.minors, root, gate.plan);

    const struct pci_address pci = minors_address(&gate.minors, minor);
    if (is_refused(pci)) {
        gate.files->refused = true;
        return -EPERM;
    }
    int fd = open_in_foreground(path, flags, pci);
    if (fd >= 0 || fd == -EACCES || fd == -EPERM)
        note(fd >= 0 ? &gate.files->opened : &gate.files->denied, pci);
    return fd;
}

/* These names are given to the assembler, since the C library's headers may rename or wrap them. */
int gate_open(const char *path, int flags, ...) __asm__("open");
int gate_open64(const char *path, int flags, ...) __asm__("open64") __attribute__((alias("open")));

int gate_open(const char *path, int flags, ...)
{
    static _Thread_local bool inside; /* a preloaded library may open the file again for us */
    const char *name = strstr(path, DEVICE_PREFIX);
    int64_t minor;

    if (!gate.plan || inside || !name ||
        text_to_integer(name + strlen(DEVICE_PREFIX), 10, &minor) < 0) {
        va_list arguments;
        va_start(arguments, flags);
        bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
        mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
        va_end(arguments);
        return system_open(path, flags, mode);
    }

    char root[PATH_MAX];
    TEXT_FORMAT(root, "%.*s", (int)(name - path), path);
    (void)pthread_mutex_lock(&gate.lock);
    inside = true;
    int fd = open_gpu(path, flags, root, minor);
    inside = false;
    (void)pthread_mutex_unlock(&gate.lock);
    if (fd >= 0)
        return fd;
    errno = -fd;
    return -1;
}
