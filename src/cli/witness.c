#include "cli/witness.h"

#include "base/child.h"
#include "source/saved/saved.h"
#include "watch/inventory.h"
#include "watch/probes/link.h"
#include "wire/spawn.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* One that is stuck in the driver would not die, so nothing waits for it to. */
static int run_to_end(const char *const argv[], int output, struct patience patience,
                      struct error *err)
{
    int status = 0;
    pid_t pid;

    int r = child_start(argv, (const int[]){-1, output, -1}, 3, &pid, err);
    if (r < 0)
        return r;
    while (waitpid(pid, &status, WNOHANG) == 0)
        if (!patience.turn(patience.context)) {
            (void)kill(-pid, SIGKILL);
            return error_set(err, -ETIMEDOUT, "nvidia-smi did not finish in time");
        }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int witness_nvidia_smi(const char *first, const char *second, struct patience patience,
                       struct testimony *testimony, struct error *err)
{
    AUTO(node_free) struct node node = {0};
    AUTO_FD int output = memfd_create("nvidia-smi", MFD_CLOEXEC);
    if (output < 0)
        return error_set(err, -errno, "make room for nvidia-smi's output: %m");

    int status = run_to_end((const char *[]){"/usr/bin/env", "nvidia-smi", first, second, NULL},
                            output, patience, err);
    if (status < 0)
        return status;
    if (status == CHILD_EXEC_FAILED)
        return error_set(err, -ENOENT, "nvidia-smi is not in PATH; it comes with the driver");

    /* It exits with an error if one field fails, and still prints the rest. */
    struct phrase path = phrase_format("/proc/self/fd/%d", output);
    if (saved_read((char *[]){path.text}, 1, &(struct saved_options){0}, &node, err) < 0 ||
        node.incomplete[0] || node.gpu_count == 0)
        return error_set(err, -EBADMSG,
                         "`nvidia-smi %s %s` gave no whole list of GPUs (exit status %d)", first,
                         second, status);
    testimony_add(testimony, &node);
    return 0;
}

struct single_look {
    struct node node;
    struct cycle cycle;
    struct probe_link link;
    struct probe_driver driver;
};

static int start_probe(void *library, int *ret_beacon_fd, struct error *err)
{
    pid_t pid;

    *ret_beacon_fd = probe_beacon_create();
    if (*ret_beacon_fd < 0)
        return error_set(err, *ret_beacon_fd, "create the probe's beacon: %m");
    return probe_spawn(library, *ret_beacon_fd, &pid, err);
}

static int on_frame(void *context, const struct frame *frame)
{
    struct single_look *look = context;

    if (frame->type == PROBE_DRIVER)
        return frame_copy(frame, &look->driver, sizeof(look->driver));
    return frame->type == PROBE_GPU ? inventory_take(&look->node, &look->cycle, frame) : 0;
}

static void on_exit_seen(void *context)
{
    probe_link_close(&((struct single_look *)context)->link);
}

static void end_look(struct single_look *look)
{
    probe_link_close(&look->link);
    node_free(&look->node);
}

static int check_all_answered(const struct single_look *look, const struct testimony *testimony,
                              struct error *err)
{
    if (look->driver.state != DRIVER_UP && look->driver.detail[0])
        return error_set(err, -EIO, "%.200s", look->driver.detail);
    FOR_EACH_OF(seen, testimony->gpus, testimony->gpu_count) {
        const struct gpu *gpu =
            node_gpu_at(&look->node, seen->id.pci) ?: node_gpu_by_uuid(&look->node, seen->id.uuid);
        if (!gpu || gpu->state != GPU_ANSWERING)
            return error_set(err, -EIO, "GPU %d did not answer%s%s", seen->index,
                             gpu && gpu->failure.error[0] ? ": " : "",
                             gpu ? gpu->failure.error : "");
    }
    return 0;
}

int witness_by_address(struct event_base *base, const char *library, struct patience patience,
                       struct testimony *testimony, struct error *err)
{
    AUTO(end_look) struct single_look look = {{.origin = ORIGIN_ONE_LOOK, .now = clock_now()}};

    /* Having something to avoid, even no GPU at all, is what makes a probe go by address. */
    struct probe_plan plan = {PROBE_PROTOCOL, .hasty = true, .avoid_count = 1,
                              .avoid = {{.nvml_index = -1}}};
    FOR_EACH_OF(gpu, testimony->gpus, MIN(testimony->gpu_count, GPUS_MAX)) {
        plan.on_bus[plan.on_bus_count++] = gpu->id.pci;
        if (!gpu->id.pci.known)
            plan.avoid_count = 0;
    }

    int r = probe_link_open(&look.link, base,
                            &(struct privileges){start_probe, .context = (void *)library}, &plan,
                            (struct probe_link_events){on_frame, on_exit_seen, &look}, err);
    if (r < 0)
        return r;
    while (look.link.readable)
        if (!patience.turn(patience.context))
            return error_set(err, -ETIMEDOUT, "the GPUs did not answer in time");
    if ((r = check_all_answered(&look, testimony, err)) < 0)
        return r;
    testimony_add(testimony, &look.node);
    return plan.avoid_count > 0;
}
