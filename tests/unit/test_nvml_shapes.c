#include "unit.h"

#include "source/nvml/library.h"
#include "source/nvml/shapes.h"

static void test_every_function_can_be_recorded(void **state)
{
    const struct nv_parameter *parameters[NV_PARAMETERS_MAX];

    for (enum nv_function function = 0; function < NV_FUNCTION_COUNT; function++)
        if (nv_parameters_parse(nv_parameter_lists[function], parameters) < 0)
            fail_msg("shapes.c lacks a type of %s", nv_function_name(function));
    assert_int_equal(nv_parameters_parse("nv_handle, float *", parameters), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_function_can_be_recorded)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
