/* capture_rows.h - which element of nvidia-smi's XML gives which property. Only for capture.c. */
#pragma once

#include <stddef.h>

#include "sim/node/state.h"
#include "sim/nvml/declarations.h"

struct word {
    const char *text;
    int64_t number;
};

static const struct word errors[] = {
    {"Unknown Error", NVML_ERROR_UNKNOWN},
    {"Insufficient Permissions", NVML_ERROR_NO_PERMISSION},
    {"GPU is lost", NVML_ERROR_GPU_IS_LOST},
    {"GPU requires reset", NVML_ERROR_RESET_REQUIRED},
    {"Corrupted infoROM", NVML_ERROR_CORRUPTED_INFOROM},
    {"Requested functionality has been deprecated", NVML_ERROR_DEPRECATED},
    {0},
};

static const struct word switches[] = {
    {"Enabled", 1}, {"Disabled", 0}, {"Yes", 1}, {"No", 0}, {"Active", 1}, {"Not Active", 0}, {0},
};

static const struct word architectures[] = {
    {"Kepler", NVML_DEVICE_ARCH_KEPLER},       {"Maxwell", NVML_DEVICE_ARCH_MAXWELL},
    {"Pascal", NVML_DEVICE_ARCH_PASCAL},       {"Volta", NVML_DEVICE_ARCH_VOLTA},
    {"Turing", NVML_DEVICE_ARCH_TURING},       {"Ampere", NVML_DEVICE_ARCH_AMPERE},
    {"Ada Lovelace", NVML_DEVICE_ARCH_ADA},    {"Hopper", NVML_DEVICE_ARCH_HOPPER},
    {"Blackwell", NVML_DEVICE_ARCH_BLACKWELL}, {0},
};

static const struct word brands[] = {
    {"Quadro", NVML_BRAND_QUADRO},
    {"Tesla", NVML_BRAND_TESLA},
    {"Grid", NVML_BRAND_GRID},
    {"GeForce", NVML_BRAND_GEFORCE},
    {"Titan", NVML_BRAND_TITAN},
    {"NVIDIA Virtual Compute Server", NVML_BRAND_NVIDIA_VCS},
    {"NVIDIA RTX Virtual Workstation", NVML_BRAND_NVIDIA_VWS},
    {"Quadro RTX", NVML_BRAND_QUADRO_RTX},
    {"NVIDIA RTX", NVML_BRAND_NVIDIA_RTX},
    {"NVIDIA", NVML_BRAND_NVIDIA},
    {0},
};

static const struct word virtualizations[] = {
    {"None", NVML_GPU_VIRTUALIZATION_MODE_NONE},
    {"Pass-Through", NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH},
    {"VGPU", NVML_GPU_VIRTUALIZATION_MODE_VGPU},
    {"Host VGPU", NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU},
    {0},
};

static const struct word compute_modes[] = {
    {"Default", NVML_COMPUTEMODE_DEFAULT},
    {"Exclusive_Thread", NVML_COMPUTEMODE_EXCLUSIVE_THREAD},
    {"Prohibited", NVML_COMPUTEMODE_PROHIBITED},
    {"Exclusive_Process", NVML_COMPUTEMODE_EXCLUSIVE_PROCESS},
    {0},
};

static const struct word recovery_actions[] = {
    {"None", NVML_GPU_RECOVERY_ACTION_NONE},
    {"Reset", NVML_GPU_RECOVERY_ACTION_GPU_RESET},
    {"Reboot", NVML_GPU_RECOVERY_ACTION_NODE_REBOOT},
    {"Drain P2P", NVML_GPU_RECOVERY_ACTION_DRAIN_P2P},
    {"Drain and Reset", NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET},
    {0},
};

static const struct word fabric_states[] = {
    {"Not Started", NVML_GPU_FABRIC_STATE_NOT_STARTED},
    {"In Progress", NVML_GPU_FABRIC_STATE_IN_PROGRESS},
    {"Completed", NVML_GPU_FABRIC_STATE_COMPLETED},
    {0},
};

