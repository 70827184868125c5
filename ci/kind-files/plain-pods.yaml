version: 1
description: A second pod finds what the first one wrote.
modes: [filesystem]
volumes: {a: {}}
steps:
  - pod: {name: first, volumes: a}
  - delete: {pod: first}
  - pod: {name: second, volumes: a}
