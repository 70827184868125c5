version: 1
knownFailures:
  - {trial: "basics::one-disk::block", invariant: converges, url: "https://bugs.example/12"}
  - trial: basics
    invariant: no-orphans
    volume: a
    url: 4711
    kubernetes: ">=1.20, <1.22.4"
    subject: kubevirt
