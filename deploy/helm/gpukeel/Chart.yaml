apiVersion: v2
name: gpukeel
description: Watches each node's NVIDIA GPUs, says what is wrong, and holds them at their settings.
type: application
version: 0.2.0
appVersion: 0.2.0
