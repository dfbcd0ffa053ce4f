#include "agent/page.h"

#include "agent/http.h"
#include "base/text.h"

static const char *const headers[][2] = {
    {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; "
                                "img-src 'self'; connect-src 'self'; base-uri 'none'; "
                                "form-action 'none'; frame-ancestors 'none'"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-cache"}, /* a tunnel's port may lead to another version tomorrow */
};

static const char *content_type(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    FOR_EACH(type, types)
        if (text_ends_with(name, (*type)[0]))
            return (*type)[1];
    return "application/octet-stream";
}

const struct page_file *page_file_find(const char *path)
{
    const char *name = text_equal(path, "/") ? "index.html" : text_after(path, "/");

    for (const struct page_file *file = page_files; name && file->name; file++)
        if (text_equal(file->name, name))
            return file;
    return NULL;
}

void page_file_serve(const struct page_file *file, struct evhttp_request *request)
{
    FOR_EACH(header, headers)
        (void)evhttp_add_header(evhttp_request_get_output_headers(request), (*header)[0],
                                (*header)[1]);
    http_reply(request, HTTP_OK, content_type(file->name), file->start,
               (size_t)(file->end - file->start));
}
