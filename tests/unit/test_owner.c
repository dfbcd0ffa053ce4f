/* Owners from cgroups, and PIDs verified against a procfs of our own. */
#include "unit.h"

#include "base/file.h"
#include "base/memory.h"
#include "source/host/host.h"

#include <fcntl.h>

#define ID "3f2a9c0d41be7788aa99bb00cc11dd22ee33ff4455667788990011223344aabb"
#define UID "0f6c2d1e-7a3b-4c5d-8e9f-a0b1c2d3e4f5"
#define UID_ "0f6c2d1e_7a3b_4c5d_8e9f_a0b1c2d3e4f5"

static void test_cgroups_name_job_pod_and_container(void **state)
{
    static const struct {
        const char *text;
        struct owner owner;
    } cases[] = {
        {"0::/system.slice/slurmstepd.scope/job_481516/step_0/user/task_0\n", {"481516"}},
        {"0::/system.slice/node7_slurmstepd.scope/job_9/step_batch", {"9"}},
        {"0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user", {"sEKNKTV3WPV500"}},
        {"12:pids:/system.slice/slurmd.service\n7:devices:/slurm/uid_1042/job_77/step_0\n"
         "0::/system.slice/slurmd.service\n",
         {"77"}},
        {"4:cpu,cpuacct:/slurm_node7/uid_0/job_5/step_extern\n", {"5"}},
        {"3:memory:/kubepods/burstable/pod" UID "/" ID, {"", UID, "3f2a9c0d41be"}},
        {"0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" UID_
         ".slice/cri-containerd-" ID ".scope",
         {"", UID, "3f2a9c0d41be"}},
        {"0::/kubepods.slice/kubepods-pod" UID_ ".slice/crio-" ID ".scope/container",
         {"", UID, "3f2a9c0d41be"}},
        {"0::/system.slice/containerd.service/kubepods-burstable-pod" UID_
         ".slice:cri-containerd:" ID,
         {"", UID, "3f2a9c0d41be"}},
        {"0::/../../kubepods-burstable-pod" UID_ ".slice/cri-containerd-" ID ".scope",
         {"", UID, "3f2a9c0d41be"}},
        {"0::/system.slice/docker-" ID ".scope", {"", "", "3f2a9c0d41be"}},
        {"9:devices:/docker/" ID, {"", "", "3f2a9c0d41be"}},
        {"0::/user.slice/user-7.slice/user@7.service/user.slice/libpod-" ID ".scope",
         {"", "", "3f2a9c0d41be"}},

        {"0::/user.slice/user-1000.slice/session-3.scope"},
        {"0::/system.slice/slurmstepd.scope/system"},
        {"0::/batch/job_12"},
        {"0::/slurm/job_12345678901234567890123456789"},
        {"0::/user.slice/user-7.slice/user@7.service/slurm/job_1"},
        {"0::/user.slice/user-7.slice/user@7.service/kubepods/pod" UID},
        {"0::/system.slice/slurmstepd.scope/job_2/step_0/slurm/job_1", {"2"}},
        {""},
    };

    FOR_EACH(one, cases) {
        const struct owner owner = owner_from_cgroups(one->text);
        if (!owner_equal(&owner, &one->owner))
            fail_msg("%s gives \"%s\" \"%s\" \"%s\"", one->text, owner.job, owner.pod,
                     owner.container);
    }
}

struct tree {
    char path[32];
    int root;
};

static void put(const struct tree *tree, const char *directory, const char *name, const char *text)
{
    AUTO_FREE char *parent = xasprintf("%s/proc/%s", tree->path, directory);
    AUTO_FREE char *path = xasprintf("%s/%s", parent, name);
    struct error err;

    assert_int_equal(directory_create(parent, 0700, &err), 0);
    if (text_after(text, "/dev/"))
        assert_int_equal(symlink(text, path), 0);
    else
        assert_int_equal(file_replace(path, text, strlen(text), 0600, &err), 0);
}

static void start_process(const struct tree *tree, const char *name, int uid, unsigned flags,
                          int ticks)
{
    AUTO_FREE char *stat = xasprintf("50 (%s) S 1 50 50 0 -1 %u 0 0 0 0 0 0 0 0 20 0 1 0 %d 0 0\n",
                                     name, flags, ticks);

    put(tree, "50", "stat", stat);
    put(tree, "50", "status", phrase_format("Name:\tx\nTgid:\t50\nUid:\t%d\t0\n", uid).text);
    put(tree, "50", "cgroup", phrase_format("0::/slurm/uid_%d/job_%d\n", uid, uid).text);
}

