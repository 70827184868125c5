# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The driver answers right, repeated and wrong calls as CSI demands, and another volume does not suffer.
tags: [contract]
# The step makes two volumes at a time, and `twin` keeps room for the second.
volumes: {a: {create: false}, twin: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: lifecycle, volume: a, pod: p}
