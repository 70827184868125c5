version: 1
description: d
modes: [block]
steps: [expect: {event: Never}]
