#include "fixture.h"

#include "model/platform.h"

static void test_products_are_told_apart_by_name(void **state)
{
    static const struct {
        const char *model;
        enum product product;
    } cases[] = {
        {"NVIDIA GeForce RTX 4090", PRODUCT_DESKTOP},
        {"NVIDIA RTX A6000", PRODUCT_DESKTOP},
        {"NVIDIA T1000", PRODUCT_DESKTOP},
        {"NVIDIA RTX PRO 6000 Blackwell Server Edition", PRODUCT_DATACENTER},
        {"NVIDIA A100 80GB PCIe", PRODUCT_DATACENTER},
        {"NVIDIA H200 NVL", PRODUCT_DATACENTER},
        {"NVIDIA L40S", PRODUCT_DATACENTER},
        {"Tesla T4", PRODUCT_DATACENTER},
        {"Tesla V100-SXM2-32GB", PRODUCT_SXM},
        {"NVIDIA H100 80GB HBM3", PRODUCT_SXM},
        {"NVIDIA H200", PRODUCT_SXM},
        {"NVIDIA B200", PRODUCT_SXM},
        {"NVIDIA GH200 144G HBM3e", PRODUCT_SUPERCHIP},
        {"NVIDIA GB200", PRODUCT_SUPERCHIP},
        {"NVIDIA GB10", PRODUCT_GB10},
        {"Orin (nvgpu)", PRODUCT_JETSON},
        {"Graphics Device", PRODUCT_UNKNOWN},
    };
    struct fixture *fixture = *state;

    FOR_EACH(example, cases) {
        fixture_become(fixture, 1, example->model);
        assert_int_equal(platform_product(&fixture->node, fixture->node.gpus), example->product);
    }
    fixture->node.host.tegra = true;
    assert_int_equal(platform_product(&fixture->node, fixture->node.gpus), PRODUCT_JETSON);
}

static void test_a_guest_is_rented_but_wsl_is_not(void **state)
{
    struct fixture *fixture = *state;
    struct node *node = &fixture->node;

    assert_false(platform_is_rented(node, NULL));
    node->gpus[0].id.virtualization = VIRTUALIZATION_PASSTHROUGH;
    fixture_set(fixture, 0, SIGNAL_MIG_ENABLED, 1);
    assert_true(platform_is_rented(node, NULL));
    assert_string_equal(platform_text(node, node->gpus).text, "SXM module, MIG, virtual machine");

    node->host.virtual_machine = node->host.wsl = true;
    fixture_become(fixture, 2, "");
    assert_false(platform_is_rented(node, node->gpus));
    assert_string_equal(platform_text(node, &node->gpus[1]).text, "WSL");
}

static void test_fabric_manager_is_needed_only_beside_the_switches(void **state)
{
    struct fixture *fixture = *state;
    struct node *node = &fixture->node;

    assert_true(platform_needs_fabric_manager(node));
    node->host.nvswitch_count = 0;
    assert_true(platform_needs_fabric_manager(node));
    node->host.virtual_machine = true;
    assert_false(platform_needs_fabric_manager(node));

    node->host.virtual_machine = false;
    fixture_become(fixture, 4, "NVIDIA GB200");
    fixture_set(fixture, ALL_GPUS, SIGNAL_NVSWITCH_LINKS, 18);
    assert_false(platform_needs_fabric_manager(node));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_products_are_told_apart_by_name),
        FIXTURE_TEST(test_a_guest_is_rented_but_wsl_is_not),
        FIXTURE_TEST(test_fabric_manager_is_needed_only_beside_the_switches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
