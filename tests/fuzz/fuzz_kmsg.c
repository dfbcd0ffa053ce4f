/* The records of /dev/kmsg, through the rules to incidents and metrics. */
#include "fuzz.h"

#include "source/klog/kmsg.h"

#include <fcntl.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_WATCH struct watch *watch = fuzz_watch(ORIGIN_WATCHED);
    struct kmsg_follower *follower = kmsg_follower_new(open(fuzz_file(data, size), O_RDONLY));
    struct error err;
    int progress;

    watch->node.now = (struct instant){DAY_MS, 20000 * DAY_MS};
    watch->node.host.booted = node_moment(&watch->node, watch->node.now.steady_ms - DAY_MS);
    do {
        progress = kmsg_follower_read(follower, &watch->node, &err);
        assert(progress >= 0);
        watch_judge(watch);
    } while (progress & KMSG_MORE);
    kmsg_follower_free(follower);
    fuzz_check_watch(watch);
    return 0;
}