static const struct word fabric_summaries[] = {
    {"Healthy", NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY},
    {"Unhealthy", NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY},
    {"Limited Capacity", NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY},
    {0},
};

/* The fields of the health mask. */
static const struct word fabric_flags[] = {
    {"True", 1}, {"False", 2}, {"Degraded", 1}, {"Full", 2}, {0},
};
static const struct word fabric_configurations[] = {
    {"None", 1},         {"Incorrect SysGUID", 2},    {"Incorrect Chassis SN", 3},
    {"No Partition", 4}, {"Insufficient NVLinks", 5}, {0},
};

#define WATTS 1000
#define MICROSECONDS 1000

/* One line for what volatile and aggregate ECC counters have in common. */
#define ECC(path, property)                                             \
    {"ecc_errors/volatile/" path, property, .adds = true},              \
    {                                                                   \
        "ecc_errors/aggregate/" path, LIFETIME_##property, .adds = true \
    }

/* Before Turing, nvidia-smi lists on-chip memories one by one. */
#define OLD_SRAM(location) \
    ECC("single_bit/" location, SRAM_CORRECTED), ECC("double_bit/" location, SRAM_UNCORRECTED)

/* "throttle" became "event" in 535. */
#define REASON(name, bit)                                                                         \
    {"clocks_throttle_reasons/clocks_throttle_reason_" name, CLOCK_REASONS, bit, switches, true}, \
    {                                                                                             \
        "clocks_event_reasons/clocks_event_reason_" name, CLOCK_REASONS, bit, switches, true      \
    }

#define POWER_READING(name, property)               \
    {"power_readings/" name, property, WATTS},      \
    {                                               \
        "gpu_power_readings/" name, property, WATTS \
    }

