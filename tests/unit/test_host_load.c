#include "unit.h"

#include "base/file.h"
#include "base/memory.h"
#include "source/host/load.h"

#include <fcntl.h>

static void put(int root, const char *path, const char *text)
{
    AUTO_FD int fd = openat(root, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
}

static void put_counters(int root, const char *cpu, int sectors, int bytes)
{
    AUTO_FREE char *disks = xasprintf("   7 0 loop0 1 0 %1$d 0 1 0 %1$d 0\n"
                                      "   8 0 sda 1 0 %1$d 0 1 0 8 0\n"
                                      "   8 1 sda1 1 0 %1$d 0 1 0 8 0\n"
                                      " 259 0 nvme0c0n1 1 0 %1$d 0 1 0 %1$d 0\n"
                                      " 259 1 nvme0n1 1 0 %1$d 0 1 0 %1$d 0\n",
                                      sectors);
    AUTO_FREE char *network = xasprintf("Inter-| Receive | Transmit\n"
                                        "    lo: %1$d 1 0 0 0 0 0 0 %1$d 1\n"
                                        "  eno1:%1$d 1 0 0 0 0 0 0 5 1\n",
                                        bytes);

    put(root, "proc/stat", cpu);
    put(root, "proc/diskstats", disks);
    put(root, "proc/net/dev", network);
}

static void assert_reads(const struct host *host, enum host_signal signal, double value)
{
    assert_true(reading_valid(host->readings[signal]));
    assert_float_equal(host->readings[signal].value, value, 1e-6);
}

static void test_rates_count_each_byte_once_and_what_is_missing_is_absent(void **state)
{
    static const char *const folders[] = {"proc/net",
                                          "sys/block/sda/device",
                                          "sys/block/nvme0n1/device",
                                          "sys/block/nvme0c0n1/device",
                                          "sys/class/net/eno1/device",
                                          "sys/class/net/lo"};
    AUTO_FREE char *directory = mkdtemp(xstrdup("/tmp/gpukeel-load-XXXXXX"));
    AUTO_FD int root = open(directory, O_PATH | O_CLOEXEC);
    struct host host = {0};
    struct error err;

    FOR_EACH(folder, folders) {
        AUTO_FREE char *path = xasprintf("%s/%s", directory, *folder);
        assert_int_equal(directory_create(path, 0700, &err), 0);
    }
    put(root, "proc/meminfo", "MemTotal:     800 kB\nMemFree: 100 kB\nMemAvailable:   500 kB\n");
    put_counters(root, "cpu  100 0 0 100 0 0 0 0 100 0\ncpu0 9 9 9 9 9 9 9 9 9 9\n", 1000, 1000);
    struct host_load *load = host_load_new(root);
    host_load_read(load, &host, 1000);
    assert_reads(&host, HOST_MEMORY_AVAILABLE, 512000);
    assert_int_equal(host.readings[HOST_CPU_BUSY].state, READING_UNREAD);
    assert_int_equal(host.readings[HOST_DISK_READ].state, READING_UNREAD);
    assert_int_equal(host.readings[HOST_IO_PRESSURE].state, READING_UNSUPPORTED);

    put_counters(root, "cpu  120 0 5 150 20 0 0 5 120 0\n", 1010, 1600);
    host_load_read(load, &host, 3000);
    assert_reads(&host, HOST_CPU_BUSY, 0.3);
    assert_reads(&host, HOST_IO_WAIT, 0.2);
    assert_reads(&host, HOST_DISK_READ, 5120);
    assert_reads(&host, HOST_DISK_WRITE, 2560);
    assert_reads(&host, HOST_NETWORK_RECEIVE, 300);
    assert_reads(&host, HOST_NETWORK_TRANSMIT, 0);

    put_counters(root, "nonsense\n", 1010, 0); /* the interface was reset */
    host_load_read(load, &host, 5000);
    assert_false(reading_valid(host.readings[HOST_CPU_BUSY]));
    assert_false(reading_valid(host.readings[HOST_NETWORK_RECEIVE]));
    host_load_free(load);
    assert_int_equal(directory_remove(directory, &err), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rates_count_each_byte_once_and_what_is_missing_is_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
