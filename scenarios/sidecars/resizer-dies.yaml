# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk grows although the resizer dies between its writes to the PV and to the claim.
modes: [block]
volumes: {a: {}}
steps:
  - pod: {name: writer, volumes: a}
  - crash: {component: resizer, as: crash, after: {api: patch, resource: persistentvolumes, from: resizer}}
  - resize: {volume: a, size: 48Mi, wait: false}
  - await: {gate: crash}
  - restart: resizer
