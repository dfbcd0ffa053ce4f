/* Workload power profiles. NVIDIA does not publish which ones a GPU offers or which conflict, so
 * the table is an example. They are remembered and change no reading. */
#include <string.h>

#include "sim/nvml/call.h"

/* The most important first. */
static const struct {
    unsigned id, conflicts_with;
} profiles[] = {
    {NVML_POWER_PROFILE_MAX_P, NVML_POWER_PROFILE_MAX_Q},
    {NVML_POWER_PROFILE_MAX_Q, NVML_POWER_PROFILE_MAX_P},
    {NVML_POWER_PROFILE_COMPUTE, NVML_POWER_PROFILE_MEMORY_BOUND},
    {NVML_POWER_PROFILE_MEMORY_BOUND, NVML_POWER_PROFILE_COMPUTE},
    {NVML_POWER_PROFILE_LLM_INFERENCE, NVML_POWER_PROFILE_LLM_TRAINING},
    {NVML_POWER_PROFILE_LLM_TRAINING, NVML_POWER_PROFILE_LLM_INFERENCE},
};

static nvmlMask255_t supported_mask(void)
{
    nvmlMask255_t supported = {{0}};
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        supported.mask[0] |= 1U << profiles[i].id;
    return supported;
}

static nvmlMask255_t enforced_mask(unsigned requested)
{
    nvmlMask255_t enforced = {{0}};
    for (size_t i = 0; i < COUNT_OF(profiles); i++)
        if (!(enforced.mask[0] & 1U << profiles[i].conflicts_with))
            enforced.mask[0] |= requested & 1U << profiles[i].id;
    return enforced;
}

nvmlReturn_t
nvmlDeviceWorkloadPowerProfileGetProfilesInfo(nvmlDevice_t device,
                                              nvmlWorkloadPowerProfileProfilesInfo_t *info)
{
    ENTER_DEVICE(device, info);
    if (info->version != nvmlWorkloadPowerProfileProfilesInfo_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t status = availability(call.gpu, POWER_PROFILES);
    if (status != NVML_SUCCESS)
        return status;
    info->perfProfilesMask = supported_mask();
    memset(info->perfProfile, 0, sizeof info->perfProfile);
    for (unsigned i = 0; i < COUNT_OF(profiles); i++)
        info->perfProfile[profiles[i].id] = (nvmlWorkloadPowerProfileInfo_t){
            .version = nvmlWorkloadPowerProfileInfo_v1,
            .profileId = profiles[i].id,
            .priority = i + 1,
            .conflictingMask = {{1U << profiles[i].conflicts_with}},
        };
    return NVML_SUCCESS;
}

nvmlReturn_t
nvmlDeviceWorkloadPowerProfileGetCurrentProfiles(nvmlDevice_t device,
                                                 nvmlWorkloadPowerProfileCurrentProfiles_t *current)
{
    ENTER_DEVICE(device, current);
    if (current->version != nvmlWorkloadPowerProfileCurrentProfiles_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    unsigned requested;
    nvmlReturn_t status = read_unsigned(call.gpu, POWER_PROFILES, &requested);
    if (status != NVML_SUCCESS)
        return status;
    current->perfProfilesMask = supported_mask();
    current->requestedProfilesMask = (nvmlMask255_t){{requested}};
    current->enforcedProfilesMask = enforced_mask(requested);
    return NVML_SUCCESS;
}

static nvmlReturn_t update(struct gpu *gpu, unsigned operation, const nvmlMask255_t *change)
{
    unsigned requested;
    nvmlReturn_t status = read_unsigned(gpu, POWER_PROFILES, &requested);
    if (status != NVML_SUCCESS)
        return status;
    if (operation == NVML_POWER_PROFILE_OPERATION_CLEAR) {
        gpu_update(gpu, POWER_PROFILES, requested & ~change->mask[0]);
        return NVML_SUCCESS;
    }
    nvmlMask255_t supported = supported_mask();
    for (size_t i = 0; i < COUNT_OF(change->mask); i++)
        if (change->mask[i] & ~supported.mask[i])
            return NVML_ERROR_INVALID_ARGUMENT;
    unsigned kept = operation == NVML_POWER_PROFILE_OPERATION_SET ? requested : 0;
    gpu_update(gpu, POWER_PROFILES, kept | change->mask[0]);
    return NVML_SUCCESS;
}

nvmlReturn_t
nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(nvmlDevice_t device,
                                                nvmlWorkloadPowerProfileUpdateProfiles_v1_t *change)
{
    ENTER_DEVICE(device,
                 change && change->operation <= NVML_POWER_PROFILE_OPERATION_SET_AND_OVERWRITE);
    return update(call.gpu, change->operation, &change->updateProfilesMask);
}

#define REQUEST(name, operation)                                                                \
    nvmlReturn_t name(nvmlDevice_t device, nvmlWorkloadPowerProfileRequestedProfiles_t *change) \
    {                                                                                           \
        ENTER_DEVICE(device, change);                                                           \
        if (change->version != nvmlWorkloadPowerProfileRequestedProfiles_v1)                    \
            return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;                                        \
        return update(call.gpu, operation, &change->requestedProfilesMask);                     \
    }
REQUEST(nvmlDeviceWorkloadPowerProfileSetRequestedProfiles, NVML_POWER_PROFILE_OPERATION_SET)
REQUEST(nvmlDeviceWorkloadPowerProfileClearRequestedProfiles, NVML_POWER_PROFILE_OPERATION_CLEAR)
