# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A volume keeps its data through repeated, wrong and failing calls, and through mounts that are busy or lost.
tags: [contract]
volumes: {a: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: in-use, volume: a, pod: p}
