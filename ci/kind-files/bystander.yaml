# Someone else's volume, in use all the time.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: bystander}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 16Mi}}
---
apiVersion: v1
kind: Pod
metadata: {name: bystander}
spec:
  dnsPolicy: Default
  containers:
    - name: guest
      image: plugfest.test/plugfest:latest
      imagePullPolicy: Never
      args: [internal, guest, --print, "--disk=data:/data:bystander"]
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: private, mountPath: /var/run/kubevirt-private}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: bystander}}
    - {name: private, emptyDir: {}}
