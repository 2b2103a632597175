{{/*
As JSON: the resource that "helm test" and the notes use, and how a pod reaches its network. It has a
"namespace" if pods of the release's own may not use it, and a "class" if they must claim it.
*/}}
{{- define "rdma.sample" -}}
{{- $model := include "rdma.model" . | fromJson -}}
{{- $asked := .Values.test.resourceName -}}
{{- $sample := dict -}}
{{- $best := -1 -}}
{{- range $model.pools -}}
  {{- $allowed := .namespaces | default (list $.Release.Namespace) -}}
  {{- $open := has $.Release.Namespace $allowed -}}
  {{- $namespace := ternary $.Release.Namespace (first $allowed) $open -}}
  {{- $networks := dig .resourceName list $model.networksOf -}}
  {{- $network := first $networks | default "" -}}
  {{- range reverse $networks -}}
    {{- if has (dir .) (list $namespace $.Values.multus.namespace) -}}
      {{- $network = . -}}
    {{- end -}}
  {{- end -}}
  {{- $attached := not (empty (or $network .network)) -}}
  {{- /* With no network a VF stays down, but a PF works from the host's network. */ -}}
  {{- $rank := add (ternary 4 0 $open) (ternary 2 (ternary 1 0 (eq .mode "shared")) $attached) -}}
  {{- if and (gt $rank $best) (eq .resourceName ($asked | default .resourceName)) -}}
    {{- $best = $rank -}}
    {{- $sample = dict "resourceName" .resourceName "network" $network "hostNetwork" (not $attached) "namespace" (ternary "" $namespace $open) -}}
    {{- $_ := set $sample "class" (dig .resourceName "name" "" $model.classes) -}}
  {{- end -}}
{{- end -}}
{{- if not $sample -}}
  {{- fail (printf "test.resourceName: %s is not one of the pools" $asked) -}}
{{- else if and $asked $sample.namespace -}}
  {{- fail (printf "test.resourceName: the test runs in namespace %s, which is not among the namespaces of %s" .Release.Namespace $asked) -}}
{{- end -}}
{{- toJson $sample -}}
{{- end -}}

{{/* Takes the sample: a container's "resources" for one unit. A claim of the pod is named rdma. */}}
{{- define "rdma.sampleResources" -}}
{{- if .class -}}
claims: [{name: rdma}]
{{- else -}}
limits:
  {{ .resourceName }}: 1
{{- end -}}
{{- end -}}
