# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The driver applies read-only, and each filesystem type and mount option that it accepts.
tags: [contract]
volumes: {a: {create: false}, other: {}}
steps:
  - pod: {name: p, volumes: other}
  - contract: {rules: options, volume: a, pod: p}
