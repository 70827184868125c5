# Bound in one trial's namespace only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-virt-controller
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # OpenShift would otherwise refuse the user and the group of its pods.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [anyuid]
    verbs: [use]
---
# These have no namespace. The controller's gate narrows its view of every other kind.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-virt-controller-views
rules:
  - apiGroups: ["*"]
    resources:
      - cdiconfigs
      - cdis
      - customresourcedefinitions
      - migrationpolicies
      - namespaces
      - nodes
      - resourceslices
      - storageclasses
      - storageprofiles
      - virtualmachineclusterinstancetypes
      - virtualmachineclusterpreferences
      - volumesnapshotclasses
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-kubevirt-mounter
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
