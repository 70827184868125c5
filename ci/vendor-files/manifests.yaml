# The loop driver, deployed as a vendor's would be.
apiVersion: v1
kind: Namespace
metadata: {name: vendor}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: vendor.plugfest.test}
spec: {attachRequired: true}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: vendor}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vendor-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugfest-sidecars}
subjects: [{kind: ServiceAccount, name: controller, namespace: vendor}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: vendor}
spec:
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      serviceAccountName: controller
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      containers:
        - name: driver
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args:
            - driver
            - --socket=/csi/csi.sock
            - --name=vendor.plugfest.test
            - --node=controller
            - --state-dir=/var/lib/plugfest/plugfest-vendor
            - --backend={backend.api}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: state, mountPath: /var/lib/plugfest}
            - {name: devices, mountPath: /dev}
        - name: csi-provisioner
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args: [sidecars, --socket=/csi/csi.sock, --only=provisioner]
          volumeMounts: [{name: socket, mountPath: /csi}]
        - name: csi-attacher
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args: [sidecars, --socket=/csi/csi.sock, --only=attacher]
          volumeMounts: [{name: socket, mountPath: /csi}]
        - name: csi-resizer
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args: [sidecars, --socket=/csi/csi.sock, --only=resizer]
          volumeMounts: [{name: socket, mountPath: /csi}]
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: state, hostPath: {path: /var/lib/plugfest}}
        - {name: devices, hostPath: {path: /dev}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node, namespace: vendor}
spec:
  selector: {matchLabels: {app: node}}
  template:
    metadata: {labels: {app: node}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: driver
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args:
            - driver
            - --socket=/var/lib/kubelet/plugins/vendor/csi.sock
            - --name=vendor.plugfest.test
            - --node=$(NODE)
            - --state-dir=/var/lib/plugfest/plugfest-vendor
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: state, mountPath: /var/lib/plugfest}
            - {name: devices, mountPath: /dev}
        - name: registrar
          image: plugfest.test/vendor:lane
          imagePullPolicy: Never
          args: [registrar, vendor.plugfest.test, /var/lib/kubelet/plugins/vendor/csi.sock]
          volumeMounts:
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: socket, mountPath: /var/lib/kubelet/plugins/vendor}
      volumes:
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/vendor, type: DirectoryOrCreate}}
        - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
        - {name: state, hostPath: {path: /var/lib/plugfest}}
        - {name: devices, hostPath: {path: /dev}}
