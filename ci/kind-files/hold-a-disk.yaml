version: 1
description: Keeps a disk plugged until the run is killed.
modes: [filesystem]
volumes: {a: {binding: immediate}}
steps:
  - plug: a
  - observe: 60m
