/* Every kind of file that `gpukeel diagnose` takes, through the rules to the report. */
#include "fuzz.h"

#include "watch/files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_WATCH struct watch *watch = fuzz_watch(ORIGIN_SAVED);
    char *path = fuzz_file(data, size);

    watch_files(watch, &path, 1, NULL);
    fuzz_check_watch(watch);
    return 0;
}
