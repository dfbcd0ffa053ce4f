/* config.c - dcgmi config, over gpukeel's targets. */
#include "base/buffer.h"
#include "base/text.h"
#include "cli/dcgmi/dcgmi.h"

#define UNSET "Not Specified"
#define MIXED "****"

static const int widths[] = {24, 22, 22, 0};

/* In DCGM's numbering, which is not NVML's. */
static const char *const mode_numbers[] = {"0", "1", "2"};
static const char *const own_modes[] = {"default", "prohibited", "exclusive"};
static const char *const mode_names[] = {"Unrestricted", "Prohibited", "E. Process"};

static struct phrase as_switch(const char *value)
{
    return phrase_format("%s", text_equal(value, "on") ? "Enabled" : "Disabled");
}

static struct phrase as_number(const char *value)
{
    return phrase_format("%.*s", (int)strcspn(value, ", "), value);
}

static struct phrase as_second_number(const char *value)
{
    return as_number(strchr(value, ',') ? strchr(value, ',') + 1 : value);
}

static struct phrase as_mode(const char *value)
{
    int mode = text_find(value, own_modes, ARRAY_LEN(own_modes));
    return phrase_format("%s", mode < 0 ? value : mode_names[mode]);
}

static struct phrase as_profiles(const char *value)
{
    return phrase_format("%s", text_equal(value, "none") ? UNSET : value);
}

static const struct row {
    const char *label, *setting;
    struct phrase (*show)(const char *value);
} rows[] = {
    {"Sync Boost", "sync-boost", as_switch},
    {"SM Application Clock", "application-clocks", as_second_number},
    {"Memory Application Clock", "application-clocks", as_number},
    {"ECC Mode", "ecc", as_switch},
    {"Power Limit", "power-limit", as_number},
    {"Compute Mode", "compute-mode", as_mode},
    {"Power Profile", "power-profiles", as_profiles},
};

static struct phrase cell_of(const json_t *gpu, const struct row *row, bool target)
{
    const json_t *setting = json_object_get(json_object_get(gpu, "settings"), row->setting);
    const char *value = json_get_text(setting, target ? "resolved" : "current");

    if (!*value && target)
        value = json_get_text(setting, "target");
    if (*value)
        return row->show(value);
    return phrase_format("%s", target                                  ? UNSET
                               : json_get_flag(setting, "unsupported") ? "Not Supported"
                                                                       : "Unknown");
}

/* One cell for `count` GPUs from `first` on. */
static struct phrase common_cell(const json_t *gpus, size_t first, size_t count,
                                 const struct row *row, bool target)
{
    const struct phrase cell = cell_of(json_array_get(gpus, first), row, target);

    for (size_t i = first + 1; i < first + count; i++)
        if (!text_equal(cell.text, cell_of(json_array_get(gpus, i), row, target).text))
            return (struct phrase){MIXED};
    return cell;
}

static void print_table(const char *title, const char *subtitle, const json_t *gpus, size_t first,
                        size_t count)
{
    bool mixed = false;

    dcgmi_rule(widths, '-');
    DCGMI_ROW(widths, title, "", "");
    DCGMI_ROW(widths, subtitle, "TARGET CONFIGURATION", "CURRENT CONFIGURATION");
    dcgmi_rule(widths, '=');
    FOR_EACH(row, rows) {
        const struct phrase target = common_cell(gpus, first, count, row, true),
                            current = common_cell(gpus, first, count, row, false);
        DCGMI_ROW(widths, row->label, target.text, current.text);
        mixed |= text_equal(target.text, MIXED) || text_equal(current.text, MIXED);
    }
    dcgmi_rule(widths, '-');
    if (mixed)
        (void)puts(MIXED
                   " Non-homogeneous settings across group. Use with -v flag to see details.");
}

static void print_state(const json_t *group, const json_t *gpus, bool verbose)
{
    const size_t count = json_array_size(gpus);
    const json_t *gpu;
    size_t i;

    if (!verbose) {
        print_table(json_get_text(group, "name"),
                    phrase_format("Group of %zu GPU%s", count, text_plural(count)).text, gpus, 0,
                    count);
        return;
    }
    json_array_foreach(gpus, i, gpu)
        print_table(phrase_format("GPU ID: %d", (int)json_get_integer(gpu, "index")).text,
                    json_get_text(gpu, "model"), gpus, i, 1);
}

