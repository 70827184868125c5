version: 1
description: Every wait ends in time, rest is reached, and from then on the wanted state stays.
modes: [block]
steps:
  - expect: {event: Never}

# It broke converges at line 5: expected `{event: Never}`, but there was no such event
# Found by s::fails::block on Kubernetes 1.34.3.
# It reproduced in 1 of 1 run.
