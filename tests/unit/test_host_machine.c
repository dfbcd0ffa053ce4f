#include "unit.h"

#include "base/file.h"
#include "base/memory.h"
#include "source/host/host.h"

#include <fcntl.h>

#define KERNEL "6.1.0-18-amd64"

static int make_root(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/gpukeel-machine-XXXXXX"));
    return *state ? 0 : -1;
}

static int remove_root(void **state)
{
    AUTO_FREE char *root = *state;
    struct error err;

    return directory_remove(root, &err);
}

static char *make_path(const char *root, const char *folder, const char *name)
{
    AUTO_FREE char *directory = xasprintf("%s/%s", root, folder);
    struct error err;

    assert_int_equal(directory_create(directory, 0700, &err), 0);
    return xasprintf("%s/%s", directory, name);
}

static void put(const char *root, const char *folder, const char *name, const char *text)
{
    AUTO_FREE char *path = make_path(root, folder, name);
    struct error err;

    assert_int_equal(file_replace(path, text, strlen(text), 0600, &err), 0);
}

static void put_dkms_build(const char *root, const char *tree, const char *target)
{
    AUTO_FREE char *path = make_path(root, tree, "kernel-" KERNEL "-x86_64");

    assert_int_equal(symlink(target, path), 0);
}

static enum answer finds_module_in(const char *directory, const char *index)
{
    AUTO_FD int root = open(directory, O_PATH | O_CLOEXEC);

    put(directory, "lib/modules/" KERNEL, "modules.dep", index);
    return host_kernel_has_module(root, KERNEL);
}

static void test_the_module_is_known_by_each_distributions_name_and_by_no_other(void **state)
{
    static const char *const drivers[] = {
        "kernel/nvidia-535srv/nvidia.ko:\n", "updates/dkms/nvidia-current-open.ko.xz:\n",
        "updates/dkms/nvidia-tesla-470.ko:\n", "updates/dkms/nvidia-legacy-390xx.ko:\n"};

    FOR_EACH(index, drivers)
        assert_int_equal(finds_module_in(*state, *index), ANSWER_YES);
    assert_int_equal(finds_module_in(*state, "kernel/drivers/video/fbdev/nvidia/nvidiafb.ko:\n"
                                             "updates/dkms/nvidia-tesla-470-uvm.ko: nvidia.ko\n"
                                             "updates/dkms/nvidia-fs.ko:\n"),
                     ANSWER_NO);
}

static void test_ubuntus_server_driver_gives_its_version_through_dkms(void **state)
{
    AUTO_FD int root = open(*state, O_PATH | O_CLOEXEC);
    AUTO(node_free) struct node node = {.host.kernel = KERNEL};

    put(*state, "lib/modules/" KERNEL, "modules.dep", "updates/dkms/nvidia.ko.zst:\n");
    put_dkms_build(*state, "var/lib/dkms/nvidia-fs", "2.22.3/" KERNEL "/x86_64");
    host_read_module(root, &node, &(int64_t){0});
    assert_string_equal(node.driver.disk_version, "");

    put_dkms_build(*state, "var/lib/dkms/nvidia-srv", "570.133.20/" KERNEL "/x86_64");
    host_read_module(root, &node, &(int64_t){0});
    assert_string_equal(node.driver.disk_version, "570.133.20");
}

static bool is_virtual(const char *directory, const char *alias)
{
    AUTO_FD int root = open(directory, O_PATH | O_CLOEXEC);
    AUTO(node_free) struct node node = {0};

    put(directory, "sys/devices/system/cpu", "modalias", alias);
    host_read_machine(root, &node);
    return node.host.virtual_machine;
}

static void test_a_guest_without_firmware_tables_is_known_by_its_cpu(void **state)
{
    assert_true(is_virtual(*state, "cpu:type:x86,ven0002fam0019mod0001:feature:,009E,009F,00C0\n"));
    assert_false(is_virtual(*state, "cpu:type:x86,ven0000fam0006mod009F:feature:,009E,00C0\n"));
    assert_false(is_virtual(*state, "cpu:type:aarch64:feature:,0000,009F\n"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_module_is_known_by_each_distributions_name_and_by_no_other),
        TEST(test_ubuntus_server_driver_gives_its_version_through_dkms),
        TEST(test_a_guest_without_firmware_tables_is_known_by_its_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
