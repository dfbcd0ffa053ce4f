gpukeel(1)

# NAME

gpukeel - say what is wrong with a node's NVIDIA GPUs, and what to do next

# SYNOPSIS

*gpukeel* [_COMMAND_] [_OPTION_]...

# DESCRIPTION

*gpukeel* asks the agent, *gpukeeld*(8). With no agent it reads the GPUs and the kernel log itself,
once. With no command it runs *status*. Every command that reports something takes *--json*.

# COMMANDS

@HELP@

# EXIT STATUS

Commands that judge: 0 ok, 1 warn, 2 fail, 3 unknown.

Commands that change something: 0 done, 1 partly done or pending, 2 not done.

A mistake in the command line: 64.

# ENVIRONMENT

The variable in brackets after an option stands in for it. *NO_COLOR* switches colour off.

# SEE ALSO

*gpukeeld*(8), *gpukeel.conf*(5), *gpukeel-sim*(1), and the manual in _share/doc/gpukeel_.
