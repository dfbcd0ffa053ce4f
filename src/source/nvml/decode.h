/* decode.h - NVML's raw answers as figures. Pure. A sentinel becomes NAN, which reading_of()
 * refuses whatever it is multiplied by. */
#pragma once

#include "model/node.h"
#include "source/nvml/abi.h"

/* A driver's version as a number that can be compared; the third part never matters. */
#define NV_RELEASE(major, minor) ((major)*1000 + (minor))
int nv_release_parse(const char *version); /* 0 if it is none */

double nv_decode_u32(unsigned value);
double nv_decode_u64(unsigned long long value);

/* The value of a field that was read with success, by the type that it claims. */
double nv_decode_field(const nv_field *field);

/* NVLink 5 packs a bit error rate into a mantissa and an exponent. */
double nv_decode_bit_errors(double packed);

struct nv_fabric_health {
    enum answer failed, degraded, unhealthy, misconfigured;
};
struct nv_fabric_health nv_decode_fabric(const nv_fabric *fabric);

/* The fields of the four throttle times, in the order of their signals; 0 where there is none. */
#define NV_THROTTLE_TIMES 4
void nv_throttle_time_fields(int release, unsigned ret_ids[NV_THROTTLE_TIMES]);

/* The distance between the records that this version (1 to 3) of a process list holds. */
#define NV_PROCESS_STRIDE_MAX 32
size_t nv_process_stride(int release, int version);

/* Unknown for the value that NVML gives outside MIG mode. */
struct instance_id nv_decode_instance(unsigned gpu_instance, unsigned compute_instance);

/* False for a record that no process can have. */
bool nv_decode_process(const void *record, struct process *ret_process);
