apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: d}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: d}, data: {script: "awk {print}"}}
