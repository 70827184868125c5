version: 1
manifests: class.yaml
images: ["driver:1.10"]
pods: {namespace: csi, node: {selector: app=d, container: d, socket: "unix:///csi/csi.sock"}}