static int status_of_step(const json_t *step)
{
    static const char *const fine[] = {
        "done",    "unchanged",  "applied, not verifiable", "kept initialised", "shadowed",
        "planned", "rolled back"};
    const char *state = json_get_text(step, "state"), *setting = json_get_text(step, "setting");

    if (text_find(state, fine, ARRAY_LEN(fine)) >= 0)
        return DCGMI_OK;
    if (text_equal(state, "unsupported"))
        return DCGMI_NOT_SUPPORTED;
    if (text_equal(state, "pending reboot"))
        return DCGMI_RESET_REQUIRED;

    /* No value of these two is out of range, so they are refused because the GPU is busy. */
    bool has_range = !text_equal(setting, "ecc") && !text_equal(setting, "compute-mode");
    return text_equal(state, "refused") && has_range ? DCGMI_BAD_PARAMETER : DCGMI_GENERIC_ERROR;
}

/* As in DCGM: the status that all failures share, or else the generic one. */
static int report_steps(const json_t *reply)
{
    int shared = DCGMI_OK;
    const json_t *step;
    size_t i;

    json_array_foreach(json_object_get(reply, "steps"), i, step) {
        const char *detail = json_get_text(step, "detail");
        const int status = status_of_step(step);

        if (status == DCGMI_OK)
            continue;
        (void)dcgmi_fail((enum dcgmi_status)status, "GPU %d: %s: %s%s%s",
                         (int)json_get_integer(step, "gpu"), json_get_text(step, "setting"),
                         json_get_text(step, "state"), *detail ? ": " : "", detail);
        shared = !shared || shared == status ? status : DCGMI_GENERIC_ERROR;
    }
    return !shared && json_says(reply, "outcome", "not done") ? DCGMI_GENERIC_ERROR : shared;
}

/* Take the steps out of `reply` in which a GPU lacked application clocks, and list those GPUs. */
static void take_clockless(json_t *reply, struct buffer *gpus)
{
    json_t *steps = json_object_get(reply, "steps");

    for (size_t i = json_array_size(steps); i-- > 0;) {
        const json_t *step = json_array_get(steps, i);
        if (status_of_step(step) != DCGMI_NOT_SUPPORTED ||
            !json_says(step, "setting", "application-clocks"))
            continue;
        buffer_separate(gpus, ",");
        buffer_printf(gpus, "%d", (int)json_get_integer(step, "gpu"));
        (void)json_array_remove(steps, i);
    }
}

/* Where application clocks are unsupported, DCGM locks both clocks instead. */
static int lock_instead(const struct places *places, const char *pair, json_t *reply)
{
    AUTO_BUFFER struct buffer gpus = {0};
    AUTO_JSON json_t *body = NULL, *locked = NULL;
    const bool reset = text_equal(pair, "default");

    take_clockless(reply, &gpus);
    if (gpus.length == 0)
        return DCGMI_OK;
    body = json_pack("{sb ss s{ss ss}}", "until_reboot", true, "gpus", gpus.data, "settings",
                     "memory-clocks", reset ? "unlocked" : as_number(pair).text, "clocks",
                     reset ? "unlocked" : as_second_number(pair).text);
    int status = dcgmi_ask(places, "/api/v1/settings/set", body, DCGMI_BAD_PARAMETER, &locked);
    if (status == DCGMI_OK)
        (void)json_array_extend(json_object_get(reply, "steps"), json_object_get(locked, "steps"));
    return status;
}

static int set(const struct places *places, const json_t *body)
{
    const char *pair = json_get_text(json_object_get(body, "settings"), "application-clocks");
    AUTO_JSON json_t *reply = NULL;

    int status = dcgmi_ask(places, "/api/v1/settings/set", body, DCGMI_BAD_PARAMETER, &reply);
    if (!status && *pair && !json_says(reply, "outcome", "not done"))
        status = lock_instead(places, pair, reply);
    if (!status && !(status = report_steps(reply)))
        (void)puts("Configuration successfully set.");
    return status;
}

static int enforce(const struct places *places, const json_t *body, const json_t *gpus)
{
    AUTO_JSON json_t *reply = NULL;
    bool has_target = false;
    json_t *gpu, *setting;
    const char *name;
    size_t i;

    json_array_foreach(gpus, i, gpu)
        json_object_foreach(json_object_get(gpu, "settings"), name, setting)
            has_target |= *json_get_text(setting, "target") != '\0';
    if (!has_target)
        return dcgmi_fail(DCGMI_GENERIC_ERROR,
                          "the group has no target to enforce; use --set first");

    int status = dcgmi_ask(places, "/api/v1/settings/enforce", body, DCGMI_GENERIC_ERROR, &reply);
    if (status || report_steps(reply))
        return status ?: DCGMI_GENERIC_ERROR;
    (void)puts("Configuration successfully enforced.");
    return DCGMI_OK;
}

