# A VM with one hotplugged disk, from the cluster's default storage class.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  volumeMode: Block
  resources: {requests: {storage: 16Mi}}
---
apiVersion: reference.plugfest.test/v1
kind: VirtualMachineInstance
metadata:
  name: example
spec:
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data, hotpluggable: true}
