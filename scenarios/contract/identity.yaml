# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: The driver says who it is and what it can do, in the same way on every socket.
tags: [contract]
modes: [filesystem]
volumes: {a: {create: false}}
steps:
  - contract: {rules: identity, volume: a}
