# Leaks a loop device from each place where a driver's pod can keep a file, and says which they are.
# Its first container then ends, so that the kernel no longer shows their paths.
apiVersion: v1
kind: Pod
metadata: {name: leak-devices}
spec:
  terminationGracePeriodSeconds: 0
  initContainers:
    - name: leak
      image: plugfest.test/plugfest:latest
      imagePullPolicy: Never
      securityContext: {privileged: true}
      env: [{name: LD_LIBRARY_PATH, value: ""}, {name: PATH, value: /usr/bin:/usr/sbin}]
      command:
        - /usr/bin/bash
        - -ec
        - |
          mkdir /own
          for file in /disk /own/disk /host/disk /host/deleted /empty/disk; do
            truncate -s 1M $file
            losetup --raw --noheadings --output NAME,BACK-MAJ:MIN,BACK-INO "$(losetup --find --show $file)"
          done
          rm /host/deleted
          until grep -qs "\"inode\":$(stat -c %i /empty/disk)," /shared/.devices/*.json; do sleep 0.1; done
      volumeMounts:
        - {name: usr, mountPath: /usr, readOnly: true}
        - {name: usr, mountPath: /lib, subPath: lib, readOnly: true}
        - {name: usr, mountPath: /lib64, subPath: lib64, readOnly: true}
        - {name: devices, mountPath: /dev}
        - {name: shared, mountPath: /shared}
        - {name: host, mountPath: /host}
        - {name: empty, mountPath: /empty}
  containers:
    - {name: pause, image: "plugfest.test/plugfest:latest", imagePullPolicy: Never}
  volumes:
    - {name: usr, hostPath: {path: /usr}}
    - {name: devices, hostPath: {path: /dev}}
    - {name: shared, hostPath: {path: /var/lib/plugfest}}
    - {name: host, hostPath: {path: /var/lib/leaked, type: DirectoryOrCreate}}
    - {name: empty, emptyDir: {}}
