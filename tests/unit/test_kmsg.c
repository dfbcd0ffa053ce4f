/* The live follower, and the tally that it fills. */
#include "fixture.h"
#include "logs.h"

#include "model/catalogue.h"
#include "source/klog/kmsg.h"

#include <sys/mman.h>

#define CRASH "NVRM: Xid (PCI:0000:10:00): 31, pid=7, name=a, Ch 00000008\n"

struct followed {
    int fd; /* shares its offset with the follower, so it is written with pwrite() */
    off_t size;
    struct kmsg_follower *follower;
};

static struct followed follow(void)
{
    int fd = memfd_create("kmsg", MFD_CLOEXEC);

    assert_true(fd >= 0);
    return (struct followed){.fd = fd, .follower = kmsg_follower_new(fd)};
}

static void unfollow(struct followed *log)
{
    kmsg_follower_free(log->follower);
}

/* Add text to the file and read all of it. Returns whether there was news. */
static bool append(struct followed *log, struct node *node, const char *text)
{
    struct error err;
    int progress, all = 0;

    assert_int_equal(pwrite(log->fd, text, strlen(text), log->size), strlen(text));
    log->size += (off_t)strlen(text);
    do {
        progress = kmsg_follower_read(log->follower, node, &err);
        assert_true(progress >= 0);
        all |= progress;
    } while (progress & KMSG_MORE);
    return all & KMSG_NEWS;
}

static struct node *node_of(void **state)
{
    return &((struct fixture *)*state)->node;
}

static int64_t latest_wall_ms(const struct node *node)
{
    return event_log_latest(&node->events, EVENT_XID, node->gpus[0].id.pci)->last_wall_ms;
}

static void test_backlog_is_dated_by_the_boot_and_news_by_the_clock(void **state)
{
    struct node *node = node_of(state);
    AUTO(unfollow) struct followed log = follow();

    assert_true(append(&log, node,
                       "4,900,5000000,-;NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54\n"
                       "4,901,17000000,-;" CRASH " SUBSYSTEM=pci\n"));
    assert_int_equal(node->driver.loaded_wall_ms, node->host.boot_wall_ms + 5 * SECOND_MS);
    assert_int_equal(latest_wall_ms(node), node->host.boot_wall_ms + 17 * SECOND_MS);

    assert_false(append(&log, node, "6,902,18000000,-;eth0: link up\n"));
    assert_true(append(&log, node, "4,903,19000000,-;" CRASH));
    assert_int_equal(latest_wall_ms(node), node->now.wall_ms);
    assert_int_equal(node->events.lost_records, 0);
}

static void test_gap_in_sequence_is_lost_records(void **state)
{
    struct node *node = node_of(state);
    AUTO(unfollow) struct followed log = follow();

    assert_true(append(&log, node, "6,10,1,-;a\n6,15,2,-;b\n"));
    assert_int_equal(node->events.lost_records, 4);
}

static void test_partial_overlong_and_truncated_files_are_followed(void **state)
{
    struct node *node = node_of(state);
    AUTO(unfollow) struct followed log = follow();
    static char overlong[40000];

    assert_false(append(&log, node, "4,1,1,-;NVRM: Xid (PCI:0000:10:00): 3"));
    assert_true(append(&log, node, "1, x\n"));
    memset(overlong, 'x', sizeof(overlong) - 1);
    assert_false(append(&log, node, overlong));
    assert_false(append(&log, node, "4,2,2,-;" CRASH));
    assert_int_equal(ftruncate(log.fd, log.size = 0), 0);
    assert_true(append(&log, node, "4,1,1,-;" CRASH));
    assert_int_equal(logs_total(node, EVENT_XID, 31), 2);
}

static void test_unreadable_log_is_an_error(void **state)
{
    struct followed log = {.follower = kmsg_follower_new(-1)};
    struct error err;

    assert_int_equal(kmsg_follower_read(log.follower, node_of(state), &err), -EBADF);
    assert_false(node_of(state)->log_read);
    unfollow(&log);
}

static void test_only_a_gpu_that_fell_is_added_and_keeps_its_name(void **state)
{
    struct node *node = node_of(state);

    logs_say(node, "NVRM: GPU at PCI:0000:f0:00: GPU-aa\nNVRM: Xid (PCI:0000:f0:00): 13, x");
    assert_int_equal(node->gpu_count, 8);
    logs_say(node, "NVRM: GPU at PCI:0000:f1:00: GPU-bb\nNVRM: GPU Board Serial Number: 165\n"
                   "NVRM: Xid (PCI:0000:f1:00): 79, GPU has fallen off the bus.");
    assert_int_equal(node->gpu_count, 9);
    assert_string_equal(node->gpus[8].id.uuid, "GPU-bb");
    assert_string_equal(node->gpus[8].id.serial, "165");
}

