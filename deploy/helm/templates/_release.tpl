{{/* What Helm sees of the cluster, and what a release keeps from one revision to the next. */}}

{{/* "true" or nothing. lookup gives nothing at all under "helm template", Argo CD included. */}}
{{- define "rdma.seesCluster" -}}
{{- if not (hasKey . "seesCluster") -}}
  {{- $_ := set . "seesCluster" (not (empty (lookup "v1" "ServiceAccount" .Release.Namespace ""))) -}}
{{- end -}}
{{- if .seesCluster }}true{{ end -}}
{{- end -}}

{{/* Whether the Multus networks are made: "true" or nothing. */}}
{{- define "rdma.multus" -}}
{{- $enabled := toString .Values.multus.enabled -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "k8s.cni.cncf.io/v1")) -}}
true
{{- end -}}
{{- end -}}

{{/* "true" or nothing. "kubectl apply" would start a hook at once, like any other object. */}}
{{- define "rdma.uninstallHooks" -}}
{{- $enabled := dig "uninstallHooks" "auto" .Values.AsMap | toString -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (include "rdma.seesCluster" .)) -}}
true
{{- end -}}
{{- end -}}

{{/* The annotations that "rdma.installed" reads at the next upgrade. */}}
{{- define "rdma.record" -}}
{{- $model := include "rdma.model" . | fromJson -}}
rdma.internal/ipam: {{ $model.ipamType }}
rdma.internal/rail-order: {{ toJson $model.railOrder | quote }}
{{- end -}}

{{/*
As JSON, what the installed revision chose: "ipamType", and "railOrder", which lists for each subnet
the rails that took it and the subnets after it. Empty if there is none, or Helm cannot see it.
*/}}
{{- define "rdma.installed" -}}
{{- $name := include "rdma.name" . -}}
{{- $configMap := lookup "v1" "ConfigMap" .Release.Namespace $name -}}
{{- $object := or $configMap (lookup "apps/v1" "DaemonSet" .Release.Namespace $name) -}}
{{- if and .Release.IsUpgrade (not $object) -}}
  {{- /* This upgrade changes fullnameOverride. */ -}}
  {{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items -}}
    {{- $labels := .metadata.labels | default dict -}}
    {{- if and (eq (get $labels "app.kubernetes.io/instance") $.Release.Name) (eq (get $labels "app.kubernetes.io/name") $.Chart.Name) (dig "data" "config.json" "" .) -}}
      {{- $configMap = . -}}
      {{- $object = . -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $record := dig "metadata" "annotations" dict $object -}}
{{- $installed := dict -}}
{{- if hasKey $record "rdma.internal/ipam" -}}
  {{- $installed = dict "ipamType" (get $record "rdma.internal/ipam") "railOrder" (get $record "rdma.internal/rail-order" | default "{}" | fromJson) -}}
{{- else if $object -}}
  {{- $order := include "rdma.unrecordedRailOrder" (dict "root" . "configMap" $configMap) | fromJson -}}
  {{- $installed = dict "ipamType" "external" "railOrder" $order -}}
{{- end -}}
{{- toJson $installed -}}
{{- end -}}

{{/* (dict root configMap): the railOrder of a revision from before the record, from its networks. */}}
{{- define "rdma.unrecordedRailOrder" -}}
{{- $networks := list -}}
{{- range (dig "data" "config.json" "{}" .configMap | fromJson).pools -}}
  {{- $networks = append $networks (.network | default dict) -}}
{{- end -}}
{{- if .root.Capabilities.APIVersions.Has "k8s.cni.cncf.io/v1" -}}
  {{- range (lookup "k8s.cni.cncf.io/v1" "NetworkAttachmentDefinition" .root.Values.multus.namespace "").items -}}
    {{- if eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" .) $.root.Release.Name -}}
      {{- $networks = append $networks (dig "spec" "config" "{}" . | fromJson) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $order := dict -}}
{{- range $network := $networks -}}
  {{- with first (.rails | default list) -}}
    {{- $ipam := .ipam | default dict -}}
    {{- with or $ipam.range $ipam.subnet -}}
      {{- $names := list -}}
      {{- range $network.rails -}}
        {{- $names = append $names .rail -}}
      {{- end -}}
      {{- $_ := set $order . $names -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $order -}}
{{- end -}}

{{/*
(dict root installed): "rdma-cni" or "external". One IPAM does not know the other's leases, so only a
release that is known to be new gets ours unasked.
*/}}
{{- define "rdma.ipamType" -}}
{{- $asked := .root.Values.ipam.type | default "auto" -}}
{{- $isNew := and (include "rdma.seesCluster" .root) (not .root.Release.IsUpgrade) -}}
{{- if ne $asked "auto" -}}
  {{- $asked -}}
{{- else if .installed.ipamType -}}
  {{- .installed.ipamType -}}
{{- else if and $isNew (or .root.Values.ipam.nodeNetwork (include "rdma.clusterApi" .root)) -}}
  rdma-cni
{{- else -}}
  external
{{- end -}}
{{- end -}}
