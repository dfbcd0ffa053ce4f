/* Show the node's health, and unless it fails, cap the power of some GPUs.
 *
 *     cc cap.c $(pkg-config --cflags --libs gpukeel) -o cap
 *     ./cap 0-3 85% */
#include <gpukeel.h>
#include <stdio.h>

static void print_report(struct gpukeel *client)
{
    struct gpukeel_finding finding;
    struct gpukeel_gpu gpu;
    double celsius;

    for (size_t i = 0; gpukeel_report_gpu(client, i, &gpu) == 0; i++) {
        if (gpukeel_report_reading(client, i, "temperature_celsius", &celsius) == 0)
            printf("GPU %zu: %s, %.0f C\n", i, gpu.model, celsius);
        else
            printf("GPU %zu: %s, %s\n", i, gpu.model, gpu.state);
    }
    for (size_t i = 0; gpukeel_report_finding(client, i, &finding) == 0; i++)
        printf("%s: %s\n  %s\n", finding.severity, finding.summary, finding.next);
}

static void print_caps(struct gpukeel *client)
{
    struct gpukeel_setting cap;

    for (size_t i = 0; gpukeel_get(client, i, "power-limit", &cap) == 0; i++)
        if (*cap.target)
            printf("GPU %zu: target %s, now %s: %s\n", i, cap.target, cap.current, cap.state);
}

static int cap(struct gpukeel *client, const char *gpus, const char *limit)
{
    const struct gpukeel_value value = {"power-limit", limit};

    int verdict = gpukeel_report(client);
    if (verdict >= 0)
        print_report(client);
    if (verdict == GPUKEEL_FAIL)
        return 2;
    if (verdict < 0 || gpukeel_set(client, gpus, &value, 1, 0) != GPUKEEL_DONE) {
        fprintf(stderr, "cap: %s\n", gpukeel_error(client));
        return 1;
    }
    print_caps(client);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: cap GPUS LIMIT\n", stderr);
        return 64;
    }
    struct gpukeel *client = gpukeel_open(NULL);
    int status = cap(client, argv[1], argv[2]);
    gpukeel_close(client);
    return status;
}
