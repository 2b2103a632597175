{{- if include "rdma.clusterApi.hasCrd" (list . "rdmanodenumbers.rdma.internal") }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rdmanodenumbers.rdma.internal
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  group: rdma.internal
  scope: Cluster
  names:
    kind: RdmaNodeNumber
    plural: rdmanodenumbers
    singular: rdmanodenumber
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Node, type: string, jsonPath: .spec.nodeName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A node's claim to the number that is this object's name, and so to that block of each
            address range. The node's daemon makes it, and it is deleted with the Node.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # One spelling for each number, so that unique names are unique numbers.
                name: {type: string, pattern: "^(0|[1-9][0-9]{0,5})$"}
            spec:
              type: object
              required: [nodeName]
              properties:
                nodeName:
                  description: The node that holds the number.
                  type: string
                  maxLength: 253
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a number cannot be handed to another node}
{{- end }}
