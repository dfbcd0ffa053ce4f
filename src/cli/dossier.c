#include "cli/dossier.h"

#include "cli/ask.h"
#include "source/host/layout.h"

#include <fcntl.h>

#define DRIVER_TIMEOUT_MS (20 * SECOND_MS)

int dossier_sample(const struct places *places, struct dossier *dossier, struct error *err)
{
    const struct look_options options = {DRIVER_TIMEOUT_MS, .hasty = true};
    json_t *report;

    int r = ask_report_with(places, REPORT_FULL, options, &report, err);
    return r < 0 ? r : dossier_from_report(report, dossier, err);
}

int dossier_take(const struct places *places, struct dossier *dossier, struct error *err)
{
    AUTO_FD int root = open(places->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_set(err, -errno, "--root %s: %m", places->root);

    int r = dossier_sample(places, dossier, err);
    if (r < 0)
        return r;
    host_read_layout(root, dossier);
    return 0;
}
