version: 1
name: d.example.test
command:
  controller: sh --endpoint unix://{socket} 'two words'
  node: [sh, "{socket}", --retries, 3]
env: {API: "{backend.api}", DEBUG: true}
csiDriver: {podInfoOnMount: true, tokenRequests: [{audience: a, expirationSeconds: 600}]}
storageClasses:
  - {modes: block, parameters: &shared {replicas: 2}}
  - {file: class.yaml, parameters: *shared, mountOptions: noatime}
capabilities: {block: "true", rwx: block}
minimumSize: 1_073_741_824
mostVolumes: 5
timeouts: {start: 2m, attach: 40s, detach: 20s}
backends:
  api: {image: "api:1", ports: [8080, 9000], readyLog: up}
