/* Fabric Manager's log: "[Jul 23 2024 07:53:55] [ERROR] [tid 841] detected NVSwitch fatal ...". */
#include "source/saved/reader.h"

#include "source/saved/value.h"

#define STAMP_LENGTH (sizeof("Jul 23 2024 07:53:55") - 1)

bool fabric_log_matches(const char *line, size_t length)
{
    return length > STAMP_LENGTH + 4 && line[0] == '[' &&
           memcmp(line + 1 + STAMP_LENGTH, "] [", 3) == 0 && memmem(line, length, "] [tid ", 7);
}

/* "fatal error 20034 on fid 0 on NVSwitch pci bus id 00000000:86:00.0 physical id 3 port 33" */
static void read_sxid(struct reader *reader, const char *line, const char *report)
{
    const char *fatal = text_after(report, "fatal error ");
    const char *code = fatal ? fatal : text_after(report, "non-fatal error ");
    const char *address = strstr(report, "pci bus id ");
    struct event event = {
        .kind = EVENT_SXID,
        .detail = fatal ? LINK_FAULT_FATAL : LINK_FAULT_NONFATAL,
        .telling = TELLING_FABRIC_MANAGER,
        .process.uid = -1,
    };

    if (!code || !address || !pci_parse(address + strlen("pci bus id "), &event.pci))
        return;
    long number = strtol(code, NULL, 10);
    if (number <= 0 || number > INT32_MAX)
        return;
    event.code = (int)number;
    text_copy(event.stamp, STAMP_LENGTH + 1, line + 1);
    event.timeline_ms = value_time(event.stamp);
    TEXT_COPY(event.line, line);
    event_log_add(&reader->logged.events, &event, 1);
}

static void read_version(char *version, const char *text)
{
    size_t length = strspn(text, VERSION_CHARACTERS);

    length -= length > 0 && text[length - 1] == '.'; /* the end of the sentence */
    text_copy(version, MIN(length + 1, VERSION_MAX), text);
}

void fabric_log_read(struct reader *reader, const char *line)
{
    struct service *service = &reader->node->host.fabric_manager;
    const char *message = strchr(strstr(line, "] [tid ") + 1, ']'), *rest;

    reader->recognised = true;
    service->installed = ANSWER_YES;
    if (!message)
        return;
    message += strspn(message, "] ");
    if ((rest = text_after(message, "detected NVSwitch "))) {
        read_sxid(reader, line, rest);
    } else if ((rest = text_after(message, "Fabric Manager version "))) {
        read_version(service->version, rest);
        service->running = ANSWER_UNKNOWN;
    } else if ((rest =
                    text_after(message, "fabric manager NVIDIA GPU driver interface version "))) {
        read_version(service->version, rest);
        service->running = ANSWER_NO;
        if ((rest = strstr(rest, "driver version ")))
            read_version(reader->logged.driver.version, rest + strlen("driver version "));
    } else if (strcasestr(message, "aborting fabric manager")) {
        service->running = ANSWER_NO;
    } else if (text_after(message, "Successfully configured all the available")) {
        service->running = ANSWER_YES;
    }
}
