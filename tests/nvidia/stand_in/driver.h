/* driver.h - a stand-in for NVIDIA's kernel module, under which NVIDIA's own library runs.
 *
 *     LD_PRELOAD=libstand-in.so GPUKEEL_SIM_NODE=DIR nvidia-smi
 *
 * It answers the library's requests to /dev/nvidia* from the state of a simulated node, so
 * gpukeel-sim's faults reach the real library as they reach the simulated one. The numbers and
 * layouts are those that NVIDIA publishes with its open kernel modules 535 and 550. Whatever is
 * not published is "not supported". With STAND_IN_TRACE set, each request is printed. */
#pragma once

#include <stddef.h>

#include "base/macros.h"
#include "sim/node/node.h"

enum rm_status {
    RM_OK = 0,
    RM_GPU_IS_LOST = 0x0f,
    RM_INSUFFICIENT_PERMISSIONS = 0x1b,
    RM_INVALID_ARGUMENT = 0x1f,
    RM_INVALID_OBJECT = 0x31,
    RM_NOT_SUPPORTED = 0x56,
    RM_OPERATING_SYSTEM = 0x59,
    RM_RESET_REQUIRED = 0x62,
    RM_TIMEOUT = 0x65,
};

extern struct node node;

__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);

struct device_file {
    bool open;
    struct gpu *gpu; /* NULL for the control device */
    uint32_t xid_object, next_event;
};

/* NULL for any other descriptor. */
struct device_file *device_file(int fd);

/* The rest is called with the node locked. */

/* What opening a GPU's file does. It waits for as long as the GPU hangs, unless `in_background`. */
void driver_open(struct gpu *gpu, bool in_background);

/* An ioctl: 0, or a negative errno. */
int driver_escape(struct device_file *file, unsigned number, void *argument, size_t size);

void events_subscribe(uint32_t handle, const void *parameters);
short events_poll(struct device_file *file);
int events_take(struct device_file *file, void *argument, size_t size);

uint32_t gpu_id(const struct gpu *gpu);
struct gpu *gpu_by_id(uint32_t id);

/* As text or as 16 bytes, whichever the flags ask for. Returns the length. */
uint32_t write_uuid(const struct gpu *gpu, uint32_t flags, uint8_t *ret_uuid);

/* `gpu` is NULL for a control of the client itself. */
struct request {
    struct gpu *gpu;
    void *parameters;
    size_t size;
};

struct control {
    uint32_t command;
    enum rm_status (*answer)(const struct request *request);
    enum property needs; /* without which the GPU does not support it */
    bool privileged;
    size_t size; /* of its parameters, where later branches give the number to another control */
};

enum rm_status succeed(const struct request *request);

/* Each ends with a row of zeros. */
extern const struct control client_controls[], board_controls[], memory_controls[], link_controls[];

/* Several controls take a list of these, and fill in each value. */
struct info {
    uint32_t index, value;
};
struct info_list {
    uint32_t count;
    struct info items[];
};

/* A property, in the width that most controls have. */
static inline uint32_t word(const struct gpu *gpu, enum property property)
{
    return (uint32_t)gpu_get(gpu, property);
}

#define FOR_EACH_GPU(each) FOR_EACH_OF(each, node.state->gpus, node.state->gpu_count)
