#include "unit.h"

#include "source/nvml/schedule.h"

#include <string.h>

#define TASKS_MAX 64
#define MS_NS INT64_C(1000000)

/* Tasks with known costs, run in simulated time. */
struct bench {
    struct nv_schedule schedule;
    struct nv_task tasks[TASKS_MAX];
    int64_t costs_ns[TASKS_MAX];
    enum nv_outcome outcomes[TASKS_MAX];
    size_t count;

    int64_t runs[TASKS_MAX], spent_ns; /* in the last run_for() */
};

static size_t add_tasks(struct bench *bench, size_t count, int64_t period_ms, int64_t cost_ns)
{
    for (size_t i = bench->count; i < bench->count + count; i++) {
        bench->tasks[i].period_ms = period_ms;
        bench->costs_ns[i] = cost_ns;
    }
    return TAKE_AS(bench->count, bench->count + count);
}

static void run_for(struct bench *bench, int64_t duration_ms)
{
    struct nv_schedule *schedule = &bench->schedule;

    memset(bench->runs, 0, sizeof(bench->runs));
    bench->spent_ns = 0;
    for (int64_t cycle = 0; cycle < duration_ms / schedule->interval_ms; cycle++) {
        nv_schedule_begin(schedule, schedule->cycle_ms + schedule->interval_ms, bench->tasks,
                          bench->count);
        for (size_t i = 0; i < bench->count; i++)
            if (nv_task_due(&bench->tasks[i], schedule)) {
                nv_task_ran(&bench->tasks[i], schedule, bench->outcomes[i], bench->costs_ns[i]);
                bench->runs[i]++;
                bench->spent_ns += bench->costs_ns[i];
            }
    }
}

static void test_periods_are_kept_whatever_the_interval(void **state)
{
    static const struct {
        int64_t interval_ms, runs;
    } cases[] = {{100, 30}, {1000, 30}, {1500, 40}, {10000, 6}};

    FOR_EACH(example, cases) {
        struct bench bench = {{example->interval_ms}};
        size_t cheap = add_tasks(&bench, 1, 0, 1000), setting = add_tasks(&bench, 1, 2000, 1000);
        run_for(&bench, MINUTE_MS);
        assert_int_equal(bench.runs[cheap], MINUTE_MS / example->interval_ms);
        assert_int_equal(bench.runs[setting], example->runs);
    }
}

static void test_costly_calls_are_stretched_to_the_budget_and_cheap_ones_are_not(void **state)
{
    struct bench bench = {{SECOND_MS}};
    size_t cheap = add_tasks(&bench, 40, 0, 12000);
    size_t costly = add_tasks(&bench, 8, 3000, 14 * MS_NS);
    size_t worst = add_tasks(&bench, 8, 0, 40 * MS_NS);

    run_for(&bench, 10 * MINUTE_MS);
    assert_in_range(bench.spent_ns / MS_NS, 10 * MINUTE_MS * 15 / 1000, 10 * MINUTE_MS * 2 / 100);
    assert_int_equal(bench.runs[cheap], 600);
    assert_in_range(bench.runs[worst], 10, bench.runs[costly] - 1);
}

static void test_no_task_starves(void **state)
{
    struct bench bench = {{SECOND_MS}};
    size_t dreadful = add_tasks(&bench, 8, 0, 2000 * MS_NS);

    run_for(&bench, HOUR_MS);
    assert_in_range(bench.runs[dreadful], 60, 62);
}

static void test_one_slow_call_stretches_nothing(void **state)
{
    struct bench bench = {{SECOND_MS}};
    size_t cheap = add_tasks(&bench, 1, 0, 2000 * MS_NS);

    run_for(&bench, SECOND_MS);
    bench.costs_ns[cheap] = 3000;
    run_for(&bench, 10 * SECOND_MS);
    assert_int_equal(bench.runs[cheap], 10);
}

static void test_a_refused_task_rests_and_a_faulty_constant_comes_back_early(void **state)
{
    struct bench bench = {{SECOND_MS}};
    size_t refused = add_tasks(&bench, 1, 0, 1000), faulty = add_tasks(&bench, 1, MINUTE_MS, 1000);

    bench.outcomes[refused] = NV_REFUSED;
    bench.outcomes[faulty] = NV_FAULTED;
    run_for(&bench, HOUR_MS);
    assert_int_equal(bench.runs[refused], 6);
    assert_int_equal(bench.runs[faulty], HOUR_MS / 5000);
}

static void test_cycles_do_not_drift_and_missed_ones_are_skipped(void **state)
{
    const struct nv_schedule schedule = {.interval_ms = 1000, .cycle_ms = 5007};

    assert_int_equal(nv_schedule_next_ms(&schedule, 5007), 6007);
    assert_int_equal(nv_schedule_next_ms(&schedule, 5400), 6007);
    assert_int_equal(nv_schedule_next_ms(&schedule, 11500), 12007);
}

static void test_pauses_double_up_to_a_minute(void **state)
{
    static const int64_t lengths_ms[] = {5000, 10000, 20000, 40000, 60000, 60000};
    struct nv_pause pause = {0};

    FOR_EACH(length_ms, lengths_ms) {
        nv_pause_extend(&pause, 100, 5000);
        assert_int_equal(pause.until_ms, 100 + *length_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_periods_are_kept_whatever_the_interval),
        cmocka_unit_test(test_costly_calls_are_stretched_to_the_budget_and_cheap_ones_are_not),
        cmocka_unit_test(test_no_task_starves),
        cmocka_unit_test(test_one_slow_call_stretches_nothing),
        cmocka_unit_test(test_a_refused_task_rests_and_a_faulty_constant_comes_back_early),
        cmocka_unit_test(test_cycles_do_not_drift_and_missed_ones_are_skipped),
        cmocka_unit_test(test_pauses_double_up_to_a_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
