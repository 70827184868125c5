---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: vendor}
provisioner: vendor.plugfest.test
