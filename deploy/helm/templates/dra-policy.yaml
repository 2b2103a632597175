{{- /*
Confines each daemon to its node's slices of our driver, and to our driver's entries in the status of
claims that are allocated on its node.
*/}}
{{- if include "rdma.dra" . }}
{{- $name := printf "dra.%s" (include "rdma.clusterApi.name" .) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices, resourceclaims/status]
  {{- include "rdma.clusterApi.daemonsRequests" . | nindent 2 }}
    - message: a daemon may write only the slices of its own node and of the driver rdma.internal
      reason: Forbidden
      expression: >-
        variables.resource != "resourceslices" || variables.versions.all(o,
          o.spec.driver == "rdma.internal" && o.spec.?nodeName.orValue("") == variables.node)
    # Slices that share a pool's name outdate one another. A daemon shortens a very long node name.
    - messageExpression: '"the name of a slice''s pool must start with " + variables.node + "/"'
      reason: Forbidden
      expression: >-
        variables.resource != "resourceslices" || object == null ||
        object.spec.pool.name.startsWith(size(variables.node) <= 140 ? variables.node + "/" :
          variables.node.substring(0, 140).replace(".", "-"))
    - message: the daemon's slices must be owned by its Node alone, and have no finalizers
      reason: Forbidden
      expression: >-
        variables.resource != "resourceslices" || object == null ||
        {{- include "rdma.clusterApi.ownedByNode" . | nindent 8 }}
    - messageExpression: '"the claim is not allocated on " + variables.node'
      reason: Forbidden
      expression: >-
        variables.resource != "resourceclaims" ||
        dyn(oldObject).?status.?allocation.?nodeSelector.?nodeSelectorTerms.orValue([]).map(term,
          term.?matchFields.orValue([]).exists(field,
            field.key == "metadata.name" && field.operator == "In" && field.values == [variables.node])
        ) == [true]
    - message: the daemon may change only the entries of rdma.internal in a claim's status.devices
      reason: Forbidden
      expression: >-
        variables.resource != "resourceclaims" ||
        variables.versions.all(a, variables.versions.all(b,
          a.metadata.all(key, key == "managedFields" ||
            key in b.metadata && a.metadata[key] == b.metadata[key]) &&
          a.status.all(key, key == "devices" || key in b.status && a.status[key] == b.status[key]) &&
          a.status.?devices.orValue([]).all(device,
            device.driver == "rdma.internal" || device in b.status.?devices.orValue([]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
