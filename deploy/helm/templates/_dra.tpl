{{/* Pools that are offered through Dynamic Resource Allocation. */}}

{{/*
Whether the daemons may use DRA's API: "true" or nothing. It follows the cluster and not the pools,
because a daemon also reads the GPUs' slices, and deletes its own after its last DRA pool has gone.
*/}}
{{- define "rdma.dra" -}}
{{- if and (include "rdma.clusterApi" .) (.Capabilities.APIVersions.Has "resource.k8s.io/v1") }}true{{ end -}}
{{- end -}}

{{/* Whether classes get an extendedResourceName: "true" or nothing. Before 1.36 its gate is off. */}}
{{- define "rdma.dra.extendedResources" -}}
{{- $enabled := dig "dra" "extendedResources" "auto" .Values.AsMap | toString -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version)) -}}
true
{{- end -}}
{{- end -}}

{{/*
(dict root model pool): adds a DRA pool's class to the model. The name depends on no other pool, so a
collision is refused and not worked around: claims would find another pool's devices under it.
*/}}
{{- define "rdma.dra.addClass" -}}
{{- include "rdma.dra.checkPool" . -}}
{{- $resource := .pool.resourceName -}}
{{- $label := regexReplaceAll "[_.]" (base $resource | lower) "-" -}}
{{- $name := .pool.deviceClass | default (printf "%s.%s" $label (dir $resource)) -}}
{{- range $other, $class := .model.classes -}}
  {{- if eq $class.name $name -}}
    {{- fail (printf "pools: %s and %s would both have the DeviceClass %s; give one of them another deviceClass" $other $resource $name) -}}
  {{- end -}}
{{- end -}}
{{- $namespaces := list -}}
{{- range prepend (dig "dra" "templateNamespaces" list .root.Values.AsMap) .root.Release.Namespace | uniq -}}
  {{- if has . ($.pool.namespaces | default (list .)) -}}
    {{- $namespaces = append $namespaces . -}}
  {{- end -}}
{{- end -}}
{{- $_ := set .model.classes $resource (dict "name" $name "templateNamespaces" $namespaces) -}}
{{- end -}}

{{/* (dict root pool) */}}
{{- define "rdma.dra.checkPool" -}}
{{- $problem := "" -}}
{{- if gt (len .pool.resourceName) 64 -}}
  {{- $problem = "a name of at most 64 characters with its prefix, which is all that a device's attribute holds" -}}
{{- else if gt (int .pool.rdmaHcaMax) 1000 -}}
  {{- $problem = printf "an rdmaHcaMax of at most 1000, not %d, since each slot is a published device" (int .pool.rdmaHcaMax) -}}
{{- else if not (.root.Capabilities.APIVersions.Has "resource.k8s.io/v1") -}}
  {{- $problem = "resource.k8s.io/v1, which this cluster does not serve. Kubernetes has it from 1.34, and OpenShift from 4.21" -}}
  {{- if not (include "rdma.seesCluster" .root) -}}
    {{- $problem = print $problem ". Where Helm cannot see the cluster, pass --api-versions resource.k8s.io/v1" -}}
  {{- end -}}
{{- else if not (include "rdma.clusterApi" .root) -}}
  {{- $problem = "clusterApi.enabled=true, since the daemon publishes its devices and reads claims through the API server" -}}
{{- end -}}
{{- with $problem -}}
  {{- fail (printf "pool %s: \"api: dra\" needs %s" $.pool.resourceName .) -}}
{{- end -}}
{{- end -}}

{{/* The spec of a template for one unit of the class with this name. Kubernetes allows it no edit. */}}
{{- define "rdma.dra.templateSpec" -}}
spec:
  devices:
    requests:
      - name: rdma
        exactly: {deviceClassName: {{ quote . }}, count: 1}
{{- end -}}
