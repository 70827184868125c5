apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-reference-controller
rules:
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances]
    verbs: [list, watch, patch]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Apart from the role above, so that the controller can be confined to one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-reference-classes
rules:
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-reference-mounter
rules:
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances]
    verbs: [list, watch]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
