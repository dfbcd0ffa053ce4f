/* setting.h - what can be set on a GPU. Flags, config keys, parsing, printing and the order in
 * which changes are made all follow from one table. */
#pragma once

#include "base/error.h"
#include "model/gpu.h"

/* In the order of applying: persistence first, since the rest is lost without it, then what may
 * reset the GPU, and the power limit before the clocks that it bounds. */
enum setting {
    SETTING_PERSISTENCE,
    SETTING_ECC,
    SETTING_MIG,
    SETTING_POWER_LIMIT,
    SETTING_APPLICATION_CLOCKS,
    SETTING_MEMORY_CLOCKS,
    SETTING_CLOCKS,
    SETTING_COMPUTE_MODE,
    SETTING_POWER_PROFILES,
    SETTING_SYNC_BOOST,
    SETTING_COUNT,
};

#define FOR_EACH_SETTING(setting) for (enum setting setting = 0; setting < SETTING_COUNT; setting++)

#define POWER_PROFILES_MAX 32

/* A zeroed value is no value.
 *
 *                        first             second
 *   a switch             0 or 1
 *   power limit          milliwatts, or    thousandths of the default
 *   application clocks   memory MHz        graphics MHz; both 0 for the default
 *   a clock lock         lowest MHz        highest MHz; both 0 for none
 *   compute mode         enum compute_mode
 *   power profiles       a bit for each */
struct setting_value {
    uint32_t known;
    uint32_t first, second;
};

enum setting_trait {
    SETTING_DISTURBS = 1 << 0, /* running work, so that a busy GPU refuses it */
    SETTING_REBOOTS = 1 << 1,  /* may wait for a reset or reboot; never changed unasked */
    SETTING_LOCKS = 1 << 2,    /* a clock lock, which NVML cannot read back */
};

struct setting_kind;

struct setting_info {
    const char *name; /* the config key, and the flag */
    const char *help;
    const struct setting_kind *kind;
    unsigned traits;

    /* Where it is read, or SIGNAL_COUNT. A lock names the clock that it holds. The next signal is
     * the pending value under SETTING_REBOOTS, and the memory's under application clocks. */
    enum signal signal;
};

extern const struct setting_info settings[SETTING_COUNT];

static inline bool setting_is(enum setting setting, enum setting_trait trait)
{
    return settings[setting].traits & trait;
}

static inline struct setting_value setting_value_of(uint32_t first, uint32_t second)
{
    return (struct setting_value){true, first, second};
}

static inline bool setting_value_equal(struct setting_value a, struct setting_value b)
{
    return a.known == b.known && a.first == b.first && a.second == b.second;
}

/* The setting of this name, or -ENOENT. */
int setting_find(const char *name);

/* What its value is called in a usage line: "WATTS". */
const char *setting_argument(enum setting setting);

/* A value as people type it, in any case and with or without its unit. The error says what is
 * valid. setting_text() gives a form that parses again, or "" for no value. */
MUST_CHECK int setting_parse(enum setting setting, const char *typed,
                             struct setting_value *ret_value, struct error *err);
struct phrase setting_text(enum setting setting, struct setting_value value);

/* What a GPU starts with. Persistence, ECC and MIG have no such value. */
struct setting_value setting_default(enum setting setting);

/* Whether setting_parse() could have made this value. */
bool setting_is_valid(enum setting setting, struct setting_value value);

/* What the GPU has, and what it will have after its next reset or reboot. Neither is known for a
 * lock or without a reading. */
struct setting_value setting_current(const struct gpu *gpu, enum setting setting);
struct setting_value setting_pending(const struct gpu *gpu, enum setting setting);

/* Whether the readings alone show that the GPU lacks it. If not, the setter may still refuse. */
bool setting_is_unsupported(const struct gpu *gpu, enum setting setting);

/* Why, as a clause. */
const char *setting_absence(enum setting setting);

/* Turn "85%" and "default" into this GPU's figures; no value if they are unknown. */
struct setting_value setting_resolve(const struct gpu *gpu, enum setting setting,
                                     struct setting_value value);

#define MEMORY_CLOCKS_MAX 16
#define GRAPHICS_CLOCKS_MAX 512

/* The pairs of clocks that a GPU offers, in MHz. */
struct clock_table {
    uint32_t count;
    struct clock_row {
        uint32_t memory, count;
        uint16_t graphics[GRAPHICS_CLOCKS_MAX];
    } rows[MEMORY_CLOCKS_MAX];
};
