gpukeeld(8)

# NAME

gpukeeld - watch a node's NVIDIA GPUs, and hold them at their settings

# SYNOPSIS

*gpukeeld* [_OPTION_]...

# DESCRIPTION

The agent reads every GPU each second, follows the kernel log, keeps incidents and history, and serves
metrics, a JSON report and a web page. Until its configuration or *gpukeel config set* gives it a target,
it changes no setting. Nothing on its TCP port changes anything.

Started by root, it runs as the user *gpukeel* behind a small launcher that stays root. Started by
anyone else, it does all that this user may.

# OPTIONS

@HELP@

# SIGNALS

*SIGHUP* reloads the configuration. *SIGTERM* and *SIGINT* end the agent; the GPUs keep their settings.

# FILES

_/etc/gpukeel/gpukeel.conf_
	See *gpukeel.conf*(5).

_/etc/default/gpukeel_
	Variables for the systemd units, such as GPUKEEL_LISTEN=0.0.0.0:9479.

_/var/lib/gpukeel_
	Incidents, targets and history.

_/run/gpukeel/control.sock_
	The control socket.

# SEE ALSO

*gpukeel*(1), *gpukeel.conf*(5)
