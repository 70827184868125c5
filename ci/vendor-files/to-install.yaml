version: 1
manifests: [manifests.yaml, ../../fixtures/storage/sidecar-role.yaml]
images: ["plugfest.test/vendor:lane"]
pods:
  namespace: vendor
  controller: {selector: app=controller, container: driver, socket: /csi/csi.sock}
  node: {selector: app=node, container: driver, socket: /var/lib/kubelet/plugins/vendor/csi.sock}
backends:
  api: {image: "plugfest.test/busybox:lane", command: httpd -f -vv -p 8080, ports: 8080}
