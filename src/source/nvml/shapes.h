/* shapes.h - what the parameters in functions.def hold, so that any call can be written down.
 * Only the members that are listed here are ever copied: no padding, and no stale bytes. */
#pragma once

#include "base/macros.h"

enum nv_content {
    NV_HOLDS_NOTHING,
    NV_HOLDS_UNSIGNED,
    NV_HOLDS_SIGNED,
    NV_HOLDS_REAL,
    NV_HOLDS_TEXT,
    NV_HOLDS_UUID,        /* sixteen bytes */
    NV_HOLDS_HANDLE,      /* of a GPU or a MIG instance, or a sample that was taken from one */
    NV_HOLDS_FIELD_VALUE, /* the union of an nv_field */
    NV_HOLDS_MEMBERS,
};

struct nv_shape {
    enum nv_content content;
    size_t size;
    const struct nv_member *members; /* up to one without a name */
};

struct nv_member {
    const char *name;
    struct nv_shape shape;
    size_t offset;
    bool asks;            /* the caller fills it in, and not the library */
    size_t length;        /* of an array, or 0 */
    size_t length_offset; /* of the member that says how much of the array is used, or 0 */
};

enum nv_passing {
    NV_BY_VALUE,
    NV_BY_POINTER, /* to the answer, some of whose members may ask */
    NV_AS_LIST,    /* of those; the function's `int` or `unsigned *` is its length */
    NV_AS_TEXT,    /* the answer; the next parameter is the room for it */
};

struct nv_parameter {
    const char *type; /* as functions.def spells it */
    enum nv_passing passing;
    struct nv_shape shape;
};

#define NV_PARAMETERS_MAX 5

/* Of a list such as "nv_handle, unsigned *". Returns how many, or -ENOENT for an unknown type. */
int nv_parameters_parse(const char *list, const struct nv_parameter *ret_parameters[]);

/* That list for each enum nv_function. */
extern const char *const nv_parameter_lists[];
