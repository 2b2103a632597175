{{/*
Rails that have planes. A pod has a link on each plane of a software rail, and one link on any other
rail. A link is named RAIL/PLANE where its plane matters.
*/}}

{{/* Takes the values. As JSON, the planes of each software rail: the most that any node group lists. */}}
{{- define "rdma.planeCounts" -}}
{{- $counts := dict -}}
{{- range prepend (.nodeGroups | default list) . -}}
  {{- range .rails -}}
    {{- if and .planes (ne (toString .multiplane) "hardware") -}}
      {{- $name := include "rdma.railName" .name -}}
      {{- $_ := set $counts $name (max (len .planes) (dig $name 0 $counts)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $counts -}}
{{- end -}}

{{/* Takes an entry of a network's rails: RAIL or RAIL/PLANE. */}}
{{- define "rdma.linkName" -}}
{{ include "rdma.railName" .rail }}{{ if hasKey . "plane" }}/{{ toString .plane | trim }}{{ end }}
{{- end -}}

{{/* (list model where name): fails for a RAIL/PLANE on which no pod can have a link. */}}
{{- define "rdma.checkPlaneExists" -}}
{{- if contains "/" (last .) -}}
  {{- $parts := splitn "/" 2 (last .) -}}
  {{- $count := dig $parts._0 1 (first .).planes | int -}}
  {{- if not (and (regexMatch "^[0-9]$" $parts._1) (lt (atoi $parts._1) $count)) -}}
    {{- $has := ternary "one link there, which is plane 0" (printf "its planes 0 to %d" (sub $count 1)) (eq $count 1) -}}
    {{- fail (printf "%s names plane %q of rail %q, but a pod has %s" (index . 1) $parts._1 $parts._0 $has) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
(list where subnet n plane): as JSON, a plane's ranges within those of "rdma.ranges". Each of a rail's
four possible planes has a fixed quarter, so that no subnet moves when a plane or a rail is added.
*/}}
{{- define "rdma.planeRanges" -}}
{{- $where := first . -}}
{{- $ranges := include "rdma.ranges" (initial .) | fromJsonArray -}}
{{- range $range := $ranges -}}
  {{- $whole := include "rdma.prefix" (list $where .subnet) -}}
  {{- $quarter := printf "%s%02b" $whole (last $) -}}
  {{- if .nodes -}}
    {{- fail (printf "%s: a table of nodes is for one plane; give each its own under railSubnets, as RAIL/PLANE" $where) -}}
  {{- else if lt (include "rdma.hostBits" $whole | int) 2 -}}
    {{- fail (printf "%s: subnet %s is too small to give each plane a quarter" $where .subnet) -}}
  {{- end -}}
  {{- $_ := set . "subnet" (include "rdma.cidr" $quarter) -}}
  {{- range .exclude -}}
    {{- $excluded := include "rdma.prefixOrNothing" (ternary . (include "rdma.hostCidr" .) (contains "/" .)) -}}
    {{- if and (hasPrefix $whole $excluded) (not (include "rdma.overlap" (list $quarter $excluded))) -}}
      {{- $_ := set $range "exclude" (without $range.exclude .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $ranges -}}
{{- end -}}
