#include "courier/libcurl.h"

#include <dlfcn.h>

struct libcurl libcurl;

int libcurl_load(struct error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);

    if (!library)
        return error_set(err, -ENOENT, "install libcurl, which this needs: %s", dlerror());
#define FIND(name) libcurl.name = dlsym(library, "curl_" #name);
    EACH_CURL_FUNCTION(FIND)
    return 0;
}
