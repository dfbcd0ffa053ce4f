/* macros.h - the few macros that every file uses. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Point `item` at each of the first `count` elements of `array`, or at all of a fixed array. */
#define FOR_EACH_OF(item, array, count) \
    for (__typeof__(*(array)) *item = (array); item && item != (array) + (count); item++)
#define FOR_EACH(item, array) FOR_EACH_OF(item, array, ARRAY_LEN(array))

/* Release a variable when it goes out of scope. TAKE hands it to a new owner instead. */
#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function)))
#define AUTO_FREE AUTO(cleanup_pointer)
#define AUTO_FILE AUTO(cleanup_file)
#define AUTO_DIR AUTO(cleanup_dir)
#define AUTO_FD AUTO(cleanup_fd)

#define TAKE_AS(variable, empty)                  \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })
#define TAKE(pointer) TAKE_AS(pointer, NULL)
#define TAKE_FD(fd) TAKE_AS(fd, -1)

static inline void cleanup_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void cleanup_file(FILE **file)
{
    if (*file)
        (void)fclose(*file);
}

static inline void cleanup_dir(DIR **dir)
{
    if (*dir)
        (void)closedir(*dir);
}

static inline void cleanup_fd(int *fd)
{
    if (*fd >= 0)
        (void)close(TAKE_FD(*fd));
}
