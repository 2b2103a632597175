{{/* From the values' pools to the daemon's pools. */}}

{{- define "rdma.defaultPools" -}}
{{- $pools := list -}}
{{- range list
  (list "sriovib-network" (dict "resourceName" "sriovlegacy" "mode" "sriov"))
  (list "roce-network" (dict "resourceName" "rdma/rdma_shared_device_eth" "mode" "shared" "selectors" (dict "linkTypes" (list "ether"))))
  (list "ipoib-network" (dict "resourceName" "rdma/rdma_shared_device_ib" "mode" "shared" "selectors" (dict "linkTypes" (list "infiniband")))) -}}
  {{- $pool := set (last .) "subnet" (get $.Values.ipam.subnets (first .)) -}}
  {{- $pools = append $pools (set $pool (ternary "network" "multus" $.Values.cni.join) (dict "name" (first .))) -}}
{{- end -}}
{{- toJson $pools -}}
{{- end -}}

{{/*
As JSON, worked out once:
  pools       for the daemon
  networks    the CNI config of each Multus network, by namespace/name
  networksOf  those names, for each resource that has any
  classes     the DeviceClass of each DRA resource: its name and templateNamespaces
  warnings    for the notes
  sizes       for the notes: how our IPAM cuts each IPv4 subnet
  ipamType, railOrder   see "rdma.installed"
*/}}
{{- define "rdma.model" -}}
{{- if not .model -}}
  {{- include "rdma.checkValues" .Values -}}
  {{- $installed := include "rdma.installed" . | fromJson -}}
  {{- $model := dict "pools" list "networks" dict "networksOf" dict "classes" dict "warnings" list "sizes" dict "railOrder" dict "subnets" list "blocks" dict "installed" $installed -}}
  {{- $_ := set $model "planes" (include "rdma.planeCounts" .Values.AsMap | fromJson) -}}
  {{- $_ := set $model "ipamType" (include "rdma.ipamType" (dict "root" . "installed" $installed)) -}}
  {{- range deepCopy .Values.pools | default (include "rdma.defaultPools" . | fromJsonArray) -}}
    {{- include "rdma.addPool" (dict "root" $ "model" $model "pool" .) -}}
  {{- end -}}
  {{- if not $model.pools -}}
    {{- fail "pools: each is optional and needs a rail that is not listed" -}}
  {{- end -}}
  {{- include "rdma.checkSlots" $model.pools -}}
  {{- include "rdma.checkBlocksApart" $model.blocks -}}
  {{- $_ := set . "model" (omit $model "subnets" "blocks" "installed" "planes" | toJson) -}}
{{- end -}}
{{- .model -}}
{{- end -}}

{{/* (list model text) */}}
{{- define "rdma.warn" -}}
{{- $_ := set (first .) "warnings" (append (first .).warnings (last .) | uniq) -}}
{{- end -}}

{{/* (dict root model pool) */}}
{{- define "rdma.addPool" -}}
{{- $pool := .pool -}}
{{- if $pool.rails -}}
  {{- $_ := set $pool "rails" (include "rdma.railNames" $pool.rails | fromJsonArray) -}}
{{- end -}}
{{- if not (contains "/" $pool.resourceName) -}}
  {{- $_ := set $pool "resourceName" (printf "%s/%s" .root.Values.resourcePrefix $pool.resourceName) -}}
{{- end -}}
{{- if and $pool.appendRails $pool.rails -}}
  {{- $_ := set $pool "resourceName" (printf "%s_%s" $pool.resourceName (join "" $pool.rails)) -}}
{{- end -}}
{{- include "rdma.checkPool" (list .root.Values $pool) -}}
{{- if not (and $pool.optional (include "rdma.missingRail" (list .root.Values $pool.rails))) -}}
  {{- range .model.pools -}}
    {{- include "rdma.checkApart" (list . $pool) -}}
  {{- end -}}
  {{- if eq (toString $pool.api) "dra" -}}
    {{- include "rdma.dra.addClass" . -}}
  {{- end -}}
  {{- include "rdma.addNetworks" . -}}
  {{- include "rdma.checkRailsExist" (list .root.Values $pool) -}}
  {{- $forDaemon := omit $pool "appendRails" "optional" "deviceClass" "multus" "subnet" "railSubnets" "routed" -}}
  {{- $_ := set .model "pools" (append .model.pools $forDaemon) -}}
{{- end -}}
{{- end -}}

{{/* A rail's name as text. toString would write a large number with an exponent. */}}
{{- define "rdma.railName" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end -}}

{{- define "rdma.railNames" -}}
{{- $names := list -}}
{{- range . -}}
  {{- $names = append $names (include "rdma.railName" .) -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}
