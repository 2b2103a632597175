{{- /* Confines each daemon to the node that its token names. What is not listed must not change. */}}
{{- if include "rdma.clusterApi" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "rdma.clusterApi.name" . }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodes, nodes/status, events]
      - apiGroups: [rdma.internal]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: ["*"]
  {{- include "rdma.clusterApi.daemonsRequests" . | nindent 2 }}
    - messageExpression: '"the daemon of " + variables.node + " may write only the objects of its own node"'
      reason: Forbidden
      expression: >-
        variables.versions.all(o,
          variables.resource == "rdmanodenumbers" ? o.spec.nodeName == variables.node :
          variables.resource == "events" ?
            o.?source.?host.orValue("") == variables.node &&
            o.?source.?component.orValue("") == "rdma-device-plugin" &&
            o.?reportingInstance.orValue("") in ["", variables.node] &&
            (o.involvedObject.kind == "Pod" ||
              o.involvedObject.kind == "Node" && o.involvedObject.name == variables.node) :
          o.metadata.name == variables.node)
    - message: the daemon's objects must be owned by its Node alone, and have no finalizers
      reason: Forbidden
      expression: >-
        request.resource.group != "rdma.internal" || object == null ||
        {{- include "rdma.clusterApi.ownedByNode" . | nindent 8 }}
    - message: the daemon may change only the labels under rdma.internal/ and the condition RdmaReady
      reason: Forbidden
      expression: >-
        variables.resource != "nodes" || size(variables.versions) == 2 &&
        variables.versions.all(a, variables.versions.all(b,
          a.spec == b.spec &&
          a.metadata.all(key, key in ["labels", "managedFields"] ||
            key in b.metadata && a.metadata[key] == b.metadata[key]) &&
          a.metadata.?labels.orValue({}).all(key, key.startsWith("rdma.internal/") ||
            a.metadata.labels[?key] == b.metadata.?labels[?key]) &&
          a.status.all(key, key == "conditions" ||
            key in b.status && a.status[key] == b.status[key]) &&
          a.status.?conditions.orValue([]).filter(c, c.type != "RdmaReady") ==
            b.status.?conditions.orValue([]).filter(c, c.type != "RdmaReady")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "rdma.clusterApi.name" . }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  policyName: {{ include "rdma.clusterApi.name" . }}
  validationActions: [Deny]
{{- end }}
