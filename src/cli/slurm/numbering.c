#include "cli/slurm/numbering.h"

#include "base/file.h"
#include "base/hostlist.h"
#include "base/memory.h"
#include "cli/slurm/controller.h"

#include <fcntl.h>
#include <libgen.h>

#define GRES_MAX_BYTES (4 << 20)
#define DEVICE "nvidia"

/* Each is "" where the line does not have it. */
struct gres_line {
    const char *nodes, *name, *files, *detect;
};

static void add_minor(struct numbering *numbering, const char *digits)
{
    if (numbering->count < GPUS_MAX &&
        text_to_integer(digits, 10, &numbering->minors[numbering->count]) == 0)
        numbering->count++;
}

/* "/dev/nvidia[0-3],/dev/nvidia6" is a host list but for its slashes. */
static void add_files(struct numbering *numbering, const char *files)
{
    AUTO_FREE char *list = xstrdup(files);
    AUTO_JSON json_t *names = json_array();
    struct error err;

    for (char *slash = list; (slash = strchr(slash, '/'));)
        *slash = '-';
    (void)!hostlist_expand(list, names, &err);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        add_minor(numbering, text_after(strrchr(name, '-') ?: "", "-" DEVICE) ?: "");
    }
}

static struct gres_line split_line(char *text)
{
    static const char *const keys[] = {"NodeName", "Name", "File", "AutoDetect"};
    const char *values[ARRAY_LEN(keys)] = {"", "", "", ""};

    text[strcspn(text, "#")] = '\0';
    for (char *rest, *word = strtok_r(text, " \t\r=\"", &rest); word;
         word = strtok_r(NULL, " \t\r=\"", &rest)) {
        const int key = text_find(word, keys, ARRAY_LEN(keys));
        if (key >= 0)
            values[key] = strtok_r(NULL, " \t\r=\"", &rest) ?: "";
    }
    return (struct gres_line){values[0], values[1], values[2], values[3]};
}

static bool lists_node(const char *nodes, const char *node)
{
    AUTO_JSON json_t *names = json_array();
    struct error err;

    (void)!hostlist_expand(nodes, names, &err);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (text_equal(json_string_value(json_array_get(names, i)), node))
            return true;
    return false;
}

/* Slurm sorts the GPUs that it has detected: by their links, which NVML gives in the order of the
 * bus, or else by their files. A node's own AutoDetect wins over the cluster's. */
static void parse_gres(char *text, const char *node, struct numbering *numbering)
{
    const char *clusters = "", *own = NULL;

    for (char *wrap = text; (wrap = strstr(wrap, "\\\n"));)
        wrap[0] = wrap[1] = ' ';
    for (char *rest = text; rest;) {
        const struct gres_line line = split_line(strsep(&rest, "\n"));

        if (*line.nodes && !lists_node(line.nodes, node))
            continue;
        if (*line.detect)
            *(*line.nodes || *line.name ? &own : &clusters) = line.detect;
        if (strcasecmp(line.name, "gpu") == 0)
            add_files(numbering, line.files);
    }
    if (strcasecmp(own ?: clusters, "nvml") == 0)
        numbering->order = BY_BUS;
    else if (numbering->count > 0 && strcasecmp(own ?: clusters, "nvidia") != 0)
        numbering->order = AS_LISTED;
}

/* It always lies beside slurm.conf, which slurmd names to the prolog and the epilog. */
static void read_gres(const struct hook *hook, struct numbering *numbering)
{
    const char *chosen = hook->config.slurm.slurm_conf;
    AUTO_FREE char *slurm_conf = xstrdup(*chosen ? chosen : getenv("SLURM_CONF") ?: "");
    AUTO_BUFFER struct buffer text = {0};
    struct error err;

    if (!*slurm_conf)
        return;
    AUTO_FREE char *path = xasprintf("%s/gres.conf", dirname(slurm_conf));
    if (file_read_all(AT_FDCWD, path, GRES_MAX_BYTES, &text, &err) >= 0 && text.length > 0)
        parse_gres(text.data, controller_node_name(hook).text, numbering);
}

struct numbering numbering_read(const struct hook *hook)
{
    AUTO_FREE char *order = xstrdup(hook->config.slurm.gpu_order);
    struct numbering numbering = {BY_MINOR};

    if (strcasecmp(order, "auto") == 0) {
        read_gres(hook, &numbering);
    } else if (strcasecmp(order, "pci") == 0) {
        numbering.order = BY_BUS;
    } else if (strcasecmp(order, "minor") != 0) {
        numbering.order = AS_LISTED;
        for (char *rest = order; rest;)
            add_minor(&numbering, strsep(&rest, ", "));
    }
    return numbering;
}

/* Slurm's number for the GPU with this minor number, or -1. `earlier` are its GPUs before that one
 * on the bus. */
static int64_t number_of(const struct numbering *numbering, int64_t minor, int64_t earlier)
{
    int64_t place = -1, lower = 0;

    if (numbering->count == 0)
        return numbering->order == BY_BUS ? earlier : minor;
    for (size_t i = 0; i < numbering->count; i++) {
        place = numbering->minors[i] == minor ? (int64_t)i : place;
        lower += numbering->minors[i] < minor;
    }
    if (place < 0 || numbering->order == AS_LISTED)
        return place;
    return numbering->order == BY_BUS ? earlier : lower;
}

int numbering_find(const struct numbering *numbering, const json_t *gpus, int64_t number)
{
    int64_t earlier = 0;
    const json_t *gpu;
    size_t i;

    json_array_foreach(gpus, i, gpu) {
        const json_t *minor = json_object_get(gpu, "minor");
        const int64_t its =
            number_of(numbering, json_is_integer(minor) ? json_integer_value(minor) : -1, earlier);

        if (its >= 0 && its == number)
            return (int)i;
        earlier += its >= 0;
    }
    return -ENOENT;
}
