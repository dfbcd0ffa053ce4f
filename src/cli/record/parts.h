/* parts.h - what goes into a recording. Nothing is copied unless it is known to hold nothing
 * private; the rest is parsed, and written anew from the parts that gpukeel uses.
 * Those that read the host do so under the working directory. */
#pragma once

#include "cli/record/transcript.h"
#include "model/node.h"

/* One probe's log (source/nvml/call_log.h). */
struct logged_probe {
    int log_fd, beacon_fd;
};

void record_calls(struct transcript *transcript, const struct logged_probe *probe, int number,
                  int64_t started_ms);

/* NVIDIA's daemons, and every process whose PID has got an alias so far. */
void record_processes(struct transcript *transcript);

void record_kernel_log(struct transcript *transcript);
void record_host_files(struct transcript *transcript, const struct node *node);

/* GPUs, NVSwitches and RDMA devices, and the bridges above them. This can block. */
void record_devices(struct transcript *transcript);

/* Copy each small file that matches `source`, a glob, to the same path. If `from` starts that path,
 * `to` takes its place. Directories are only noted. */
void record_copies(struct transcript *transcript, const char *source, const char *from,
                   const char *to);