struct properties {
    const char *ecc, *sync_boost, *clocks, *power, *mode, *profile, *profile_action;
};

static void put_given(json_t *settings, const char *name, const char *value)
{
    if (value)
        json_put(settings, name, json_text(value));
}

static int translate(const struct properties *given, json_t *body)
{
    static const char *const letters[] = {"a", "c", "o"}, *const actions[] = {"add", "clear",
                                                                              "overwrite"};
    const int mode =
        given->mode ? text_find(given->mode, mode_numbers, ARRAY_LEN(mode_numbers)) : 0;
    const int action = text_find(given->profile_action ?: "a", letters, ARRAY_LEN(letters));
    const bool clear_all = given->profile && text_equal(given->profile, "-1");
    json_t *settings = json_object();

    json_put(body, "settings", settings);
    if (mode < 0)
        return dcgmi_fail(
            DCGMI_USAGE, "--compmode is 0 (unrestricted), 1 (prohibited) or 2 (exclusive process)");
    if (action < 0)
        return dcgmi_fail(DCGMI_USAGE,
                          "--workloadpowerprofileaction is a (add), c (clear) or o (overwrite)");
    put_given(settings, "ecc", given->ecc);
    put_given(settings, "sync-boost", given->sync_boost);
    put_given(settings, "application-clocks",
              given->clocks && text_equal(given->clocks, "0,0") ? "default" : given->clocks);
    put_given(settings, "power-limit", given->power);
    put_given(settings, "compute-mode", given->mode ? own_modes[mode] : NULL);
    put_given(settings, "power-profiles", clear_all ? "none" : given->profile);
    if (given->profile && !clear_all)
        json_put(body, "profile_action", json_text(actions[action]));
    return DCGMI_OK;
}

int dcgmi_config(char **argv)
{
    bool setting = false, getting = false, enforcing = false, verbose = false, json = false,
         force = false;
    struct properties given = {0};
    const char *id = NULL;
    const struct flag flags[] = {
        {"set", NULL, "set targets, and apply them", .enabled = &setting},
        {"get", NULL, "show targets beside current values", .enabled = &getting},
        {"enforce", NULL, "apply the targets again", .enabled = &enforcing},
        {"group", "ID", "the group (all GPUs)", &id},
        {"verbose", NULL, "show each GPU", .enabled = &verbose},
        {"json", NULL, "print gpukeel's JSON", .enabled = &json},
        {"eccmode", "0|1", "ECC, from the next reboot on", &given.ecc},
        {"syncboost", "0|1", "which no driver supports", &given.sync_boost},
        {"appclocks", "MEM,SM", "application clocks in MHz; 0,0 resets", &given.clocks},
        {"powerlimit", "WATTS", "for each GPU", &given.power},
        {"compmode", "0|1|2", "unrestricted, prohibited, exclusive", &given.mode},
        {"workloadpowerprofile", "N", "a profile; -1 clears all", &given.profile},
        {"workloadpowerprofileaction", "a|c|o", "add, clear or overwrite (a)",
         &given.profile_action},
        {"force", NULL, "even on a busy GPU (not in DCGM)", .enabled = &force},
        {0},
    };
    AUTO_JSON json_t *body = json_object(), *group = NULL, *state = NULL;
    struct places places;

    dcgmi_parse(argv, flags, "   gvjesaPcow ", &places);
    int status = translate(&given, body);
    if (status)
        return status;
    if (setting + getting + enforcing != 1 ||
        setting != (json_object_size(json_object_get(body, "settings")) > 0))
        return dcgmi_fail(DCGMI_USAGE,
                          "give one of --get, --enforce, or --set with at least one property");
    if ((status = dcgmi_find_group(&places, id, &group)))
        return status;
    if (json_array_size(json_object_get(group, "gpus")) == 0)
        return dcgmi_fail(DCGMI_BAD_PARAMETER, "the group %s has no GPUs",
                          json_get_text(group, "name"));

    json_put(body, "group", json_integer(json_get_integer(group, "number")));
    json_put(body, "force", json_boolean(force));
    json_put(body, "until_reboot", json_true());
    if (setting)
        return set(&places, body);
    if ((status = dcgmi_ask(&places, "/api/v1/settings", body, DCGMI_GENERIC_ERROR, &state)))
        return status;
    if (enforcing)
        return enforce(&places, body, json_object_get(state, "gpus"));
    if (json)
        command_print_json(state);
    else
        print_state(group, json_object_get(state, "gpus"), verbose);
    return DCGMI_OK;
}
