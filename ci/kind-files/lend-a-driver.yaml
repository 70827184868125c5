version: 1
description: Keeps a run alive, so that its driver can stand for one that the cluster already has.
nodes: 2
modes: [block]
steps:
  - observe: 60m
