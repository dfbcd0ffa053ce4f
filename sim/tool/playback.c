/* A node that plays a recording. Its state is empty: the files and the answers are the recording's.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "sim/playback/player.h"
#include "sim/tool/host.h"
#include "sim/tool/playback.h"

#define PLAYER "../lib/gpukeel/playback.so"
#define PLAYER_LIMIT_BYTES (64 << 20)

/* A name's first place in the file is the table of symbols. Misspelt there, dlsym() misses it. */
static void hide_function(struct buffer *library, const char *name)
{
    char *found = memmem(buffer_text(library), library->length, name, strlen(name) + 1);

    if (found)
        found[0] = '_';
}

/* gpukeel reads the library's version from the name of its file. */
static void install_library(struct tree *tree, const struct tape *tape)
{
    const char *version = json_get_text(tape->heading, "library");
    AUTO_FREE char *source = path_beside_program(PLAYER);
    AUTO_BUFFER struct buffer content = {0};
    const struct phrase name =
        phrase_format("libnvidia-ml.so.%s", strchr(version, '.') ? version : "1.0");

    tree_link(tree, LIBRARY_NAME, "%s", name.text);
    if (tree->status == 0)
        tree->status = file_read_all(AT_FDCWD, source, PLAYER_LIMIT_BYTES, &content, tree->err);
    for (size_t id = 0; id < CALL_COUNT; id++)
        if (tape->lacks[id])
            hide_function(&content, played_functions[id].name);
    if (tree->status == 0)
        tree->status = file_replace(NODE_PATH(tree->node, "lib/%s", name.text), content.data,
                                    content.length, 0755, tree->err);
}

int playback_install(const struct node *node, const struct tape *tape, struct error *err)
{
    struct tree tree = {node, err};

    tree_enter(&tree, ".");
    if (tree.status == 0)
        tree.status = tape_write_host(tape, NODE_PATH(node, "root"), err);
    tree_enter(&tree, "../lib");
    if (tape->calls.length > 0)
        install_library(&tree, tape);

    tree_enter(&tree, "../" HUNG_ROOT "/dev");
    tree_set_mode(&tree, ".", 01777);
    tree_link(&tree, "../proc", "../root/proc");
    tree_enter(&tree, "..");
    tree_put(&tree, UNRECORDED_FILE, "%s", "");
    tree_set_mode(&tree, UNRECORDED_FILE, 0666);
    return tree.status
               ?: file_replace(NODE_PATH(node, CALLS_FILE), buffer_text(&tape->calls),
                               tape->calls.length, 0644, err);
}

bool node_plays_recording(const struct node *node)
{
    return access(NODE_PATH(node, CALLS_FILE), F_OK) == 0;
}
