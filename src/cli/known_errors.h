/* known_errors.h - messages that people paste, and what lies behind each. */
#pragma once

struct known_error {
    const char *marks[4]; /* any of them, in any case, identifies it */
    const char *title;
    const char *meaning;
    const char *next;
    const char *rule; /* that finds the cause on a live node, or NULL */
};

/* The first that `text` mentions, or NULL. */
const struct known_error *known_error_find(const char *text);
