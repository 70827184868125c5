apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachineinstances.reference.plugfest.test
spec:
  group: reference.plugfest.test
  scope: Namespaced
  names:
    kind: VirtualMachineInstance
    plural: virtualmachineinstances
    singular: virtualmachineinstance
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Node, type: string, jsonPath: .status.nodeName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                nodeSelector:
                  type: object
                  additionalProperties: {type: string}
                affinity:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                evictionStrategy:
                  type: string
                  enum: [None, LiveMigrate, LiveMigrateIfPossible, External]
                domain:
                  type: object
                  properties:
                    devices:
                      type: object
                      properties:
                        tpm:
                          type: object
                          properties:
                            persistent: {type: boolean}
                        disks:
                          type: array
                          items:
                            type: object
                            required: [name]
                            properties:
                              name: {type: string}
                              serial: {type: string}
                volumes:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    oneOf: [required: [persistentVolumeClaim], required: [dataVolume]]
                    properties:
                      # The mounter makes a file of this name.
                      name:
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                      persistentVolumeClaim:
                        type: object
                        required: [claimName]
                        properties:
                          claimName: {type: string}
                          hotpluggable: {type: boolean}
                      dataVolume:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          hotpluggable: {type: boolean}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachines.reference.plugfest.test
spec:
  group: reference.plugfest.test
  scope: Namespaced
  names:
    kind: VirtualMachine
    plural: virtualmachines
    singular: virtualmachine
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Strategy, type: string, jsonPath: .spec.runStrategy}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                runStrategy:
                  type: string
                  enum: [Always, RerunOnFailure, Manual, Once, Halted]
                # Its spec is checked when an instance is made from it.
                template:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachineinstancemigrations.reference.plugfest.test
spec:
  group: reference.plugfest.test
  scope: Namespaced
  names:
    kind: VirtualMachineInstanceMigration
    plural: virtualmachineinstancemigrations
    singular: virtualmachineinstancemigration
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [vmiName]
              properties:
                vmiName: {type: string}
                addedNodeSelector:
                  type: object
                  additionalProperties: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datavolumes.reference.plugfest.test
spec:
  group: reference.plugfest.test
  scope: Namespaced
  names:
    kind: DataVolume
    plural: datavolumes
    singular: datavolume
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
