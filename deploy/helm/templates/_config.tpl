{{/* The daemon's config files. */}}

{{/*
The node groups as a JSON list, each with its "config". The first, with no name, is every node that
is in no other.
*/}}
{{- define "rdma.groups" -}}
{{- if not .groups -}}
  {{- $groups := prepend (.Values.nodeGroups | default list) (pick .Values.AsMap "rails" "topology") | deepCopy -}}
  {{- range $groups -}}
    {{- $_ := set . "config" (include "rdma.daemonConfig" (dict "root" $ "group" .)) -}}
  {{- end -}}
  {{- $_ := set . "groups" (toJson $groups) -}}
{{- end -}}
{{- .groups -}}
{{- end -}}

{{/* (dict root group): the file for one node group. */}}
{{- define "rdma.daemonConfig" -}}
{{- $config := dict -}}
{{- range .group.rails -}}
  {{- $_ := set . "name" (include "rdma.railName" .name) -}}
{{- end -}}
{{- with .group.rails -}}
  {{- $_ := set $config "rails" . -}}
{{- end -}}
{{- $pools := (include "rdma.model" .root | fromJson).pools -}}
{{- if or .root.Values.pools .root.Values.cni.join -}}
  {{- $_ := set $config "pools" $pools -}}
{{- else -}}
  {{- /* The daemon's own default pool of VFs keeps to one link type, which a listed pool cannot. */ -}}
  {{- range $pools -}}
    {{- with .multusNetworks -}}
      {{- $_ := set $config "multusNetworks" . -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with .root.Values.memlock -}}
  {{- $_ := set $config "memlock" . -}}
{{- end -}}
{{- if .group.topology -}}
  {{- $_ := set $config "topologyFile" "/etc/rdma-device-plugin/topology.xml" -}}
{{- end -}}
{{- include "rdma.configText" (list "the daemon's config" $config) -}}
{{- end -}}

{{/* (list what config): JSON within the limits of our parser. Tables of nodes can reach them. */}}
{{- define "rdma.configText" -}}
{{- $text := toPrettyJson (last .) -}}
{{- if gt (len $text) 100000 -}}
  {{- $text = toJson (last .) -}}
  {{- if or (gt (len $text) 1000000) (ge (len (regexFindAll "[,[{]" $text 50000)) 50000) -}}
    {{- fail (printf "%s is past the limit of 1 MB or 50,000 values; split the tables of nodes among more networks or releases" (first .)) -}}
  {{- end -}}
{{- end -}}
{{- $text -}}
{{- end -}}
