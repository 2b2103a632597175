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
