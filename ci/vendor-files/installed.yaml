version: 1
pods:
  namespace: vendor
  controller: {selector: app=controller, container: driver, socket: /csi/csi.sock}
  node: {selector: app=node, container: driver, socket: /var/lib/kubelet/plugins/vendor/csi.sock}
name: vendor.plugfest.test