static void test_nvml_and_log_count_once_in_either_order(void **state)
{
    struct node *node = node_of(state);
    struct pci_address pci = node->gpus[0].id.pci;

    event_log_note_nvml_xid(node, pci, 31);
    logs_say(node, CRASH);
    assert_int_equal(logs_total(node, EVENT_XID, 31), 1);
    assert_contains(node->events.tallies[0].first.line, "name=a");
    logs_say(node, CRASH);
    event_log_note_nvml_xid(node, pci, 31);
    assert_int_equal(logs_total(node, EVENT_XID, 31), 2);

    event_log_note_nvml_xid(node, pci, 79);
    logs_say(
        node,
        "NVRM: Xid (PCI:0000:10:00): 79, x\nNVRM: GPU 0000:10:00.0: GPU has fallen off the bus.");
    assert_int_equal(logs_total(node, EVENT_OFF_BUS, 0), 1);
}

static void test_a_late_echo_from_nvml_is_no_new_evidence(void **state)
{
    struct node *node = node_of(state);
    const int64_t logged_ms = node->now.wall_ms;

    logs_say(node, CRASH);
    node->now.wall_ms += SECOND_MS;
    event_log_note_nvml_xid(node, node->gpus[0].id.pci, 31);
    assert_int_equal(node->events.tallies[0].last_wall_ms, logged_ms);
    event_log_note_nvml_xid(node, node->gpus[0].id.pci, 31);
    assert_int_equal(node->events.tallies[0].last_wall_ms, logged_ms + SECOND_MS);
}

static void test_storm_is_one_tally_with_the_right_count(void **state)
{
    struct node *node = node_of(state);
    struct event event = {.kind = EVENT_XID, .pci = node->gpus[0].id.pci, .code = 95};

    for (int line = 0; line < 800000; line++) {
        event.timeline_ms = line;
        event.process.pid = line % 29;
        event_log_add(&node->events, &event, 1);
    }
    assert_int_equal(node->events.tally_count, 1);
    assert_int_equal(logs_total(node, EVENT_XID, 95), 800000);
}

static void test_full_log_keeps_grave_events_and_all_totals(void **state)
{
    struct node *node = node_of(state);
    struct event event = {.kind = EVENT_XID, .pci = node->gpus[0].id.pci, .code = 48};

    event_log_add(&node->events, &event, 1);
    for (int burst = 0; burst < 2 * EVENT_TALLIES_MAX; burst++) {
        event.timeline_ms += EVENT_BURST_GAP_MS + 1;
        event.code = 13;
        event_log_add(&node->events, &event, 1);
        event.code = 1000 + burst;
        event_log_add(&node->events, &event, 1);
    }
    assert_int_equal(node->events.tally_count, EVENT_TALLIES_MAX);
    assert_int_equal(node->events.tallies[0].first.code, 48);
    assert_int_equal(logs_total(node, EVENT_XID, 13), 2 * EVENT_TALLIES_MAX);
}

static void test_catalogue_answers_for_every_code(void **state)
{
    for (int code = -1; code < 30000; code++) {
        struct fault xid = catalogue_xid(code), sxid = catalogue_sxid(code);

        assert_true(xid.meaning && xid.next && sxid.meaning && sxid.next);
        assert_int_equal(xid.name != NULL, code >= 1 && code <= 186);
        assert_true(xid.blame != BLAME_APPLICATION || xid.severity == SEVERITY_INFO);
    }
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++)
        assert_true(event_kind_name(kind) && catalogue_event(&(struct event){kind}).meaning);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_backlog_is_dated_by_the_boot_and_news_by_the_clock),
        FIXTURE_TEST(test_gap_in_sequence_is_lost_records),
        FIXTURE_TEST(test_partial_overlong_and_truncated_files_are_followed),
        FIXTURE_TEST(test_unreadable_log_is_an_error),
        FIXTURE_TEST(test_only_a_gpu_that_fell_is_added_and_keeps_its_name),
        FIXTURE_TEST(test_nvml_and_log_count_once_in_either_order),
        FIXTURE_TEST(test_a_late_echo_from_nvml_is_no_new_evidence),
        FIXTURE_TEST(test_storm_is_one_tally_with_the_right_count),
        FIXTURE_TEST(test_full_log_keeps_grave_events_and_all_totals),
        FIXTURE_TEST(test_catalogue_answers_for_every_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