static const struct row {
    const char *path;
    enum property property;
    int64_t scale;            /* 0 is 1 */
    const struct word *words; /* NULL for a figure */
    bool adds;
} rows[] = {
    {"product_architecture", ARCHITECTURE, 1, architectures},
    {"product_brand", BRAND, 1, brands},
    {"minor_number", MINOR_NUMBER},
    {"gpu_virtualization_mode/virtualization_mode", VIRTUALIZATION, 1, virtualizations},
    {"persistence_mode", PERSISTENCE, 1, switches},
    {"compute_mode", COMPUTE_MODE, 1, compute_modes},
    {"mig_mode/current_mig", MIG_MODE, 1, switches},
    {"mig_mode/pending_mig", PENDING_MIG_MODE, 1, switches},
    {"gpu_recovery_action", RECOVERY_ACTION, 1, recovery_actions},
    {"gpu_reset_status/reset_required", RESET_REQUIRED, 1, switches},
    {"gpu_reset_status/drain_and_reset_recommended", DRAIN_RECOMMENDED, 1, switches},

    {"pci/pci_gpu_link_info/pcie_gen/max_link_gen", PCIE_MAX_GENERATION},
    {"pci/pci_gpu_link_info/pcie_gen/current_link_gen", PCIE_GENERATION},
    {"pci/pci_gpu_link_info/pcie_gen/max_device_link_gen", PCIE_DEVICE_GENERATION},
    {"pci/pci_gpu_link_info/link_widths/max_link_width", PCIE_MAX_WIDTH},
    {"pci/pci_gpu_link_info/link_widths/current_link_width", PCIE_WIDTH},
    {"pci/replay_counter", PCIE_REPLAYS},
    {"pci/replay_rollover_counter", PCIE_REPLAY_ROLLOVERS},

    {"fan_speed", FAN_SPEED},
    {"performance_state", PERFORMANCE_STATE},
    REASON("gpu_idle", nvmlClocksEventReasonGpuIdle),
    REASON("applications_clocks_setting", nvmlClocksEventReasonApplicationsClocksSetting),
    REASON("sw_power_cap", nvmlClocksEventReasonSwPowerCap),
    REASON("hw_slowdown", nvmlClocksThrottleReasonHwSlowdown),
    REASON("sync_boost", nvmlClocksEventReasonSyncBoost),
    REASON("sw_thermal_slowdown", nvmlClocksEventReasonSwThermalSlowdown),
    REASON("hw_thermal_slowdown", nvmlClocksThrottleReasonHwThermalSlowdown),
    REASON("hw_power_brake_slowdown", nvmlClocksThrottleReasonHwPowerBrakeSlowdown),
    REASON("display_clocks_setting", nvmlClocksEventReasonDisplayClockSetting),
    {"*counters_sw_power_cap", POWER_CAP_TIME, MICROSECONDS},
    {"*counters_sync_boost", SYNC_BOOST_TIME, MICROSECONDS},
    {"*counters_sw_therm_slowdown", SOFTWARE_THERMAL_TIME, MICROSECONDS},
    {"*counters_hw_therm_slowdown", HARDWARE_THERMAL_TIME, MICROSECONDS},
    {"*counters_hw_power_brake", POWER_BRAKE_TIME, MICROSECONDS},

    {"fb_memory_usage/total", MEMORY_TOTAL, MEBIBYTE},
    {"fb_memory_usage/reserved", MEMORY_RESERVED, MEBIBYTE},
    {"fb_memory_usage/used", MEMORY_USED, MEBIBYTE},
    {"bar1_memory_usage/total", BAR1_TOTAL, MEBIBYTE},
    {"bar1_memory_usage/used", BAR1_USED, MEBIBYTE},
    {"utilization/gpu_util", GPU_UTILIZATION},
    {"utilization/memory_util", MEMORY_UTILIZATION},
    {"utilization/encoder_util", ENCODER_UTILIZATION},
    {"utilization/decoder_util", DECODER_UTILIZATION},

    {"ecc_mode/current_ecc", ECC_MODE, 1, switches},
    {"ecc_mode/pending_ecc", PENDING_ECC_MODE, 1, switches},
    ECC("dram_correctable", DRAM_CORRECTED),
    ECC("dram_uncorrectable", DRAM_UNCORRECTED),
    ECC("sram_correctable", SRAM_CORRECTED),
    ECC("sram_uncorrectable", SRAM_UNCORRECTED),
    ECC("sram_uncorrectable_secded", SRAM_UNCORRECTED),
    ECC("sram_uncorrectable_parity", SRAM_UNCORRECTED),
    ECC("sram_uncorrectable_parity", SRAM_PARITY),
    ECC("single_bit/device_memory", DRAM_CORRECTED),
    ECC("double_bit/device_memory", DRAM_UNCORRECTED),
    OLD_SRAM("register_file"),
    OLD_SRAM("l1_cache"),
    OLD_SRAM("l2_cache"),
    OLD_SRAM("texture_memory"),
    OLD_SRAM("texture_shm"),
    OLD_SRAM("cbu"),
    {"ecc_errors/aggregate/sram_threshold_exceeded", SRAM_THRESHOLD_EXCEEDED, 1, switches},
    {"ecc_errors/channel_repair_pending", CHANNEL_REPAIR_PENDING, 1, switches},
    {"ecc_errors/tpc_repair_pending", TPC_REPAIR_PENDING, 1, switches},
    {"ecc_errors/unrepairable_memory", UNREPAIRABLE_MEMORY, 1, switches},
    {"retired_pages/multiple_single_bit_retirement/retired_count", RETIRED_SINGLE_BIT},
    {"retired_pages/double_bit_retirement/retired_count", RETIRED_DOUBLE_BIT},
    {"retired_pages/pending_retirement", RETIREMENT_PENDING, 1, switches},
    {"retired_pages/pending_blacklist", RETIREMENT_PENDING, 1, switches},
    {"remapped_rows/remapped_row_corr", REMAPPED_CORRECTABLE},
    {"remapped_rows/remapped_row_unc", REMAPPED_UNCORRECTABLE},
    {"remapped_rows/remapped_row_pending", REMAP_PENDING, 1, switches},
    {"remapped_rows/remapped_row_failure", REMAP_FAILED, 1, switches},
    {"*histogram_max", BANKS_MAX},
    {"*histogram_high", BANKS_HIGH},
    {"*histogram_partial", BANKS_PARTIAL},
    {"*histogram_low", BANKS_LOW},
    {"*histogram_none", BANKS_NONE},

    {"temperature/gpu_temp", TEMPERATURE},
    {"temperature/memory_temp", MEMORY_TEMPERATURE},
    {"temperature/gpu_temp_tlimit", TEMPERATURE_MARGIN},
    {"temperature/gpu_temp_max_threshold", SHUTDOWN_TEMPERATURE},
    {"temperature/gpu_temp_slow_threshold", SLOWDOWN_TEMPERATURE},
    {"temperature/gpu_temp_max_mem_threshold", MEMORY_MAX_TEMPERATURE},
    {"temperature/gpu_temp_max_gpu_threshold", GPU_MAX_TEMPERATURE},
    {"temperature/gpu_temp_max_tlimit_threshold", SHUTDOWN_MARGIN},
    {"temperature/gpu_temp_slow_tlimit_threshold", SLOWDOWN_MARGIN},
    {"temperature/gpu_temp_max_mem_tlimit_threshold", MEMORY_MAX_MARGIN},
    {"temperature/gpu_temp_max_gpu_tlimit_threshold", GPU_MAX_MARGIN},

    POWER_READING("power_draw", POWER),
    POWER_READING("average_power_draw", POWER),
    POWER_READING("instant_power_draw", INSTANT_POWER),
    POWER_READING("power_limit", POWER_LIMIT),
    POWER_READING("requested_power_limit", POWER_LIMIT),
    POWER_READING("enforced_power_limit", ENFORCED_POWER_LIMIT),
    POWER_READING("current_power_limit", ENFORCED_POWER_LIMIT),
    POWER_READING("default_power_limit", DEFAULT_POWER_LIMIT),
    POWER_READING("min_power_limit", MIN_POWER_LIMIT),
    POWER_READING("max_power_limit", MAX_POWER_LIMIT),
    {"module_power_readings/power_draw", MODULE_POWER, WATTS},
    {"module_power_readings/average_power_draw", MODULE_POWER, WATTS},

    {"clocks/graphics_clock", GRAPHICS_CLOCK},
    {"clocks/sm_clock", SM_CLOCK},
    {"clocks/mem_clock", MEMORY_CLOCK},
    {"clocks/video_clock", VIDEO_CLOCK},
    {"max_clocks/graphics_clock", MAX_GRAPHICS_CLOCK},
    {"max_clocks/sm_clock", MAX_SM_CLOCK},
    {"max_clocks/mem_clock", MAX_MEMORY_CLOCK},
    {"max_clocks/video_clock", MAX_VIDEO_CLOCK},
    {"applications_clocks/graphics_clock", APPLICATION_CLOCK},
    {"applications_clocks/mem_clock", APPLICATION_MEMORY_CLOCK},
    {"default_applications_clocks/graphics_clock", DEFAULT_APPLICATION_CLOCK},
    {"default_applications_clocks/mem_clock", DEFAULT_APPLICATION_MEMORY_CLOCK},
    {"*/supported_graphics_clock", MIN_GRAPHICS_CLOCK}, /* the list descends, so the last stays */

    {"fabric/state", FABRIC_STATE, 1, fabric_states},
    {"fabric/cliqueId", FABRIC_CLIQUE},
    {"fabric/health/summary", FABRIC_SUMMARY, 1, fabric_summaries},
    {"fabric/health/bandwidth", FABRIC_HEALTH, 1 << 0, fabric_flags, true},
    {"fabric/health/route_recovery_in_progress", FABRIC_HEALTH, 1 << 2, fabric_flags, true},
    {"fabric/health/route_unhealthy", FABRIC_HEALTH, 1 << 4, fabric_flags, true},
    {"fabric/health/access_timeout_recovery", FABRIC_HEALTH, 1 << 6, fabric_flags, true},
    {"fabric/health/incorrect_configuration", FABRIC_HEALTH, 1 << 8, fabric_configurations, true},
};
