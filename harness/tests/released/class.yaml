apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: d.example.test
allowVolumeExpansion: yes
parameters: {pool: fast}
