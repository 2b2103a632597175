{{/*
Whether the daemons use the API server: "true" or nothing. Kubernetes 1.30 brought both things that
confine a daemon: this version of the policy, and the node's name in a pod's token.
*/}}
{{- define "rdma.clusterApi" -}}
{{- $enabled := dig "clusterApi" "enabled" "auto" .Values.AsMap | toString -}}
{{- $confines := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $confines) -}}
true
{{- end -}}
{{- end -}}

{{/* For objects that have no namespace, since releases in two namespaces may share a name. */}}
{{- define "rdma.clusterApi.name" -}}
{{ include "rdma.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{/*
Whether this release has a CRD: "true" or nothing. Takes the root context and the CRD's name.
A second release in the cluster uses the first one's.
*/}}
{{- define "rdma.clusterApi.hasCrd" -}}
{{- $root := first . -}}
{{- if include "rdma.clusterApi" $root -}}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) -}}
{{- $name := dig "metadata" "annotations" "meta.helm.sh/release-name" $root.Release.Name $found -}}
{{- $namespace := dig "metadata" "annotations" "meta.helm.sh/release-namespace" $root.Release.Namespace $found -}}
{{- if and (eq $name $root.Release.Name) (eq $namespace $root.Release.Namespace) -}}
true
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The part of a policy that picks the daemons' requests and their node, up to the first validation. */}}
{{- define "rdma.clusterApi.daemonsRequests" -}}
matchConditions:
  - name: daemon
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "rdma.name" . }}"
variables:
  - name: node
    expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
  - name: resource
    expression: request.resource.resource
  - name: versions
    expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"
validations:
  - message: the token names no node
    reason: Forbidden
    expression: variables.node != ""
{{- end -}}

{{/* CEL: the object goes when the daemon's Node does, and cannot hold that up. */}}
{{- define "rdma.clusterApi.ownedByNode" -}}
object.metadata.?ownerReferences.orValue([]).map(r, [r.apiVersion, r.kind, r.name]) ==
  [["v1", "Node", variables.node]] &&
!object.metadata.ownerReferences[0].?blockOwnerDeletion.orValue(false) &&
!has(object.metadata.finalizers)
{{- end -}}
