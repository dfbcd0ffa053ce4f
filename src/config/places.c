#include "config/places.h"

#include "base/text.h"

void places_init(struct places *places)
{
    *places = (struct places){
        .flags = {
            {"config", "FILE", "the config file", &places->config, .variable = "GPUKEEL_CONFIG"},
            {"state-dir", "DIR", "all that the agent keeps", &places->state_dir,
             .variable = "GPUKEEL_STATE_DIR"},
            {"socket", "PATH", "the control socket", &places->socket, .variable = "GPUKEEL_SOCKET"},
            {"listen", "HOST:PORT", "where the agent serves HTTP", &places->listen,
             .variable = "GPUKEEL_LISTEN"},
            {"root", "DIR", "holds the host's /sys, /proc and /dev", &places->root,
             .variable = "GPUKEEL_ROOT"},
            {"nvml", "FILE", "the NVML library", &places->nvml, .variable = "GPUKEEL_NVML"},
        }};
}

static void choose_own_state_dir(struct places *places)
{
    const char *state_home = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

    if (state_home && *state_home)
        TEXT_FORMAT(places->own_state_dir, "%s/gpukeel", state_home);
    else
        TEXT_FORMAT(places->own_state_dir, "%s/.local/state/gpukeel", home ? home : ".");
}

void places_complete(struct places *places)
{
    bool root = geteuid() == 0;

    choose_own_state_dir(places);
    if (!places->state_dir)
        places->state_dir = root ? "/var/lib/gpukeel" : places->own_state_dir;

    TEXT_FORMAT(places->own_socket, "%s/control.sock", places->state_dir);
    places->default_socket = !places->socket;
    if (!places->socket)
        places->socket = root ? SYSTEM_SOCKET : places->own_socket;

    if (!places->listen)
        places->listen = "127.0.0.1:9479";
    if (!places->root)
        places->root = "/";
    if (!places->nvml)
        places->nvml = "";
}
