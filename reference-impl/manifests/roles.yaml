apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plugfest-reference-controller
rules:
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstances/status, virtualmachines/status]
    verbs: [update]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstancemigrations]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [reference.plugfest.test]
    resources: [virtualmachineinstancemigrations/status]
    verbs: [update]
  - apiGroups: [reference.plugfest.test]
    resources: [datavolumes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # OpenShift would otherwise refuse the user and the group of its pods.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [anyuid]
    verbs: [use]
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
    resources: [persistentvolumeclaims, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
