#include "watch/configure.h"

#include "base/log.h"

void configuration_free(struct configuration *configuration)
{
    buffer_free(&configuration->files);
}

int configuration_read(struct configuration *configuration, const struct places *places,
                       struct config *ret_config, struct error *err)
{
    AUTO_BUFFER struct buffer files = {0};
    struct error ignored;

    int r = config_files_read(places->config, &files, err);
    if (r == 0 && places->implied_config)
        buffer_printf(&files, "the command line%c%s%c", 0, places->implied_config, 0);
    if (r == 0)
        r = watch_parse_config(&files, ret_config, err);
    if (r == 0) {
        configuration_free(configuration);
        *configuration = (struct configuration){TAKE_AS(files, (struct buffer){0})};
        return 0;
    }

    configuration->fault = *err;
    if (!configuration->files.length &&
        !config_files_recall(places->state_dir, places->config, &configuration->files))
        return r;
    return watch_parse_config(&configuration->files, ret_config, &ignored) < 0 ? r : 0;
}

int configuration_load(const struct places *places, struct config *ret_config, struct error *err)
{
    AUTO(configuration_free) struct configuration configuration = {0};

    int r = configuration_read(&configuration, places, ret_config, err);
    if (r == 0 && configuration.fault.message[0])
        log_line("using the last good configuration: %s", configuration.fault.message);
    return r;
}

int watch_reconfigure(struct watch *watch, const struct buffer *files, struct error *err)
{
    struct config config;

    int r = watch_parse_config(files, &config, err);
    if (r < 0)
        return r;
    if (!text_equal(config.user, watch->config.user) ||
        !text_equal(config.admin_group, watch->config.admin_group))
        log_line("user and admin-group change only at a restart");
    TEXT_COPY(config.user, watch->config.user);
    TEXT_COPY(config.admin_group, watch->config.admin_group);
    watch->config = config;
    watch->recording.size_max_bytes = config.history_bytes;
    watch->reconciler.outdated = true;
    return 0;
}
