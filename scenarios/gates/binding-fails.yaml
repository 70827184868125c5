# yaml-language-server: $schema=../../harness/src/scenario/schema.json
version: 1
description: A disk stays in use while the scheduler fails to bind the next attachment pod.
modes: [block]
volumes: {a: {}, b: {binding: immediate}}
steps:
  - plug: a
  - fail: {as: binding, api: create, resource: pods/binding, from: scheduler, code: 500, times: 2}
  - plug: b
  - await: {gate: binding, hits: 2}
