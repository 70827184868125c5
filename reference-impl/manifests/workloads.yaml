# The controller and the mounter, for all namespaces. Replace the image, in its three places, with
# one that your nodes can pull.
apiVersion: v1
kind: Namespace
metadata:
  name: plugfest-reference
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: plugfest-reference}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: mounter, namespace: plugfest-reference}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugfest-reference-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugfest-reference-controller}
subjects: [{kind: ServiceAccount, name: controller, namespace: plugfest-reference}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugfest-reference-classes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugfest-reference-classes}
subjects: [{kind: ServiceAccount, name: controller, namespace: plugfest-reference}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: plugfest-reference-mounter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: plugfest-reference-mounter}
subjects: [{kind: ServiceAccount, name: mounter, namespace: plugfest-reference}]
---
# Only OpenShift has that role. Elsewhere this grants nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: privileged, namespace: plugfest-reference}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:openshift:scc:privileged"}
subjects: [{kind: ServiceAccount, name: mounter, namespace: plugfest-reference}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: plugfest-reference}
spec:
  # It elects no leader, so two must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
    spec:
      serviceAccountName: controller
      terminationGracePeriodSeconds: 1
      securityContext: {runAsUser: 65534, runAsNonRoot: true}
      containers:
        - name: controller
          image: plugfest.test/plugfest:latest
          imagePullPolicy: IfNotPresent
          args: [internal, controller, --image, "plugfest.test/plugfest:latest"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: mounter, namespace: plugfest-reference}
spec:
  selector:
    matchLabels: {app: mounter}
  template:
    metadata:
      labels: {app: mounter}
    spec:
      serviceAccountName: mounter
      terminationGracePeriodSeconds: 1
      # It finds a guest's cgroup by that guest's process.
      hostPID: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: mounter
          image: plugfest.test/plugfest:latest
          imagePullPolicy: IfNotPresent
          args: [internal, mounter, --node=$(NODE), --state-dir=/state]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: state, mountPath: /state}
      volumes:
        - {name: pods, hostPath: {path: /var/lib/kubelet/pods, type: Directory}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # Mounts do not outlive a reboot, so neither need their record.
        - {name: state, hostPath: {path: /run/plugfest-reference, type: DirectoryOrCreate}}