static int make_tree(void **state)
{
    struct tree *tree = *state = NEW(struct tree);

    TEXT_COPY(tree->path, "/tmp/gpukeel-test-XXXXXX");
    tree->root = open(mkdtemp(tree->path), O_DIRECTORY | O_CLOEXEC);
    put(tree, "2", "comm", "kthreadd\n");
    put(tree, "self", "status", "Name:\tgpukeeld\nNSpid:\t900\nNSpgid:\t900\n");
    start_process(tree, "a) R (b", 1042, 0, 700);
    return 0;
}

static int remove_tree(void **state)
{
    AUTO_FREE struct tree *tree = *state;

    (void)close(tree->root);
    return directory_remove(tree->path, &(struct error){""});
}

static struct process look_up(const struct tree *tree, int32_t pid)
{
    struct process process = {.pid = pid, .uid = -1};

    host_read_process(tree->root, host_shares_pids(tree->root), &process);
    return process;
}

static void assert_unknown(struct process process)
{
    assert_false(process.verified || process.gone);
    assert_int_equal(process.uid, -1);
    assert_string_equal(process.name, "");
    assert_string_equal(process.owner.job, "");
}

static void test_a_process_on_the_host_is_known(void **state)
{
    const struct process process = look_up(*state, 50);

    assert_string_equal(process.name, "a) R (b");
    assert_int_equal(process.uid, 1042);
    assert_string_equal(process.owner.job, "1042");
    assert_true(look_up(*state, 51).gone);
}

static void test_a_reused_pid_is_not_charged_to_its_new_process(void **state)
{
    const struct tree *tree = *state;
    struct process process = look_up(tree, 50);

    host_read_process(tree->root, true, &process);
    assert_false(process.gone);
    start_process(tree, "vim", 7, 0, 9000);
    host_read_process(tree->root, true, &process);
    assert_true(process.gone);
    assert_int_equal(process.uid, 1042);
    assert_string_equal(process.owner.job, "1042");
}

static void test_a_reused_pid_goes_to_a_process_that_uses_the_gpu_itself(void **state)
{
    const struct tree *tree = *state;
    struct process process = look_up(tree, 50);

    start_process(tree, "train", 7, 0, 9000);
    host_read_process(tree->root, true, &process);
    process.utilization_percent = 50;
    host_read_process(tree->root, true, &process);
    assert_false(process.gone);
    assert_string_equal(process.owner.job, "7");

    process.utilization_percent = 0;
    start_process(tree, "serve", 8, 0, 9500);
    put(tree, "50/fd", "5", "/dev/nvidiactl");
    host_read_process(tree->root, true, &process);
    assert_int_equal(process.uid, 8);
    assert_string_equal(process.name, "serve");
}

static void test_in_another_namespace_only_a_holder_of_the_driver_is_known(void **state)
{
    put(*state, "self", "status", "Name:\tgpukeeld\nNSpid:\t900\t1\nNSpgid:\t900\t1\n");
    put(*state, "50/fd", "0", "/dev/null");
    assert_unknown(look_up(*state, 50));
    assert_unknown(look_up(*state, 51));
    put(*state, "50/fd", "5", "/dev/nvidiactl");
    assert_int_equal(look_up(*state, 50).uid, 1042);
}

static void test_a_containers_procfs_proves_nothing(void **state)
{
    put(*state, "2", "comm", "sleep\n");
    assert_unknown(look_up(*state, 50));
}

static void test_threads_and_odd_files_are_unknown(void **state)
{
    put(*state, "50", "status", "Name:\tx\nTgid:\t49\nUid:\t7\n");
    assert_unknown(look_up(*state, 50));
    start_process(*state, "kworker", 0, 0x00200040, 3);
    assert_unknown(look_up(*state, 50));
    put(*state, "50", "stat", "50 ) (");
    assert_unknown(look_up(*state, 50));
}

#define TREE_TEST(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

static void test_a_process_is_named_by_what_is_known_of_it(void **state)
{
    assert_string_equal(process_text(7, "jupyter", 0).text, "PID 7 (jupyter, user 0)");
    assert_string_equal(process_text(7, "jupyter", -1).text, "PID 7 (jupyter)");
    assert_string_equal(process_text(7, "", -1).text, "PID 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cgroups_name_job_pod_and_container),
        TREE_TEST(test_a_process_on_the_host_is_known),
        TREE_TEST(test_a_reused_pid_is_not_charged_to_its_new_process),
        TREE_TEST(test_a_reused_pid_goes_to_a_process_that_uses_the_gpu_itself),
        TREE_TEST(test_in_another_namespace_only_a_holder_of_the_driver_is_known),
        TREE_TEST(test_a_containers_procfs_proves_nothing),
        TREE_TEST(test_threads_and_odd_files_are_unknown),
        TREE_TEST(test_a_process_is_named_by_what_is_known_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
