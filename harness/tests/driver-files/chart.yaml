---
# Source: driver/templates/empty.yaml
---
# Source: driver/templates/node.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node}
spec:
  template:
    metadata: {labels: {app: node}}
    spec: {containers: [{name: plugin}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: stays, annotations: {helm.sh/hook: "pre-install, pre-upgrade"}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: of-a-hook, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: post-install}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: clean-up, annotations: {helm.sh/hook: pre-delete}}
---
apiVersion: v1
kind: Pod
metadata: {name: test, labels: {app: test}, annotations: {helm.sh/hook: test}}
spec: {containers: [{name: test}]}
