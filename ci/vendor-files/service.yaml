# The driver's backend as a pod behind a Service. It starts only once that has a name.
apiVersion: v1
kind: Service
metadata: {name: api, namespace: vendor}
spec: {clusterIP: 10.96.0.80, selector: {app: api}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: vendor}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: api
          image: plugfest.test/busybox:lane
          imagePullPolicy: Never
          args:
            - sh
            - -c
            - until /busybox nslookup api.vendor.svc.cluster.local; do /busybox sleep 1; done; exec /busybox httpd -f -p 8080
