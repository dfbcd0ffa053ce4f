/* setters.h - change one setting of one GPU, and ask which clocks it offers. */
#pragma once

#include "model/setting.h"
#include "source/nvml/device.h"

/* `value` must be valid and resolved. Success does not mean that it is in effect: read it back. */
nv_return nv_set(struct nv_device *device, enum setting setting, struct setting_value value,
                 nv_return *ret_activation);

/* The table stays empty if the GPU does not list its clocks. */
void nv_list_clocks(struct nv_device *device, struct clock_table *ret_table);

/* Make the queries that concern settings due at once. */
void nv_expire_settings(struct nv_device *device, bool with_processes);
