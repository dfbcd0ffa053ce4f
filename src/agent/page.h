/* page.h - the web page, whose files the build copies from web/ into the program. */
#pragma once

struct evhttp_request;

struct page_file {
    const char *name;
    const char *start, *end;
};

/* It ends with a zeroed row. */
extern const struct page_file page_files[];

/* NULL if a request's path names no file. */
const struct page_file *page_file_find(const char *path);

void page_file_serve(const struct page_file *file, struct evhttp_request *request);
