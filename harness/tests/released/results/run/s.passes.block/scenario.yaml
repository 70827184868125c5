version: 1
description: d
modes: [block]
steps: [observe: 1ms]
