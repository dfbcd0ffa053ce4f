gpukeel-sim(1)

# NAME

gpukeel-sim - simulate an NVIDIA GPU node, with load and faults

# SYNOPSIS

*gpukeel-sim* _COMMAND_ [_OPTION_]...

# DESCRIPTION

A simulated node is a directory with an NVML library and a _/sys_, _/proc_ and kernel log of its own.
It is for trying gpukeel and rehearsing alerts, and touches neither a real GPU nor a real agent.

# COMMANDS

@HELP@

# SEE ALSO

*gpukeel*(1), *gpukeeld*(8)
