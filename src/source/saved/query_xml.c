/* nvidia-smi -q -x: the same tree as -q, in XML. */
#include "source/saved/reader.h"

#include <ctype.h>
#include <expat.h>

#define DEPTH_MAX 32
#define ROOT "nvidia_smi_log"
#define GPU_DEPTH 2

struct document {
    struct reader *reader;
    XML_Parser parser;
    bool ended, closed; /* by anything, and by its last tag */
    struct heading heading;
    struct sketch sketch;
    int gpu_count;
    bool in_gpu, in_comment;

    size_t depth;
    char path[FIELD_NAME_MAX]; /* from below the root, or from below <gpu> */
    size_t path_lengths[DEPTH_MAX];
    char text[256];
    size_t text_length;
};

/* Parsing starts at the root element. A DTD is never read, so there is no entity to expand. */
static const char *find_root(const char *text)
{
    return text[0] == '<' ? strstr(text, "<" ROOT) : NULL;
}

static bool starts(struct reader *reader, const struct line *line)
{
    return find_root(line->text);
}

static void stop(struct document *document)
{
    document->ended = true;
    (void)XML_StopParser(document->parser, XML_FALSE);
}

static void start_gpu(struct document *document, const char **attributes)
{
    document->in_gpu = true;
    sketch_start(&document->sketch, document->gpu_count++);
    for (; *attributes; attributes += 2)
        if (text_equal(attributes[0], "id"))
            pci_parse(attributes[1], &document->sketch.id.pci);
}

static void end_gpu(struct document *document)
{
    if (TAKE_AS(document->in_gpu, false))
        reader_merge(document->reader, OUTPUT_QUERY, &document->heading, &document->sketch);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct document *document = context;
    size_t length = strlen(document->path);

    if (document->depth == DEPTH_MAX)
        reader_refuse(document->reader, -E2BIG,
                      "line %zu: XML nested more than %d deep, which nvidia-smi does not write",
                      document->reader->line_number, DEPTH_MAX);
    if (document->reader->failure || (document->depth > 0 && text_equal(name, ROOT))) {
        stop(document);
        return;
    }
    document->path_lengths[document->depth++] = length;
    document->text_length = 0;
    if (document->depth == GPU_DEPTH && text_equal(name, "gpu"))
        start_gpu(document, attributes);
    else if (document->depth > 1)
        text_format(document->path + length, sizeof(document->path) - length, "%s%s",
                    length ? "/" : "", name);
}

static void on_text(void *context, const char *text, int length)
{
    struct document *document = context;

    for (int i = 0; i < length && document->text_length < sizeof(document->text) - 1; i++)
        document->text[document->text_length++] = text[i];
}

static void on_end(void *context, const char *name)
{
    struct document *document = context;

    if (document->ended)
        return;
    document->text[document->text_length] = '\0';
    sketch_take_named(&document->sketch, &document->heading, &document->reader->fields,
                      document->path, text_trim(document->text));
    document->text_length = 0;
    if (document->depth == GPU_DEPTH)
        end_gpu(document);
    document->path[document->path_lengths[--document->depth]] = '\0';
    if (document->depth == 0) {
        document->closed = true;
        stop(document);
    }
}

static bool create_parser(struct reader *reader, struct document *document)
{
    /* Every byte is a Latin-1 character, so no process's name can make the document invalid. */
    document->parser = XML_ParserCreate("ISO-8859-1");
    document->reader = reader;
    if (!document->parser) {
        reader_refuse(reader, -ENOMEM, "out of memory");
        return false;
    }
    XML_SetUserData(document->parser, document);
    XML_SetElementHandler(document->parser, on_start, on_end);
    XML_SetCharacterDataHandler(document->parser, on_text);
    return true;
}

/* Some drivers do not escape a command line, so its line is read as text and not as XML. */
static bool read_process_name(struct document *document, const char *text)
{
    const char *name = text_after(text, "<process_name>");
    char command[256];

    if (!name || !text_ends_with(name, "</process_name>"))
        return false;
    text_copy(command, MIN(strcspn(name, "<") + 1, sizeof(command)), name);
    if (text_equal(document->path, "processes/process_info"))
        sketch_take_named(&document->sketch, &document->heading, &document->reader->fields,
                          "processes/process_info/process_name", command);
    return true;
}

/* Whether a line is another output's, and not a value that an editor put on a line of its own. */
static bool follows_cut(const struct document *document, const char *text)
{
    if (text[0] == '<')
        return isdigit((unsigned char)text[1]); /* dmesg -r */
    return !strstr(text, "</") && !text_ends_with(text, "\">") &&
           (document->text_length > 1 || !field_find(&document->reader->fields, document->path));
}

static bool read_line(struct reader *reader, void *state, const struct line *line)
{
    struct document *document = state;
    const char *text = document->parser ? line->text : find_root(line->text);

    if (document->ended || (document->parser && starts(reader, line)))
        return false;
    if (!document->parser && !create_parser(reader, document))
        return true;
    if (!document->in_comment && (message_read(reader, line) || read_process_name(document, text)))
        return true;
    if (!document->in_comment && follows_cut(document, text))
        return false;
    document->in_comment = (document->in_comment || strstr(text, "<!--")) && !strstr(text, "-->");

    if (XML_Parse(document->parser, text, (int)strlen(text), false) == XML_STATUS_OK &&
        XML_Parse(document->parser, " ", 1, false) == XML_STATUS_OK)
        return true;
    if (!document->ended && !reader->node->incomplete[0])
        TEXT_FORMAT(reader->node->incomplete, "%.200s has damaged XML at line %zu: %s",
                    reader->path, reader->line_number,
                    XML_ErrorString(XML_GetErrorCode(document->parser)));
    document->ended = true;
    reader->patience = 0;
    return true;
}

static void end(struct reader *reader, void *state)
{
    struct document *document = state;

    /* Newer versions of expat hold back what came last until they are told that it is all. */
    if (document->parser && !document->ended)
        (void)XML_Parse(document->parser, "", 0, true);
    end_gpu(document);
    if (!document->closed)
        reader_cut_off(reader, "the XML");
    else if (document->gpu_count == 0 && reader->node->driver.state == DRIVER_UNSEEN)
        reader_set_driver(reader, DRIVER_NO_DEVICES, "nvidia-smi -q -x lists no GPU");
    reader->recognised = true;
    XML_ParserFree(document->parser);
    sketch_free(&document->sketch);
}

const struct format query_xml_format = {sizeof(struct document), starts, read_line, end};
